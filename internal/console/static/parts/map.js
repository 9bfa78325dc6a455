// The map: senders on the left, destinations in the middle, listeners on the right.

import { h, patch, svg } from '../dom.js';
import { count, plural, rate } from '../format.js';
import { latest } from '../history.js';
import { condition, held, keyOf, label, link, pageOf } from '../model.js';
import { destinationKey, edgesOn, processCount } from '../topology.js';
import { badge, control, empty } from './widgets.js';

// The map starts with so many rows, and grows by more on request.
const firstRows = 20;
const moreRows = 100;

const appsOn = (side, target) => edgesOn(side, target).map((edge) => edge.app + (edge.gone ? ' (gone)' : '')).sort().join(', ');

function mailboxRow(m) {
  const listeners = appsOn('listens', keyOf(m));
  return h('a.mailbox', { key: keyOf(m), href: pageOf(m), 'data-listens': keyOf(m) },
    h('span.what',
      m.subscription ? h('span.name', { title: m.selector || false }, m.subscription) : title(m.destination),
      badge(condition(m)),
      listeners && h('small.muted.narrow', `to ${listeners}`)),
    h('span.figure', { class: held(m) === 0 && 'muted' }, count(held(m))),
    h('span.figure.muted', rate(latest([m], 'outRate'))));
}

function title(d) {
  const senders = appsOn('sends', destinationKey(d));
  return [
    h('span.kind', { class: d.topic && 'topic' }, d.topic ? 'topic' : 'queue'),
    h('strong.name', label(d)),
    senders && h('small.muted.narrow', `from ${senders}`),
  ];
}

function destinationCard([d, rows]) {
  return h('div.destination', { key: destinationKey(d), 'data-sends': destinationKey(d) },
    d.topic && h('div.what.heading', title(d), d.mailboxes.length === 0 && h('small.muted', 'no subscriptions'),
      rows.length < d.mailboxes.length && h('small.muted', `${count(rows.length)} of ${count(d.mailboxes.length)}`)),
    rows.map((row) => row.m && mailboxRow(row.m)));
}

// Topics come first and dead queues last. Nothing that changes decides the order, so rows stay put.
const byName = new Intl.Collator('en', { numeric: true }).compare;
const inOrder = (destinations) => destinations.toSorted((a, b) => a.holdsDead - b.holdsDead || b.topic - a.topic || byName(a.name, b.name));

// rowsOf returns a row for each mailbox that matches the filter, and for each such topic without one.
function rowsOf(state, wanted) {
  const matches = (named) => label(named).toLowerCase().includes(wanted);
  return inOrder(state.destinations).flatMap((d) => {
    if (d.mailboxes.length > 0) return d.mailboxes.filter(matches).map((m) => ({ d, m }));
    return (wanted ? matches(d) : d.name !== 'DMQ.Notices') ? [{ d }] : [];
  });
}

// urgency ranks what is stuck, dead or paused first, and then a backlog that has lasted.
function urgency({ m }) {
  const tone = m && condition(m)?.tone;
  if (tone === 'bad' || tone === 'warn') return tone === 'bad' ? 3 : 2;
  return m?.oldest > 10_000 ? 1 : 0;
}

// mostUrgent chooses some rows, and keeps their order.
function mostUrgent(rows, most) {
  const chosen = new Set(rows.toSorted((a, b) => urgency(b) - urgency(a)).slice(0, most));
  return rows.filter((row) => chosen.has(row));
}

export function map() {
  const lines = svg('svg.lines', { 'aria-hidden': 'true' });
  const columns = { sends: h('div.apps'), listens: h('div.apps') };
  const middle = h('div.destinations');
  const board = h('div.board', lines, columns.sends, middle, columns.listens);
  const filter = h('input', { name: 'filter', type: 'search', placeholder: 'Filter', 'aria-label': 'Filter destinations', oninput: () => draw() });
  const rest = h('footer.optional');
  const element = h('section.card.map',
    h('header', h('h2', 'Map'), filter),
    h('div.board.captions', h('span', 'Senders'), h('div.mailbox', h('span', 'Destinations'), h('span.figure', 'Depth'), h('span.figure', 'Out')), h('span', 'Listeners')),
    board, rest);
  let state;
  let most = firstRows;

  function showMore() {
    most += moreRows;
    draw();
  }

  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    const rows = rowsOf(state, wanted);
    const shown = mostUrgent(rows, most);
    patch(middle, shown.length > 0 ? [...Map.groupBy(shown, (row) => row.d)].map(destinationCard)
      : empty('No destinations', wanted ? 'None matches the filter.' : 'Queues and topics appear here when a service first uses them.'));
    patch(rest, shown.length < rows.length && [
      h('span.muted', `${count(shown.length)} of ${count(rows.length)}, chosen by what needs attention. Filter to find another.`),
      control('show-more', 'Show more', showMore),
    ]);
    patch(lines, ['sends', 'listens'].map(drawSide));
  }

  // drawSide places each app level with what it is joined to, and returns the lines.
  function drawSide(side) {
    const origin = board.getBoundingClientRect();
    const ends = [...middle.querySelectorAll(`[data-${side}]`)].flatMap((node) => {
      const box = (node.querySelector('.heading') ?? node).getBoundingClientRect();
      return edgesOn(side, node.dataset[side]).map((edge) => ({ ...edge, box, y: box.top + box.height / 2 - origin.top }));
    });
    const apps = [...new Set(ends.map((end) => end.app))].map((name) => {
      const own = ends.filter((end) => end.app === name);
      return { name, own, y: own.reduce((total, end) => total + end.y, 0) / own.length };
    }).sort((a, b) => a.y - b.y);
    const column = columns[side];
    patch(column, apps.map(({ name }) => {
      const processes = processCount(state, name);
      return h('a.app', { href: link('consumers'), class: processes === 0 && 'gone', title: name },
        h('strong.name', name), h('small', processes > 0 ? plural(processes, 'process', 'processes') : 'not running'));
    }));
    let floor = 0;
    return apps.map((app, i) => {
      const node = column.children[i];
      const top = Math.max(floor, app.y - node.offsetHeight / 2);
      node.style.marginTop = `${top - floor}px`;
      floor = top + node.offsetHeight + 8;
      const box = node.getBoundingClientRect();
      const y = top + box.height / 2;
      return app.own.map((end) => (side === 'sends'
        ? line(end, box.right - origin.left, y, end.box.left - origin.left, end.y)
        : line(end, end.box.right - origin.left, end.y, box.left - origin.left, y)));
    });
  }

  function line(edge, x1, y1, x2, y2) {
    const sends = edge.side === 'sends';
    const mailboxes = sends ? state.mailboxes.filter((m) => destinationKey(m) === edge.target) : [state.mailboxByKey.get(edge.target)];
    const flowing = latest(mailboxes, sends ? 'inRate' : 'outRate') > 0 && (sends || !mailboxes[0].paused);
    const half = (x1 + x2) / 2;
    return svg('g', { class: edge.gone ? 'gone' : flowing && 'flowing' },
      svg('path', { d: `M${x1} ${y1}C${half} ${y1} ${half} ${y2} ${x2 - 8} ${y2}` }),
      svg('path.head', { d: `M${x2 - 1} ${y2}l-8 -4v8z` }));
  }

  return {
    element,
    update(next) {
      state = next;
      draw();
    },
  };
}
