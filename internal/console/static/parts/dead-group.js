// One group of a dead queue: its error, the values in it, its actions and, on request, its messages.

import { h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import { address, label } from '../model.js';
import { removalButtons } from './removal.js';
import { results } from './results.js';
import { both, narrow, quote } from './selector.js';
import { control, when } from './widgets.js';

const reasons = {
  UNDELIVERABLE: 'Every attempt failed.',
  REJECTED: 'The handler refused it.',
  MALFORMED: 'Its body could not be decoded.',
  CRASHED: 'Its process died each time it ran.',
  EXPIRED: 'Its time to live ran out.',
  EVICTED: 'It made room in a full destination.',
};

const [fewValues, fewExamples] = [6, 3];

const varies = (slot) => slot.values.size > 1;

// errorOf shows a value that all messages share in its place, and numbers the places that vary if there are several.
function errorOf({ wording, slots, reason }, varying) {
  if (wording.length === 1 && wording[0] === '') return h('p.muted', reasons[reason]);
  const filling = (slot) => (varies(slot) ? mark(slot, varying) : [...slot.values.keys()]);
  return h('p.cause', wording.map((part, i) => [part, slots[i] && filling(slots[i])]));
}

const mark = (slot, varying) => h('span.varies', { title: slot.property }, varying.length > 1 ? `…${varying.indexOf(slot) + 1}` : '…');

// groupCard calls choose with a selector that the operator has picked, and changed after a replay or a drop.
export function groupCard(key, { signal, choose, changed }) {
  const summary = h('div.summary');
  const messages = results(signal, changed);
  const unfolded = new Set(); // the slots that show all their values
  let shown;

  const isOpen = () => !messages.element.hidden;

  function setOpen(open) {
    const { group, tally } = shown;
    messages.element.hidden = !open;
    if (open) messages.search({ ...address(tally.queue), selector: both(tally.selector, group.conditions) });
    render();
  }

  function pick(...conditions) {
    choose(narrow(shown.tally.selector, [...shown.group.conditions, ...conditions]));
  }

  function valuesOf(slot, varying) {
    const ranked = [...slot.values].sort((a, b) => b[1] - a[1]);
    const listed = unfolded.has(slot.property) ? ranked : ranked.slice(0, slot.many || ranked[0][1] === 1 ? fewExamples : fewValues);
    const unfold = () => {
      unfolded.add(slot.property);
      render();
    };
    const rest = slot.many ? 'and many more' : `and ${ranked.length - listed.length} more`;
    // If not all values are kept, their counts may be too low, and are left out.
    return h('p.values', { key: slot.property }, mark(slot, varying),
      listed.map(([value, n]) => h('button.value', {
        type: 'button', key: value, value, title: 'Select the messages with this value', onclick: () => pick(`${slot.property} = ${quote(value)}`),
      }, h('code', value), !slot.many && n > 1 && h('span.muted', `×${count(n)}`))),
      listed.length < ranked.length ? control('unfold', rest, unfold, { class: 'plain' }) : slot.many && h('span.muted', rest));
  }

  function render() {
    const { group, tally, isSettled } = shown;
    const varying = group.slots.filter(varies);
    const origin = { broker: 'default', name: group.destination.replace(/^\w+:/, ''), subscription: group.subscription };
    patch(summary,
      h('strong.count', count(group.count)),
      h('div', errorOf(group, varying), varying.map((slot) => valuesOf(slot, varying)),
        h('p.muted.where', h('span.badge.bad', { title: reasons[group.reason] }, group.reason.toLowerCase()), h('span', label(origin)),
          h('span', group.last - group.first >= 1000 && ['first ', when(group.first), ', last '], when(group.last)))),
      h('div.actions',
        control('inspect', 'Inspect', () => setOpen(!isOpen()), { 'aria-expanded': String(isOpen()) }),
        control('select', 'Select', () => pick(), { title: 'Put this group’s selector in the field' }),
        isSettled && removalButtons({
          queue: tally.queue, selector: both(tally.selector, group.conditions), counted: tally.cursor,
          count: group.count, amount: plural(group.count, 'message'),
        }, changed)));
  }

  messages.element.hidden = true;
  return {
    element: h('section.card.group', { key }, summary, messages.element),
    isOpen,
    // Replay and drop are offered only for a count that is settled.
    update(group, tally, isSettled) {
      const isRecount = shown && shown.tally !== tally;
      shown = { group, tally, isSettled };
      if (isRecount && isOpen()) setOpen(true);
      else render();
    },
  };
}
