// How a listener appears in tables.

import { h } from '../dom.js';
import { condition } from '../model.js';
import { badge } from './widgets.js';

export const listenerName = (listener) => (listener.listener ? h('strong', listener.listener) : h('span.muted', 'receiver'));

export const processName = (process) => h('code', `${process.host}:${process.pid}`);

export function listenerState(listener, m) {
  if (listener.standingBy) return [badge({ text: 'standing by', tone: 'warn' }), h('small.muted.block', listener.standingBy)];
  const heldBack = m && (m.paused || m.rate > 0 || m.concurrency > 0);
  return badge(heldBack ? condition(m) : { text: 'listening', tone: 'good' });
}
