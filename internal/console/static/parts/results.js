// The messages that a search found. They stand still until the next search.

import { get } from '../api.js';
import { h, patch } from '../dom.js';
import { clock, count, plural } from '../format.js';
import { keyOf } from '../model.js';
import { Task } from '../task.js';
import { messageRow } from './message.js';
import { stopOrGoOn } from './paging.js';
import { showAtField } from './selector.js';
import { control, empty } from './widgets.js';

// A search waits to be asked for more once it has found this many.
const pageSize = 50;

const asOf = () => `as of ${clock(Date.now())}`;

function nothing({ read }) {
  return read > 0 ? empty('No message matches', `Looked at ${plural(read, 'message')}, ${asOf()}.`)
    : empty('No messages', `Nothing waits here, ${asOf()}.`);
}

// results stops searching when the signal aborts. After a replay or a drop it
// calls changed, or else searches again.
export function results(signal, changed) {
  const [rows, end] = [h('div'), h('div')];
  const element = h('div.results', rows, end);
  const task = new Task(signal);

  // The outcome is that of the task, once it has ended.
  function showEnd(found, outcome) {
    const progress = `${count(found.keys.size)} of ${plural(found.read, 'message')}`;
    const next = found.next && (() => goOn(found));
    patch(end,
      outcome?.error && h('p.notice.bad', { role: 'alert' }, outcome.error.message),
      !found.next && found.keys.size === 0 ? nothing(found) : h('footer.muted',
        h('span', outcome ? `${progress}${found.next ? ' so far' : ''}, ${asOf()}.` : `Searching: ${progress} so far.`),
        next && outcome?.value ? control('more', 'Show more', next) : stopOrGoOn(task, next)));
  }

  function add(found, step) {
    const { query, keys } = found;
    const options = {
      open: keys.size === 0 && step.messages.length === 1,
      showMailbox: !query.name,
      changed: changed ?? (() => search(query)),
    };
    for (const m of step.messages) {
      const key = `${keyOf(m.mailbox)} ${m.key}`; // a message that moves may be met again
      if (!keys.has(key)) rows.append(messageRow(m, options));
      keys.add(key);
    }
    found.read += step.read;
    found.next = step.next;
  }

  async function goOn(found) {
    const enough = found.keys.size + pageSize;
    const outcome = await task.run(async (stop) => {
      while (found.next && found.keys.size < enough) {
        showEnd(found);
        add(found, await get('messages', { ...found.query, ...found.next }, stop));
      }
      return found;
    });
    if (outcome?.error && showAtField(element, outcome.error)) patch(end, empty('Nothing was searched', 'Correct the selector first.'));
    else if (outcome) showEnd(found, outcome);
  }

  function search(query) {
    patch(rows);
    goOn({ query, keys: new Set(), read: 0, next: {} });
  }

  return { element, search };
}
