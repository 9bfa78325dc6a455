// Polls the server, and fires "change" with each answer.

import { get } from './api.js';
import { record } from './history.js';
import { remember } from './topology.js';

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

async function readState() {
  try {
    const state = await get('state');
    state.mailboxes = state.destinations.flatMap((destination) => destination.mailboxes.map((m) => Object.assign(m, { destination })));
    record(state);
    remember(state);
    Object.assign(live, { state, error: null });
  } catch (error) {
    live.error = error.message;
  }
}

async function readFindings() {
  live.findings = await get('findings').catch((error) => [
    { severity: 'warning', problem: 'The check for what is stuck failed.', fix: error.message },
  ]);
}

const steps = [poll(readState, 2000), poll(readFindings, 4000)];

// refresh shows the effect of a change without waiting for the next poll.
export const refresh = () => Promise.all(steps.map((run) => run()));
