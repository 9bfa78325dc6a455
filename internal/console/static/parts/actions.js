// The buttons that change something. A read-only console shows none.

import { post } from '../api.js';
import { h } from '../dom.js';
import { count, limit, plural } from '../format.js';
import { live, refresh } from '../live.js';
import { address, label } from '../model.js';
import { ask } from './dialog.js';
import { toast } from './widgets.js';

function button(name, onclick, tone) {
  return !live.state.readOnly && h('button', { type: 'button', name: name.toLowerCase().replace(' ', '-'), class: tone, onclick }, name);
}

export function pauseButton(m) {
  const paused = !m.paused;
  return button(paused ? 'Pause' : 'Resume', async () => {
    try {
      await post('pause', address(m), { paused });
      toast(`${paused ? 'Paused' : 'Resumed'} ${label(m)} in every process.`);
    } catch (error) {
      toast(error.message, 'bad');
    }
    await refresh();
  }, m.paused && 'primary');
}

const periods = { second: 1000, minute: 60_000, hour: 3_600_000 };

export function limitsButton(m) {
  const number = (name, now) => h('input', { name, type: 'number', min: 0, step: 1, placeholder: `currently ${now || 'unlimited'}` });
  const send = async (body, done) => {
    await post('limit', address(m), body);
    return `${done} of ${label(m)}.`;
  };
  const set = ({ concurrency, rate, per }) => send({
    ...(concurrency !== '' && { concurrency: Number(concurrency) }),
    ...(rate !== '' && { rate: Number(rate), per: Number(per) }),
  }, 'Changed the limits');
  return button('Limits', () => ask(`Limits of ${label(m)}`, [
    h('p.muted', 'They hold over all processes and survive restarts. An empty field leaves its limit as it is, and 0 lifts it.'),
    h('label', 'Messages in flight at once', number('concurrency', m.concurrency && count(m.concurrency))),
    h('div.pair',
      h('label', 'Deliveries', number('rate', m.rate && limit(m))),
      h('label', 'per', h('select', { name: 'per' },
        Object.entries(periods).map(([name, ms]) => h('option', { value: ms, selected: ms === m.per }, name))))),
  ], [
    { name: 'Apply', tone: 'primary', run: set },
    ...(m.overridden ? [{ name: 'Reset', run: () => send({ reset: true }, 'Restored the listeners’ own limits') }] : []),
  ]));
}

// deadButtons offers to replay or drop what a selector matches in a dead queue.
// The amount is words such as "3 messages". Done is called after either.
export function deadButtons(queue, selector, amount, done, suffix = '') {
  const offer = (name, past, tone, explanation) => button(name + suffix, () => ask(`${name} ${amount}?`,
    [h('p', explanation), h('pre.selector', selector)],
    [{
      name, tone,
      run: async () => {
        const outcome = await post(name.toLowerCase(), address(queue), { selector }).finally(done);
        return `${past} ${plural(outcome.count, 'message')}.`;
      },
    }]), name === 'Replay' && !suffix && 'primary');
  return [
    offer('Replay', 'Replayed', 'primary', 'Each returns once, with fresh attempts, to the queue or subscription in which it died.'),
    offer('Drop', 'Dropped', 'danger', `Dropping deletes from ${label(queue)} for good.`),
  ];
}
