// The controls that lead through a long list: its filters, its pages, and the steps of a search.

import { h } from '../dom.js';
import { count } from '../format.js';
import { link } from '../model.js';
import { control } from './widgets.js';

// stopOrGoOn stops a task that runs. Otherwise it offers goOn, if that is given.
export function stopOrGoOn(task, goOn) {
  return task.isRunning ? control('stop', 'Stop', () => task.stop()) : goOn && control('go-on', 'Go on', goOn);
}

// pager shows where a page is in its list, and calls turn with the number of rows to skip. The total is optional.
export function pager({ rows, skip, size, more, total }, turn) {
  const to = (title, first, isThere) => control(title.toLowerCase(), title, () => turn(first), { disabled: !isThere });
  return (more || skip > 0) && h('nav.toolbar.pager', { 'aria-label': 'Pages' },
    h('p.muted', rows.length > 0 && `${count(skip + 1)} to ${count(skip + rows.length)}${total ? ` of ${count(total)}` : ''}`),
    h('div.actions', to('First', 0, skip > 0), to('Previous', Math.max(0, skip - size), skip > 0), to('Next', skip + size, more),
      total && to('Last', Math.floor((total - 1) / size) * size, more)));
}

// viewPager is the pager of a view that has the page in its URL.
export const viewPager = (view, query, page) => pager(page, (skip) => location.assign(link(view, { ...query, skip })));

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
