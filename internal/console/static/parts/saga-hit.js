// What the search box shows of a saga's instance: how it stands, and its last steps.

import { h } from '../dom.js';
import { plural } from '../format.js';
import { link } from '../model.js';
import { badge, when } from './widgets.js';

const mostSteps = 12;

function standing({ stuck, outcome, started }) {
  if (stuck) return { text: 'stuck', tone: 'bad' };
  return outcome ? { text: `ended: ${outcome}`, tone: 'quiet' } : { text: started ? 'running' : 'not started', tone: 'info' };
}

export function sagaHit(saga, instance) {
  const { key, history = [], events } = instance;
  const steps = history.slice(-mostSteps);
  const step = (e) => [e.step, e.result !== 'ran' && h('span.muted', ` ${e.result}`)];
  return h('div.hit.saga-hit',
    h('div.title',
      h('a', { href: link('saga', { saga, key }) }, h('strong', saga), ' ', h('code', key)),
      badge(standing(instance)),
      h('span.actions.muted', when(Date.parse(instance.changed)))),
    h('ol.steps', { 'aria-label': 'Steps' },
      events > steps.length && h('li.muted', plural(events - steps.length, 'earlier step')),
      steps.map((e) => h('li', e.messageId ? h('a', { href: link('conversation', { id: e.messageId }) }, step(e)) : step(e)))));
}
