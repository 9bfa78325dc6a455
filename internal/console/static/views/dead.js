// A dead queue, grouped by where and why its messages died.

import { get } from '../api.js';
import { h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import { live } from '../live.js';
import { address, held, keyOf, label, link } from '../model.js';
import { deadButtons } from '../parts/actions.js';
import { results } from '../parts/results.js';
import { empty, when } from '../parts/widgets.js';

const reasons = {
  UNDELIVERABLE: 'Every attempt failed.',
  REJECTED: 'The handler refused it.',
  MALFORMED: 'Its body could not be decoded.',
  CRASHED: 'Its process died each time it ran.',
  EXPIRED: 'Its time to live ran out.',
  EVICTED: 'It made room in a full destination.',
};

// A queue that keeps changing is read again at most this often, and less often if that is slow.
const rereadAfter = 4000;

function errorOf(group) {
  if (group.error.join('') === '') return h('p.muted', reasons[group.reason]);
  return h('p.cause', group.error.map((part, i) => [i > 0 && h('span.varies', { title: 'This part varies' }, '…'), part.replace(/\r?\n$/, ' ')]));
}

export function dead(query, signal) {
  const element = h('div.stack');
  const [top, list] = [h('div.stack'), h('div.stack')];
  element.append(top, list);
  let queue, report, problem;
  let read = { version: null, next: 0 };
  let inspecting = false;

  async function load() {
    const started = Date.now();
    read = { version: `${keyOf(queue)} ${queue.in} ${queue.out}`, next: Infinity };
    try {
      [report, problem] = [await get('dead', address(queue), signal), null];
    } catch (error) {
      [problem, read.version] = [error.message, null];
    }
    read.next = Date.now() + Math.max(rereadAfter, 10 * (Date.now() - started));
    inspecting = false;
    list.replaceChildren(...(report?.groups.map(groupCard) ?? []));
    update(live.state);
  }

  function groupCard(group) {
    const messages = results(signal, load);
    messages.element.hidden = true;
    const onclick = ({ currentTarget }) => {
      messages.element.hidden = !messages.element.hidden;
      currentTarget.setAttribute('aria-expanded', !messages.element.hidden);
      inspecting = list.querySelector('[aria-expanded=true]') !== null;
      if (!messages.element.hidden) messages.search({ ...address(queue), selector: group.selector });
    };
    return h('section.card.group',
      h('div.summary',
        h('strong.count', count(group.count)),
        h('div', errorOf(group), h('p.muted.where',
          h('span.badge.bad', { title: reasons[group.reason] }, group.reason.toLowerCase()),
          h('span', label({ broker: 'default', name: group.destination.replace(/^\w+:/, ''), subscription: group.subscription })),
          h('span', { 'data-first': group.first, 'data-last': group.last }))),
        h('div.actions', h('button', { name: 'inspect', 'aria-expanded': 'false', onclick }, 'Inspect'),
          deadButtons(queue, group.selector, plural(group.count, 'message') + (report.partial ? ' or more' : ''), load))),
      messages.element);
  }

  function update(state) {
    const queues = state.mailboxes.filter((m) => m.destination.holdsDead);
    queue = queues.find((m) => keyOf(m) === keyOf(queue ?? query)) ?? queues.find((m) => held(m) > 0) ?? queues[0];
    const outdated = queue && read.version !== `${keyOf(queue)} ${queue.in} ${queue.out}`;
    // The list holds still while someone reads a group or is about to click.
    const inUse = inspecting || list.matches(':hover');
    if (outdated && !inUse && Date.now() >= read.next) load();

    for (const times of list.querySelectorAll('[data-last]')) {
      const { first, last } = times.dataset;
      patch(times, last - first >= 1000 && ['first ', when(Number(first)), ', last '], when(Number(last)));
    }
    patch(top,
      h('div.title', h('h1', 'Dead messages'),
        queues.length > 1 && h('nav.queues', queues.map((m) =>
          h('a', { href: link('dead', address(m)), 'aria-current': m === queue && 'page' }, `${label(m)} (${count(held(m))})`))),
        h('div.actions',
          outdated && inUse && h('button.plain', { onclick: load }, 'The queue has changed: refresh'),
          report?.groups.length > 1 && deadButtons(queue, report.selector, `all ${count(report.partial ? held(queue) : report.count)} messages`, load, ' all'))),
      problem && h('p.notice.bad', problem),
      report?.partial && h('p.notice.warn', `These groups cover the first ${count(report.count)} of ${count(held(queue))} messages. Replay and drop also take matching ones further on.`),
      report?.omitted > 0 && h('p.notice.warn', `${plural(report.omitted, 'smaller group')} not shown.`),
      report?.notDead > 0 && h('p.notice.quiet', `${plural(report.notDead, 'message')} in ${label(queue)} did not die but came by a plain send. `,
        h('a', { href: link('messages', { ...address(queue), selector: 'deadTime IS NULL' }) }, 'Browse')),
      (!queue || report?.count === 0) && h('section.card', empty('No dead messages', 'A message comes here when its handler rejects it or every attempt has failed.')));
  }

  return { element, update };
}
