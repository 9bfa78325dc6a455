// What the views need to know about mailboxes: a queue, or one subscription of a topic.

export const address = ({ broker, name, subscription }) => ({ broker, name, subscription });

// addressIn returns the mailbox that a view's query names. A link may leave out the default broker.
export const addressIn = (query) => address({ broker: 'default', name: '', subscription: '', ...query });

export const keyOf = (m) => `${m.broker}:${m.name}:${m.subscription ?? ''}`;

export function label(m) {
  const name = m.broker === 'default' ? m.name : `${m.name}@${m.broker}`;
  return m.subscription ? `${name} › ${m.subscription}` : name;
}

export const link = (view, query = {}) => `#/${view}?${new URLSearchParams(query)}`;

export const mailboxLink = (m) => link('mailbox', address(m));

// pageOf is where to look at a mailbox first.
export const pageOf = (m) => (m.destination.holdsDead ? link('dead', address(m)) : mailboxLink(m));

export const held = (m) => m.ready + m.inFlight + m.scheduled + m.behind;

export const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);

export const appName = (process) => process.app || `${process.host}:${process.pid}`;

// condition names what holds a mailbox back, if anything does, and how bad that is.
export function condition(m) {
  if (m.paused) return { text: 'paused', tone: 'warn' };
  if (m.destination.holdsDead) return held(m) > 0 ? { text: 'dead messages', tone: 'bad' } : null;
  if (m.consumers.length === 0) return { text: 'no consumer', tone: m.ready > 0 ? 'bad' : 'quiet' };
  if (m.rate > 0 || m.concurrency > 0) return { text: 'limited', tone: 'info' };
  return null;
}

// listenersOf returns a mailbox's listeners, each with its process.
export function listenersOf(state, m) {
  return state.processes.filter((process) => process.broker === m.broker).flatMap((process) =>
    (process.listens ?? [])
      .filter((l) => l.destination === m.name && (l.subscription ?? '') === m.subscription)
      .map((l) => ({ ...l, process })));
}
