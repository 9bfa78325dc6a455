// A conversation, a page at a time. It stands still until it is read again.

import { get } from '../api.js';
import { h } from '../dom.js';
import { clock, count, duration, moment, plural } from '../format.js';
import { link } from '../model.js';
import { retentionNotice } from './retention.js';
import { timelineRows } from './timeline-row.js';
import { empty } from './widgets.js';

const filters = { all: 'All', failed: 'Failed or dropped', waiting: 'Unfinished', matches: 'With the key' };

function nothing(id, { retained }) {
  const search = h('a', { href: link('find', { q: id }) }, 'Search the queues and sagas for it.');
  if (retained === 0) return empty('No timeline without history', search);
  return empty('No retained message has this ID', ['It may have been trimmed, be a pending timer, or still be in its sender’s outbox. ', search]);
}

// timeline takes an id, and optionally a key q to mark, a filter show and a row to start from.
// Moved is told each later query. An embedded timeline leaves the retention to its page, and does not scroll.
export function timeline(query, signal, { moved, embedded } = {}) {
  const element = h('div.timeline');
  let running;

  function control(name, title, change, attributes) {
    const onclick = () => {
      query = { ...query, ...change };
      moved?.(query);
      load(name);
    };
    return h('button', { type: 'button', name, onclick, ...attributes }, title);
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
          control(show, `${filters[show]} ${count(t.counts[show] ?? 0)}`, { show, from: 0 }, { 'aria-pressed': String(show === shown) })),
        control('refresh', 'Refresh', { from: t.from }, { title: `As of ${clock(Date.now())}` })));
  }

  function pager({ from, total, pageSize, rows }) {
    const turn = (title, to) => control(title.toLowerCase(), title, { from: to }, { disabled: to < 0 || to >= total || to === from });
    return total > pageSize && h('nav.toolbar', { 'aria-label': 'Pages' },
      h('p.muted', `${count(from + 1)} to ${count(from + rows.length)} of ${count(total)}`),
      h('div.actions', turn('First', 0), turn('Previous', from - pageSize), turn('Next', from + pageSize),
        turn('Last', Math.floor((total - 1) / pageSize) * pageSize)));
  }

  function show(t) {
    const retention = !embedded && retentionNotice(t.retention, t.missing > 0);
    if (!t.id) return [nothing(query.id, t.retention), retention];
    return [
      toolbar(t),
      t.missing > 0 && h('p.notice.warn', `Only a part of this conversation is retained: it lacks at least ${plural(t.missing, 'message')}. `,
        'Those were trimmed, or went to a destination that is temporary or does not retain. ',
        'To keep messages longer, raise retain and retain_bytes in eilbote.yaml.'),
      retention,
      pager(t),
      t.rows.length > 0 ? timelineRows(t, query) : empty('No such message', 'Choose All to see the others.'),
      pager(t),
    ];
  }

  // After a click on a control, the control of that name gets the focus.
  async function load(clicked) {
    running?.abort();
    running = new AbortController();
    const stop = AbortSignal.any([signal, running.signal]);
    element.setAttribute('aria-busy', 'true');
    const content = await get('conversation', query, stop).then(show, (error) =>
      h('p.notice.bad', { role: 'alert' }, error.message, ' ', control('retry', 'Try again', {}, { class: 'plain' })));
    if (stop.aborted) return;
    element.removeAttribute('aria-busy');
    element.replaceChildren(h('div', content));
    if (clicked) (element.querySelector(`[name=${clicked}]:enabled`) ?? element.querySelector('nav :enabled'))?.focus();
    else if (!embedded) element.querySelector('[aria-current]')?.scrollIntoView({ block: 'center' });
  }

  load();
  return element;
}
