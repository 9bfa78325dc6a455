// Polls the server, and fires "change" with each answer.

import { request, url, viewReads } from './api.js';
import { record } from './history.js';
import { keyOf } from './model.js';
import { remember } from './topology.js';

// The page counts as offline once it has waited this long for the state, and asks anew after the longest wait.
const patience = 6000;
const longestWait = 30_000;

export const live = Object.assign(new EventTarget(), { state: null, findings: [], error: null });

const changed = () => live.dispatchEvent(new Event('change'));

// poll repeats a step, less often if it is slow or the tab is hidden, and returns a function that runs it at once.
function poll(step, interval) {
  let timer;
  let queue = Promise.resolve();
  const run = () => {
    queue = queue.then(async () => {
      const started = performance.now();
      await step();
      const pause = document.hidden ? Infinity : Math.max(interval, 5 * (performance.now() - started));
      clearTimeout(timer);
      timer = setTimeout(run, Math.min(pause, 5 * interval));
      changed();
    });
    return queue;
  };
  document.addEventListener('visibilitychange', () => document.hidden || run());
  run();
  return run;
}

const ask = async (route) => (await request(url(route), { signal: AbortSignal.timeout(longestWait) })).json();

// A frozen server keeps its connections open, so only its silence tells.
function noteSilence() {
  live.error ??= 'The console’s server does not answer: it, or a broker, is frozen or overloaded.';
  changed();
}

async function readState() {
  const silence = setTimeout(noteSilence, patience);
  try {
    const state = await ask('state');
    state.mailboxes = state.destinations.flatMap((destination) => destination.mailboxes.map((m) => Object.assign(m, { destination })));
    state.mailboxByKey = new Map(state.mailboxes.map((m) => [keyOf(m), m]));
    record(state);
    remember(state);
    if (live.error) pollFindings();
    Object.assign(live, { state, error: null });
  } catch (error) {
    live.error = error.message;
    viewReads.hit ||= viewReads.running > 0;
  }
  clearTimeout(silence);
}

async function readFindings() {
  live.findings = await ask('findings').catch((error) => (live.error ? live.findings : [
    { severity: 'warning', problem: 'The check for what is stuck failed.', fix: error.message },
  ]));
}

const pollState = poll(readState, 2000);
const pollFindings = poll(readFindings, 4000);

// refresh shows the effect of a change without waiting for the next poll.
export const refresh = () => Promise.all([pollState(), pollFindings()]);
