// Small pieces that several views share.

import { h } from '../dom.js';
import { duration, moment } from '../format.js';
import { live } from '../live.js';
import { link } from '../model.js';

export const badge = (condition) => condition && h('span.badge', { class: condition.tone }, condition.text);

export function tile(title, value, note, { tone, href } = {}) {
  return h(href ? 'a.card.tile' : 'div.card.tile', { class: tone, href }, h('span.muted', title), h('strong', value), h('small.muted', note));
}

export const empty = (title, hint) => h('div.empty', h('strong', title), h('p.muted', hint));

// control is a button that changes only what the page shows. For a change to the broker, see button.js.
export const control = (name, title, onclick, attributes) => h('button', { type: 'button', key: name, name, onclick, ...attributes }, title);

export const messageLink = (id) => h('a', { href: link('find', { q: id }) }, h('code', id));

function relative(time, ahead) {
  const text = ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
  return h('time', { title: moment(time) }, Math.abs(ahead) < 1000 ? 'now' : text);
}

// when writes a past time of the server, given in milliseconds or as text, and nothing for none.
export const when = (time) => Boolean(time) && relative(time, Math.min(0, new Date(time) - live.state.now));

// due writes a time to come. If that has passed only since it was read, it must not look overdue.
export const due = (time, isOverdue) => relative(time, Math.max(isOverdue ? -Infinity : 0, new Date(time) - live.state.now));

// facts lists pairs of a name and a value, and leaves out those without a value.
export function facts(pairs) {
  return h('dl.facts', pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h('dt', name), h('dd', value)]));
}

// A row is a list of cells, or { key, cells }. Give a key to each row that has a control,
// so that the focus stays with it when rows come and go.
export function table(titles, rows) {
  return h('table',
    h('thead', h('tr', titles.map((title) => h('th', title)))),
    h('tbody', rows.map((row) => h('tr', { key: row.key }, (row.cells ?? row).map((cell, i) => h('td', { 'data-title': titles[i] }, cell))))));
}

// toast tells how an action ended. A failure stays until it is dismissed.
export function toast(text, tone = 'good') {
  const element = h('p.notice.toast', { class: tone }, h('span', text),
    h('button.plain', { 'aria-label': 'Dismiss', onclick: () => element.remove() }, '×'));
  document.getElementById('toasts').append(element);
  if (tone !== 'bad') setTimeout(() => element.remove(), 6000);
}
