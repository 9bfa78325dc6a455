// Keeps an answer of the server fresh while its view is open, and shows it page by page.

import { get } from '../api.js';
import { h } from '../dom.js';
import { clock, count, duration, moment } from '../format.js';
import { live } from '../live.js';
import { link } from '../model.js';

const shortestRest = 2000;

// A route is asked again after this many times as long as its answer took, which bounds what it costs.
const restFactor = 100;

// Rows hold still for this long after the pointer has moved over the view, so that none slips under a click.
const aimingTime = 1500;

let aimedAt = -Infinity;
addEventListener('pointermove', (event) => {
  if (event.target.closest?.('.rows tbody')) aimedAt = performance.now();
});

// reading asks a route now and then, and calls changed with each answer or failure. Its value is the
// last answer, which outlasts a failure. Its reload asks at once.
export function reading(route, query, signal, changed) {
  const self = { value: null, error: null, at: null, reload };
  let timer, latest;

  async function reload() {
    clearTimeout(timer);
    const started = performance.now();
    const own = get(route, query, signal).then((value) => ({ value, error: null, at: Date.now() }), (error) => ({ error: error.message }));
    latest = own;
    const outcome = await own;
    if (latest !== own || signal.aborted) return;
    Object.assign(self, outcome);
    timer = setTimeout(renew, Math.max(shortestRest, (self.error ? 2 : restFactor) * (performance.now() - started)));
    changed();
  }

  function renew() {
    if (document.hidden || performance.now() - aimedAt < aimingTime) timer = setTimeout(renew, aimingTime);
    else reload();
  }

  signal.addEventListener('abort', () => clearTimeout(timer));
  reload();
  return self;
}

// progress says why a reading has no value, or only an old one.
export function progress({ value, error }) {
  if (error) return h('p.notice.bad', { role: 'alert' }, error);
  return value === null && h('p.muted', 'Reading…');
}

// asOf says how old a reading is, and offers to renew it.
export const asOf = (source) => h('span.muted.as-of', `As of ${clock(source.at)} `, h('button.plain', { name: 'refresh', onclick: source.reload }, 'Refresh'));

// pager ends a page of rows with the links to its neighbours.
export function pager(view, query, { rows, skip, size, more }, source) {
  const to = (first, name) => h('a', { href: link(view, { ...query, skip: first }), rel: name.toLowerCase().slice(0, 4) }, name);
  return h('footer.pager',
    rows.length > 0 && (more || skip > 0) && h('span.muted', `${count(skip + 1)} to ${count(skip + rows.length)}`),
    skip > 0 && to(Math.max(0, skip - size), 'Previous'), more && to(skip + size, 'Next'), asOf(source));
}

// narrowed returns a query with other filters, from its first page. An empty value removes one.
export function narrowed(query, filters) {
  return Object.fromEntries(Object.entries({ ...query, ...filters, skip: '' }).filter(([, value]) => value));
}

// chip links to a view with other filters, and shows whether they are in force.
export function chip(view, query, filters, ...content) {
  const current = Object.entries(filters).every(([name, value]) => (query[name] ?? '') === value);
  return h('a.chip', { key: filters, href: link(view, narrowed(query, filters)), 'aria-current': current && 'true' }, content);
}

// nameFilter is a form that sets the parameter q. Keep it out of what is patched.
export function nameFilter(view, query, placeholder) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = link(view, narrowed(query, { q: new FormData(event.target).get('q') }));
  };
  return h('form.name-filter', { onsubmit },
    h('input', { name: 'q', type: 'search', value: query.q, placeholder, 'aria-label': placeholder, autocomplete: 'off', spellcheck: 'false' }),
    h('button', { name: 'filter' }, 'Filter'));
}

function relative(time, ahead) {
  const text = ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
  return h('time', { datetime: time, title: moment(time) }, Math.abs(ahead) < 1000 ? 'now' : text);
}

// since writes a past time of the server, and nothing for none.
export const since = (time) => time && relative(time, Math.min(0, Date.parse(time) - live.state.now));

// due writes a time to come. If that has passed only since it was read, it must not look overdue.
export const due = (time, isOverdue) => relative(time, Math.max(isOverdue ? -Infinity : 0, Date.parse(time) - live.state.now));
