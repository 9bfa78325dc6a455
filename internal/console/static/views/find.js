// What the search box finds for #/find?q=…, in each source as it answers.

import { h } from '../dom.js';
import { link } from '../model.js';
import { inHistory, inMailboxes, inSagas } from '../parts/searches.js';
import { source } from '../parts/source.js';
import { control, empty } from '../parts/widgets.js';

const scope = () => h('p.muted.scope',
  'A message matches by its ID, or if the key is a whole word in its correlation ID, group, timer’s name, properties or body. ',
  'A saga matches by its exact key. Case counts, except in an ID. ',
  'Not searched: ', h('a', { href: link('timers') }, 'pending timers'), ', outboxes, temporary queues, and what a hook has compressed or encrypted.');

export function find({ q = '' }, signal) {
  const element = h('div.stack');
  let running;

  function search() {
    running?.abort();
    running = new AbortController();
    const stop = AbortSignal.any([signal, running.signal]);
    element.replaceChildren(
      h('div.title', h('h1', 'Results for ', h('code', q)), h('div.actions', control('again', 'Search again', search))),
      scope(),
      source('sagas', 'Sagas', inSagas(q), stop),
      source('dead', 'Dead queues', inMailboxes(q, true, search), stop),
      source('queues', 'Queues and subscriptions', inMailboxes(q, false, search), stop),
      source('history', 'History', inHistory(q, stop), stop));
  }

  if (q) search();
  else element.append(h('section.card', empty('Nothing to find', 'Type a message’s ID, a correlation ID or a key such as an order’s ID into the box above.')), scope());
  return { element, update() {} };
}
