// The messages that a search found. They stand still until the next search.

import { get } from '../api.js';
import { h } from '../dom.js';
import { clock, count, plural } from '../format.js';
import { label } from '../model.js';
import { messageRow } from './message.js';
import { empty } from './widgets.js';

const mostListed = 200;

const asOf = () => `as of ${clock(Date.now())}`;

function nothing(query, found) {
  if (found.partial.length > 0) return empty('Nothing found so far', 'The search did not reach every message.');
  if (query.id) {
    return empty('No queue or subscription holds this message',
      'It was handled, expired or was dropped, or it is still in its sender’s outbox.');
  }
  return found.scanned > 0 ? empty('No message matches', `Looked at ${plural(found.scanned, 'message')}, ${asOf()}.`)
    : empty('No messages', `Nothing waits here, ${asOf()}.`);
}

// results stops searching when the signal aborts. After a replay or a drop it
// calls changed, or else searches again.
export function results(signal, changed) {
  const element = h('div.results');
  let running;

  function show(query, found) {
    const options = {
      open: found.messages.length === 1,
      showMailbox: !query.name,
      changed: changed ?? (() => search(query)),
    };
    const more = query.limit ? ' Narrow the selector to see others.'
      : h('button', { onclick: () => search({ ...query, limit: mostListed }) }, 'Show more');
    return [
      found.partial.length > 0 && h('p.notice.warn',
        `The search stopped before the end of ${found.partial.map(label).join(', ')}. The command eilbote browse reads on to the end.`),
      found.messages.length === 0 ? nothing(query, found) : [
        found.messages.map((m) => messageRow(m, options)),
        h('footer.muted', found.more
          ? [`The first ${count(found.messages.length)} matches, ${asOf()}.`, more]
          : `${count(found.messages.length)} of ${plural(found.scanned, 'message')}, ${asOf()}.`),
      ],
    ];
  }

  async function search(query) {
    running?.abort();
    running = new AbortController();
    const stop = AbortSignal.any([signal, running.signal]);
    element.setAttribute('aria-busy', 'true');
    const content = await get('messages', query, stop)
      .then((found) => show(query, found), (error) => h('p.notice.bad', { role: 'alert' }, error.message));
    if (stop.aborted) return;
    element.removeAttribute('aria-busy');
    element.replaceChildren(h('div', content));
  }

  return { element, search };
}

// selectorForm calls search with the form's values.
export function selectorForm(selector, search, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    search(Object.fromEntries(new FormData(event.target)));
  };
  return h('form.search', { onsubmit }, fields,
    h('input', {
      name: 'selector', value: selector, 'aria-label': 'Selector', autocomplete: 'off', spellcheck: 'false',
      placeholder: "Selector, such as orderId = 'A-17' OR JMSPriority > 4",
    }),
    h('button', { name: 'search' }, 'Search'));
}
