// Every live process, by app: what it listens on, sends to and has yet to relay.

import { h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import { appName, keyOf, label, mailboxLink } from '../model.js';
import { pauseButton } from '../parts/actions.js';
import { listenerName, listenerState, processName } from '../parts/listener.js';
import { empty, table, when } from '../parts/widgets.js';
import { processCount } from '../topology.js';

function listenerRows(state, process) {
  return (process.listens ?? []).map((listener) => {
    const at = { broker: process.broker, name: listener.destination, subscription: listener.subscription ?? '' };
    const m = state.mailboxByKey.get(keyOf(at));
    return {
      key: `${listener.listener} ${keyOf(at)} ${process.id}`,
      cells: [
        listenerName(listener),
        [h('a', { href: mailboxLink(at) }, label(at)), listener.selector && h('code.muted.block', listener.selector)],
        processName(process), listener.concurrency ?? '', listenerState(listener, m), h('div.actions', m && pauseButton(m)),
      ],
    };
  });
}

function appCard(state, name) {
  const processes = state.processes.filter((p) => appName(p) === name);
  const listeners = processes.flatMap((p) => listenerRows(state, p)).sort((a, b) => a.key.localeCompare(b.key));
  const sends = [...new Set(processes.flatMap((p) => (p.sends ?? []).map((to) => label({ broker: p.broker, name: to }))))];
  const outboxes = processes.flatMap((p) => p.outboxes ?? []);
  if (!processes[0].app && listeners.length + sends.length + outboxes.length === 0) return null; // such as this console
  return h('section.card.listeners', { key: name },
    h('header', h('h2', name), h('span.muted',
      plural(processCount(state, name), 'process', 'processes'),
      sends.length > 0 && ` · sends to ${sends.join(', ')}`)),
    listeners.length > 0 && table(['Listener', 'Listens on', 'Process', 'Workers', 'State', ''], listeners),
    outboxes.length > 0 && table(['Outbox', 'To', 'Messages', 'Oldest', 'Last error'],
      outboxes.map((o) => [o.outbox, o.target, count(o.length), when(o.oldest), o.error])));
}

// absentCard lists who last listened on each mailbox that has no consumer now.
function absentCard(state) {
  const left = state.mailboxes.filter((m) => m.lastListener);
  return left.length > 0 && h('section.card.absent', { key: [] },
    h('header', h('h2', 'No longer listening')),
    table(['App', 'Listener', 'Listened on', 'Last seen', 'Ready'], left.map((m) => ({
      key: keyOf(m),
      cells: [m.lastListener.app, listenerName(m.lastListener), h('a', { href: mailboxLink(m) }, label(m)), when(m.lastListener.at), count(m.ready)],
    }))));
}

export function consumers() {
  const element = h('div.stack');
  return {
    element,
    update(state) {
      const cards = [...new Set(state.processes.map(appName))].map((name) => appCard(state, name)).filter(Boolean);
      patch(element, h('h1', 'Consumers'), absentCard(state),
        cards.length > 0 ? cards : h('section.card', empty('No service is connected', 'Each process appears here while it runs.')));
    },
  };
}
