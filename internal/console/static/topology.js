// Works out who sends to and listens on what. An app that has gone stays for a while,
// because its absence is often the answer to why something is stuck.

import { appName, keyOf, listenersOf } from './model.js';

const memory = 15 * 60_000;
const edges = new Map();

export const destinationKey = (d) => keyOf({ broker: d.broker, name: d.name });

// remember notes the edges in a state. An edge joins an app to a destination
// (side "sends") or to a mailbox (side "listens").
export function remember(state) {
  const note = (side, process, target) => {
    const app = appName(process);
    edges.set(JSON.stringify([side, app, target]), { side, app, target, seen: state.now });
  };
  for (const process of state.processes) {
    for (const name of process.sends ?? []) note('sends', process, destinationKey({ broker: process.broker, name }));
  }
  for (const m of state.mailboxes) {
    for (const { process } of listenersOf(state, m)) note('listens', process, keyOf(m));
  }
  for (const [key, edge] of edges) {
    if (edge.seen < state.now - memory) edges.delete(key);
  }
}

export const edgesOn = (side, target) => [...edges.values()].filter((edge) => edge.side === side && edge.target === target);

// Processes with several brokers appear once on each.
export function processCount(state, app) {
  return new Set(state.processes.filter((p) => appName(p) === app).map((p) => `${p.host}:${p.pid}`)).size;
}
