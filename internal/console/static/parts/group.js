// One group of a dead queue: its error, its actions and, on request, its messages.

import { h, patch } from '../dom.js';
import { count } from '../format.js';
import { address, label } from '../model.js';
import { deadButtons } from './actions.js';
import { results } from './results.js';
import { when } from './widgets.js';

const reasons = {
  UNDELIVERABLE: 'Every attempt failed.',
  REJECTED: 'The handler refused it.',
  MALFORMED: 'Its body could not be decoded.',
  CRASHED: 'Its process died each time it ran.',
  EXPIRED: 'Its time to live ran out.',
  EVICTED: 'It made room in a full destination.',
};

function errorOf(group) {
  if (group.error.join('') === '') return h('p.muted', reasons[group.reason]);
  return h('p.cause', group.error.map((part, i) => [i > 0 && h('span.varies', { title: 'This part varies' }, '…'), part.replace(/\r?\n$/, ' ')]));
}

// The amount is the group's size in words. Changed is called after a replay or a drop.
export function groupCard(group, { queue, amount, signal, changed }) {
  const messages = results(signal, changed);
  const times = h('span');
  const inspect = h('button', { name: 'inspect', onclick: () => setOpen(!isOpen()) }, 'Inspect');
  const isOpen = () => !messages.element.hidden;

  function setOpen(open) {
    messages.element.hidden = !open;
    inspect.setAttribute('aria-expanded', open);
    if (open) messages.search({ ...address(queue), selector: group.selector });
  }

  setOpen(false);
  const origin = { broker: 'default', name: group.destination.replace(/^\w+:/, ''), subscription: group.subscription };
  return {
    key: JSON.stringify([group.reason, origin, group.error]),
    isOpen,
    setOpen,
    update: () => patch(times, group.last - group.first >= 1000 && ['first ', when(group.first), ', last '], when(group.last)),
    element: h('section.card.group',
      h('div.summary',
        h('strong.count', count(group.count)),
        h('div', errorOf(group), h('p.muted.where',
          h('span.badge.bad', { title: reasons[group.reason] }, group.reason.toLowerCase()), h('span', label(origin)), times)),
        h('div.actions', inspect, deadButtons(queue, group.selector, amount, changed))),
      messages.element),
  };
}
