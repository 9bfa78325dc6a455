// One source of the search box. It searches in steps, and can always go on from where it has stopped.

import { h, patch } from '../dom.js';
import { count } from '../format.js';
import { Task } from '../task.js';
import { stopOrGoOn } from './paging.js';
import { badge, control } from './widgets.js';

const pageSize = 20; // results, after which a search waits to be asked for more
const patience = 20_000; // milliseconds, likewise

// source shows a search, which is an object with:
//   step(signal)  searches on, and returns { hits, done, pause }. It must not advance if it throws.
//                 A hit has a key, and a function render. Pause is a reason to stop.
//   progress()    says what has been searched.
//   hasGaps()     is optional, and reports that a part could not be searched.
//   retry()       is optional, and has the next steps search those parts.
//   note          is an optional element for what else there is to say.
export function source(name, title, search, signal) {
  const status = h('header', { role: 'status' });
  const list = h('div.hits');
  const footer = h('footer.toolbar');
  const task = new Task(signal);
  const seen = new Set();
  const unshown = [];
  let room = 0;
  let done = false;
  let reason = '';

  function verdict() {
    const found = seen.size > 0 && `${count(seen.size)} found`;
    if (task.isRunning) return [found && { text: found, tone: 'info' }, { text: 'searching…', tone: 'quiet' }];
    const isWhole = done && !search.hasGaps?.();
    return [
      found && { text: found, tone: 'info' },
      isWhole ? !found && { text: 'nothing found', tone: 'quiet' } : { text: done ? 'not all searched' : 'stopped', tone: 'warn' },
    ];
  }

  function nextControl() {
    if (!task.isRunning && unshown.length > 0) return control('more', `Show more (${count(unshown.length)})`, run);
    if (task.isRunning || !done) return stopOrGoOn(task, run);
    return search.retry && search.hasGaps() && control('retry', 'Try again', () => {
      search.retry();
      done = false;
      run();
    });
  }

  function render() {
    for (; room > 0 && unshown.length > 0; room--) list.append(unshown.shift().render());
    patch(status, h('div.title', h('h2', title), verdict().map(badge)), h('span.muted', search.progress()));
    const next = nextControl();
    patch(footer, next && [h('p.muted', !task.isRunning && !done && reason), next]);
  }

  // advance returns why it has stopped short of the end.
  async function advance(stop) {
    const until = performance.now() + patience;
    room = pageSize;
    render();
    while (!done && room > 0) {
      if (performance.now() > until) return 'The search has paused, to spare the broker.';
      const step = await search.step(stop);
      for (const hit of step.hits.filter(({ key }) => !seen.has(key) && seen.add(key))) unshown.push(hit);
      done = step.done;
      render();
      if (step.pause) return step.pause;
    }
    return 'There may be more.';
  }

  async function run() {
    const outcome = await task.run(advance);
    if (!outcome) return;
    reason = outcome.error ? h('span.failure', outcome.error.message) : outcome.value ?? 'You stopped the search.';
    render();
  }

  run();
  return h('section.card.source', { 'data-source': name }, status, list, search.note, footer);
}
