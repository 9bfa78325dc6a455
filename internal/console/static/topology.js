// Works out who sends to and listens on what. An app that has gone stays for a while,
// because its absence is often the answer to why something is stuck.

import { appName, keyOf } from './model.js';

const memory = 15 * 60_000;

// By side and target, and then by app.
const edges = new Map();

export const destinationKey = (d) => keyOf({ broker: d.broker, name: d.name });

// remember notes the edges in a state. An edge joins an app to a destination
// (side "sends") or to a mailbox (side "listens").
export function remember(state) {
  const note = (side, app, target, gone) => {
    const end = `${side} ${target}`;
    if (!edges.has(end)) edges.set(end, new Map());
    edges.get(end).set(app, { side, app, target, gone, noted: state.now });
  };
  for (const [end, byApp] of edges) {
    for (const edge of byApp.values()) {
      edge.gone = true;
      if (edge.noted < state.now - memory) byApp.delete(edge.app);
    }
    if (byApp.size === 0) edges.delete(end);
  }
  for (const m of state.mailboxes) {
    if (m.lastListener) note('listens', m.lastListener.app || m.lastListener.listener, keyOf(m), true);
  }
  for (const process of state.processes) {
    const { broker } = process;
    for (const name of process.sends ?? []) note('sends', appName(process), destinationKey({ broker, name }), false);
    for (const l of process.listens ?? []) note('listens', appName(process), keyOf({ broker, name: l.destination, subscription: l.subscription }), false);
  }
}

export const edgesOn = (side, target) => [...edges.get(`${side} ${target}`)?.values() ?? []];

// Processes with several brokers appear once on each.
export function processCount(state, app) {
  return new Set(state.processes.filter((p) => appName(p) === app).map((p) => `${p.host}:${p.pid}`)).size;
}
