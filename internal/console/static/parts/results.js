// The messages that a search found. They stand still until the next search.

import { get } from '../api.js';
import { h, patch } from '../dom.js';
import { clock, count, plural } from '../format.js';
import { keyOf } from '../model.js';
import { messageRow } from './message.js';
import { showAtField } from './selector.js';
import { empty } from './widgets.js';

export { selectorForm } from './selector.js';

// A search waits to be asked for more once it has found this many.
const pageSize = 50;

const asOf = () => `as of ${clock(Date.now())}`;

function nothing({ query, read }) {
  if (query.id) {
    return empty('No queue or subscription holds this message',
      'It was handled, expired or was dropped, or it is still in its sender’s outbox.');
  }
  return read > 0 ? empty('No message matches', `Looked at ${plural(read, 'message')}, ${asOf()}.`)
    : empty('No messages', `Nothing waits here, ${asOf()}.`);
}

// results stops searching when the signal aborts. After a replay or a drop it
// calls changed, or else searches again.
export function results(signal, changed) {
  const [rows, end] = [h('div'), h('div')];
  const element = h('div.results', rows, end);
  let running;

  function showEnd(found, { isRunning, problem }) {
    const control = (name, title, onclick) => h('button', { type: 'button', key: name, name, onclick }, title);
    const progress = `${count(found.keys.size)} of ${plural(found.read, 'message')}`;
    patch(end,
      problem && h('p.notice.bad', { role: 'alert' }, problem),
      !found.next && found.keys.size === 0 ? nothing(found) : h('footer.muted',
        h('span', isRunning ? `Searching: ${progress} so far.` : `${progress}${found.next ? ' so far' : ''}, ${asOf()}.`),
        isRunning ? control('stop', 'Stop', () => running.abort())
          : found.next && control('more', found.keys.size > 0 && !problem ? 'Show more' : 'Search on', () => goOn(found))));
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
    running?.abort();
    const own = new AbortController();
    running = own;
    const stop = AbortSignal.any([signal, own.signal]);
    const enough = found.keys.size + pageSize;
    let problem;
    try {
      while (found.next && found.keys.size < enough) {
        showEnd(found, { isRunning: true });
        add(found, await get('messages', { ...found.query, ...found.next }, stop));
      }
    } catch (error) {
      if (showAtField(element, error)) {
        patch(end, empty('Nothing was searched', 'Correct the selector first.'));
        return;
      }
      problem = !stop.aborted && error.message;
    }
    if (running === own) showEnd(found, { problem });
  }

  function search(query) {
    patch(rows);
    goOn({ query, keys: new Set(), read: 0, next: {} });
  }

  return { element, search };
}
