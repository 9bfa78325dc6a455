// A conversation, a page at a time. It stands still until it is read again.

import { get } from '../api.js';
import { h } from '../dom.js';
import { clock, count, duration, moment, plural } from '../format.js';
import { link } from '../model.js';
import { Task } from '../task.js';
import { pager } from './paging.js';
import { retentionNotice } from './retention.js';
import { timelineRows } from './timeline-row.js';
import { control, empty } from './widgets.js';

const filters = { all: 'All', failed: 'Failed or dropped', waiting: 'Unfinished', matches: 'With the key' };

function nothing(id, { retained }) {
  const search = h('a', { href: link('find', { q: id }) }, 'Search the queues and sagas for it.');
  if (retained === 0) return empty('No timeline without history', search);
  return empty('No retained message has this ID', ['It may have been trimmed, be a pending timer, or still be in its sender’s outbox. ', search]);
}

// timeline takes an id, and optionally a key q to mark, a filter show and the rows to skip.
// Moved is told each later query. An embedded timeline leaves the retention to its page, and does not scroll.
export function timeline(query, signal, { moved, embedded } = {}) {
  const element = h('div.timeline');
  const task = new Task(signal);

  function move(change) {
    query = { ...query, ...change };
    moved?.(query);
    load();
  }

  function toolbar(t) {
    const shown = query.show ?? 'all';
    const offered = Object.keys(filters).filter((show) => show === shown || show === 'all' || (t.counts[show] && (show !== 'matches' || t.counts.matches < t.counts.all)));
    return h('div.toolbar',
      h('p.muted', [
        `${plural(t.counts.all, 'message')} in ${duration(t.end - t.start)}`, `from ${moment(t.start)}`, t.apps.join(', '),
      ].filter(Boolean).join(' · ')),
      h('div.actions',
        offered.length > 1 && offered.map((show) =>
          control(show, `${filters[show]} ${count(t.counts[show] ?? 0)}`, () => move({ show, skip: 0 }), { 'aria-pressed': String(show === shown) })),
        control('refresh', 'Refresh', () => move({ skip: t.skip }), { title: `As of ${clock(Date.now())}` })));
  }

  function show(t) {
    const retention = !embedded && retentionNotice(t.retention, t.missing > 0);
    const turn = (skip) => move({ skip });
    if (!t.id) return [nothing(query.id, t.retention), retention];
    return [
      toolbar(t),
      t.missing > 0 && h('p.notice.warn', `Only a part of this conversation is retained: it lacks at least ${plural(t.missing, 'message')}. `,
        'Those were trimmed, or went to a destination that is temporary or does not retain. ',
        'To keep messages longer, raise retain and retain_bytes in eilbote.yaml.'),
      retention,
      pager(t, turn),
      t.rows.length > 0 ? timelineRows(t, query) : empty('No such message', 'Choose All to see the others.'),
      pager(t, turn),
    ];
  }

  // The control that had the focus passes it to the new one of its name.
  async function load() {
    const isFirst = !element.hasChildNodes();
    const focused = element.contains(document.activeElement) && document.activeElement.name;
    element.setAttribute('aria-busy', 'true');
    const outcome = await task.run((stop) => get('conversation', query, stop));
    if (!outcome || outcome.isStopped) return;
    element.removeAttribute('aria-busy');
    element.replaceChildren(h('div', outcome.value ? show(outcome.value)
      : h('p.notice.bad', { role: 'alert' }, outcome.error.message, ' ', control('retry', 'Try again', load, { class: 'plain' }))));
    if (focused) (element.querySelector(`[name=${focused}]:enabled`) ?? element.querySelector('nav :enabled'))?.focus();
    else if (isFirst && !embedded) element.querySelector('[aria-current]')?.scrollIntoView({ block: 'center' });
  }

  load();
  return element;
}
