// Remembers recent figures for the charts. Rates are differences of the mailboxes' counters.

import { keyOf, sum } from './model.js';

const longestSpan = 15 * 60_000;
const smoothing = 6000;

const samples = [];

export function record(state) {
  const previous = samples.at(-1);
  if (previous && state.now <= previous.at) return;
  const figures = new Map(state.mailboxes.map((m) => [keyOf(m), {
    in: m.in, out: m.out, ready: m.ready, inFlight: m.inFlight, waiting: m.scheduled + m.behind,
  }]));
  const base = samples.findLast((sample) => sample.at <= state.now - smoothing) ?? samples[0];
  for (const [key, now] of figures) {
    const before = base?.figures.get(key);
    // A counter starts again when its mailbox is made anew.
    const perSecond = (name) => (before ? Math.max(0, now[name] - before[name]) * 1000 / (state.now - base.at) : 0);
    Object.assign(now, { inRate: perSecond('in'), outRate: perSecond('out') });
  }
  samples.push({ at: state.now, figures, hasRates: Boolean(base) });
  while (samples[0].at < state.now - longestSpan) samples.shift();
}

// span is the width of a time axis. It grows in steps as history builds up.
export function span() {
  const age = samples.at(-1).at - samples[0].at;
  return [60_000, 120_000, 300_000, 600_000].find((step) => step >= age) ?? longestSpan;
}

const total = (sample, keys, figure) => sum(keys, (key) => sample.figures.get(key)?.[figure] ?? 0);

// series returns one figure over time, summed over mailboxes.
export function series(mailboxes, figure) {
  const keys = mailboxes.map(keyOf);
  return samples.filter((sample) => sample.hasRates || !figure.endsWith('Rate'))
    .map((sample) => ({ at: sample.at, value: total(sample, keys, figure) }));
}

export const latest = (mailboxes, figure) => total(samples.at(-1), mailboxes.map(keyOf), figure);
