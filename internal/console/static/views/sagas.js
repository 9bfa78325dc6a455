// The instances of a saga, by outcome and age, the stuck ones first.

import { h, patch } from '../dom.js';
import { count } from '../format.js';
import { link } from '../model.js';
import { instanceBadges, instanceLink } from '../parts/instance.js';
import { chip, narrowed, viewPager } from '../parts/paging.js';
import { asOf, progress, reading } from '../parts/reading.js';
import { empty, table, when } from '../parts/widgets.js';

// The values are minutes.
const ages = { '': 'Any age', 1: 'Older than a minute', 60: 'Older than an hour', 1440: 'Older than a day', 10080: 'Older than a week' };

function outcomeChips(query, tally) {
  const choice = (filters, name, n, tone) =>
    chip('sagas', query, { show: '', outcome: '', ...filters }, name, tally && h('b', { class: n > 0 && tone }, count(n)));
  return [
    choice({}, 'All', tally?.running + tally?.ended),
    choice({ show: 'stuck' }, 'Stuck', tally?.stuck, 'bad'),
    choice({ show: 'running' }, 'Running', tally?.running),
    Object.entries(tally?.outcomes ?? {}).sort((a, b) => b[1] - a[1]).map(([outcome, n]) => choice({ outcome }, outcome, n)),
  ];
}

function instanceTable(saga, rows) {
  return table(['Key', 'State', 'Started', 'Last step'], rows.map((instance) => ({
    key: instance.key,
    cells: [
      h('a', { href: instanceLink(saga, instance.key) }, h('code', instance.key)),
      h('div.named', instanceBadges(instance)), when(instance.started), when(instance.changed),
    ],
  })));
}

// instances shows one saga until the signal aborts.
function instances(query, signal) {
  const [problem, chips, list] = [h('div.stack'), h('nav.chips'), h('div')];
  const page = reading('saga/instances', query, signal, update);
  const tally = reading('saga/outcomes', { saga: query.saga }, signal, update);

  function update() {
    const isFiltered = query.show || query.outcome || query.older || query.skip;
    patch(problem, progress(page) || (tally.error && progress(tally)));
    patch(chips, outcomeChips(query, tally.value));
    patch(list, page.value && [
      page.value.rows.length > 0 ? instanceTable(query.saga, page.value.rows)
        : empty(isFiltered ? 'No instance matches' : 'No instances', 'An instance is kept from its start until its saga’s Retain has passed after its end.'),
      viewPager('sagas', query, page.value),
      h('footer.toolbar', asOf(page)),
    ]);
  }

  const onchange = (event) => location.assign(link('sagas', narrowed(query, { older: event.target.value })));
  const age = h('select', { name: 'older', 'aria-label': 'Age', onchange },
    Object.entries(ages).sort(([a], [b]) => a - b).map(([value, name]) => h('option', { value, selected: value === (query.older ?? '') }, name)));
  return { element: h('div.stack', problem, h('section.card.instances', h('header', chips, age), list)), update };
}

function absence(name) {
  return h('section.card', name
    ? empty(`No process of ${name} is running`, 'Its instances are in its app’s database, and only that app reads them. Start it, and they appear here.')
    : empty('No running process has a saga', 'Instances are in their app’s database, so they appear here only while that app runs.'));
}

export function sagas(query, signal) {
  const [top, body] = [h('div.stack'), h('div.stack')];
  const source = reading('sagas', {}, signal, update);
  let name = query.saga;
  let shown = null;

  function show(runs) {
    if (runs === Boolean(shown)) return;
    shown?.leaving.abort();
    const leaving = new AbortController();
    shown = runs ? { leaving, ...instances({ ...query, saga: name }, AbortSignal.any([signal, leaving.signal])) } : null;
    body.replaceChildren(...(shown ? [shown.element] : []));
  }

  function update() {
    const all = source.value ?? [];
    name ??= (all.find((saga) => saga.runs) ?? all[0])?.name;
    show(all.some((saga) => saga.name === name && saga.runs));
    shown?.update();
    patch(top,
      h('div.title', h('h1', 'Sagas'), h('nav.chips', all.map((saga) =>
        h('a.chip', { key: saga.name, href: link('sagas', { saga: saga.name }), 'aria-current': saga.name === name && 'page' },
          saga.name, !saga.runs && h('b.warn', 'not running'))))),
      progress(source), source.value && !shown && absence(name));
  }

  return { element: h('div.stack', top, body), update };
}
