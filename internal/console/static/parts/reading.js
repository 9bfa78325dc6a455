// Keeps an answer of the server fresh while its view is open.

import { get } from '../api.js';
import { guardClicks } from '../clicks.js';
import { h } from '../dom.js';
import { clock } from '../format.js';
import { Task } from '../task.js';
import { control } from './widgets.js';

const shortestRest = 2000;
const longestRest = 60_000; // a slow answer may only have waited out an outage

// A route is asked again after this many times as long as its answer took, which bounds what it costs.
const restFactor = 100;

// reading asks a route now and then, and calls changed with each answer or failure. Its value is the
// last answer, which outlasts a failure. Its reload asks at once.
export function reading(route, query, signal, changed) {
  const self = { value: null, error: null, at: null, reload };
  const task = new Task(signal);
  let timer;

  async function reload() {
    clearTimeout(timer);
    const started = performance.now();
    const outcome = await task.run((stop) => get(route, query, stop));
    if (!outcome || outcome.isStopped) return;
    Object.assign(self, outcome.error ? { error: outcome.error.message } : { value: outcome.value, error: null, at: Date.now() });
    const rest = (self.error ? 2 : restFactor) * (performance.now() - started);
    timer = setTimeout(renew, Math.min(longestRest, Math.max(shortestRest, rest)));
    guardClicks(changed);
  }

  function renew() {
    if (document.hidden) timer = setTimeout(renew, shortestRest);
    else reload();
  }

  signal.addEventListener('abort', () => clearTimeout(timer));
  reload();
  return self;
}

// progress says why a reading has no value, or only an old one.
export function progress({ value, error }) {
  if (error) return h('p.notice.bad', { role: 'alert' }, error);
  return value === null && h('p.muted', 'Reading…');
}

// asOf says how old a reading is, and offers to renew it.
export const asOf = (source) => h('span.muted.as-of', `As of ${clock(source.at)} `, control('refresh', 'Refresh', source.reload, { class: 'plain' }));
