// What the search box shows of a saga's instance: how it stands, and its last steps.

import { h } from '../dom.js';
import { plural } from '../format.js';
import { link } from '../model.js';
import { instanceBadges, instanceLink } from './instance.js';
import { when } from './widgets.js';

const mostSteps = 12;

export function sagaHit(saga, instance) {
  const { key, history = [], events } = instance;
  const steps = history.slice(-mostSteps);
  const step = (e) => [e.step, e.result !== 'ran' && h('span.muted', ` ${e.result}`)];
  return h('div.hit.saga-hit',
    h('div.title',
      h('a', { href: instanceLink(saga, key) }, h('strong', saga), ' ', h('code', key)),
      instanceBadges(instance),
      h('span.actions.muted', when(instance.changed))),
    h('ol.steps', { 'aria-label': 'Steps' },
      events > steps.length && h('li.muted', plural(events - steps.length, 'earlier step')),
      steps.map((e) => h('li', e.messageId ? h('a', { href: link('conversation', { id: e.messageId }) }, step(e)) : step(e)))));
}
