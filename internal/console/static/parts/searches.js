// The searches behind the search box, each in the form that source.js takes.

import { get } from '../api.js';
import { h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import { address, keyOf, label, link } from '../model.js';
import { messageRow } from './message.js';
import { retentionNotice } from './retention.js';
import { sagaHit } from './saga-hit.js';
import { timeline } from './timeline.js';
import { when } from './widgets.js';

// So few conversations are opened at once.
const few = 3;

// inSagas asks one saga after another. One that cannot answer is named, and can be asked again.
export function inSagas(q) {
  const note = h('div');
  const failures = new Map();
  let sagas;
  let unasked;
  return {
    note,
    hasGaps: () => failures.size > 0,
    retry() { unasked = [...failures.keys()]; },
    progress() {
      if (!sagas) return '';
      const asked = sagas.filter((saga) => !unasked.includes(saga) && !failures.has(saga)).length;
      return sagas.length > 0 ? `Asked ${count(asked)} of ${plural(sagas.length, 'saga')}` : 'There are no sagas';
    },
    async step(signal) {
      sagas ??= (await get('sagas', {}, signal)).map((saga) => saga.name);
      unasked ??= [...sagas];
      const [saga] = unasked;
      let instance;
      try {
        instance = saga && await get('find/saga', { saga, q }, signal);
        failures.delete(saga);
      } catch (error) {
        if (signal.aborted) throw error;
        failures.set(saga, error.message);
      }
      unasked.shift();
      patch(note, [...failures].map(([name, why]) => h('p.notice.warn', h('strong', `${name} was not searched: `), why)));
      return { hits: instance ? [{ key: saga, render: () => sagaHit(saga, instance) }] : [], done: unasked.length === 0 };
    },
  };
}

// inMailboxes searches the dead queues, or all others.
export function inMailboxes(q, dead, changed) {
  let left;
  let cursor = '';
  let read = 0;
  const hit = (m, open) => ({
    key: `${keyOf(m.mailbox)} ${m.key}`,
    render: () => h('div.hit', messageRow(m, { open, showMailbox: true, changed }), h('p.because.muted', `The key is in its ${m.where}.`)),
  });
  return {
    progress() {
      if (!left) return '';
      const rest = left.length > 1 ? ` and ${plural(left.length - 1, 'other')}` : '';
      return `Looked at ${plural(read, 'message')}${left.length > 0 ? `; next is ${label(left[0])}${rest}` : ''}`;
    },
    async step(signal) {
      left ??= await get('find/mailboxes', { dead }, signal);
      if (left.length === 0) return { hits: [], done: true };
      const step = await get('find/messages', { ...address(left[0]), q, cursor }, signal);
      read += step.read;
      cursor = step.next ?? '';
      if (!cursor) left.shift();
      return { hits: step.messages.map((m) => hit(m, dead && step.messages.length === 1)), done: left.length === 0 };
    },
  };
}

function conversationHit(c, q, open, signal) {
  const query = { id: c.message, q };
  const row = h('details.hit.conversation-hit', { open, ontoggle: () => row.children.length === 1 && row.append(timeline(query, signal, { embedded: true })) },
    h('summary',
      h('a', { href: link('conversation', query) }, 'Conversation ', h('code', c.id)),
      h('span.muted', `A message to ${c.location.name} has the key in its ${c.where}.`),
      h('span.actions.muted', when(c.sent))));
  return row;
}

// inHistory finds conversations. The signal ends the timelines that it has opened.
export function inHistory(q, leaving) {
  const note = h('div');
  let cursor = '';
  let read = 0;
  let opened = 0;
  let last;
  return {
    note,
    hasGaps: () => last.retention.retained === 0 || last.retention.unretained > 0,
    progress() {
      if (!last || last.retention.retained === 0) return '';
      return last.indexed ? 'Looked up by its ID' : `Looked at ${plural(read, 'retained message')}`;
    },
    async step(signal) {
      const step = await get('find/history', { q, cursor }, signal);
      if (!last) note.append(h('div', retentionNotice(step.retention)));
      last = step;
      read += step.read;
      cursor = step.next;
      const isFew = step.conversations.length <= few;
      const render = (c) => () => conversationHit(c, q, isFew && opened++ < few, leaving);
      return {
        hits: (isFew ? step.conversations : step.conversations.toReversed()).map((c) => ({ key: c.id, render: render(c) })),
        done: !cursor,
        pause: step.indexed && 'Other conversations may mention this ID. To find them takes reading all of history.',
      };
    },
  };
}
