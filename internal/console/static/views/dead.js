// A dead queue, grouped by where and why its messages died.

import { get } from '../api.js';
import { h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import { live, refresh } from '../live.js';
import { address, held, keyOf, label, link } from '../model.js';
import { deadButtons } from '../parts/actions.js';
import { groupCard } from '../parts/group.js';
import { empty } from '../parts/widgets.js';

// A queue that keeps changing is read again at most this often, and less often if that is slow.
const rereadAfter = 4000;

const versionOf = (queue) => `${keyOf(queue)} ${queue.in} ${queue.out}`;

function caveats(queue, report) {
  return [
    report.partial && h('p.notice.warn',
      `These groups cover the first ${count(report.count)} of ${count(held(queue))} messages. Replay and drop also take matching ones further on.`),
    report.omitted > 0 && h('p.notice.warn', `${plural(report.omitted, 'smaller group')} not shown.`),
    report.notDead > 0 && h('p.notice.quiet', `${plural(report.notDead, 'message')} in ${label(queue)} did not die but came by a plain send. `,
      h('a', { href: link('messages', { ...address(queue), selector: 'deadTime IS NULL' }) }, 'Browse')),
  ];
}

export function dead(query, signal) {
  const [top, list] = [h('div.stack'), h('div.stack')];
  let queue, report, problem;
  let cards = [];
  let read = { version: null, next: 0 };

  const amount = (n) => plural(n, 'message') + (report.partial ? ' or more' : '');
  const changed = () => {
    refresh().then(load);
  };

  async function load() {
    const started = Date.now();
    const own = { version: versionOf(queue), next: Infinity };
    read = own;
    const answer = await get('dead', address(queue), signal).catch((error) => error);
    if (read !== own || signal.aborted) return;
    read.next = Date.now() + Math.max(rereadAfter, 10 * (Date.now() - started));
    problem = answer instanceof Error && answer.message;
    if (problem) read.version = null;
    else show(answer);
    update(live.state);
  }

  function show(next) {
    const open = new Set(cards.filter((card) => card.isOpen()).map((card) => card.key));
    report = next;
    cards = report.groups.map((group) => groupCard(group, { queue, amount: amount(group.count), signal, changed }));
    for (const card of cards) card.setOpen(open.has(card.key));
    list.replaceChildren(...cards.map((card) => card.element));
  }

  function update(state) {
    const queues = state.mailboxes.filter((m) => m.destination.holdsDead);
    queue = queues.find((m) => keyOf(m) === keyOf(queue ?? query)) ?? queues.find((m) => held(m) > 0) ?? queues[0];
    const outdated = queue && read.version !== versionOf(queue);
    // The list holds still while someone reads a group or is about to click.
    const inUse = cards.some((card) => card.isOpen()) || list.matches(':hover');
    if (outdated && !inUse && Date.now() >= read.next) load();

    for (const card of cards) card.update();
    patch(top,
      h('div.title', h('h1', 'Dead messages'),
        queues.length > 1 && h('nav.queues', queues.map((m) =>
          h('a', { href: link('dead', address(m)), 'aria-current': m === queue && 'page' }, `${label(m)} (${count(held(m))})`))),
        h('div.actions',
          outdated && inUse && h('button.plain', { onclick: load }, 'The queue has changed: refresh'),
          queue && cards.length > 1 && deadButtons(queue, report.selector, `all ${amount(report.count)}`, changed, ' all'))),
      problem && h('p.notice.bad', problem),
      queue && report && caveats(queue, report),
      (!queue || report?.count === 0) && h('section.card',
        empty('No dead messages', 'A message comes here when its handler rejects it or every attempt has failed.')));
  }

  return { element: h('div.stack', top, list), update };
}
