// Timers and schedules: the first few of every destination, or page by page those of one.

import { h, patch } from '../dom.js';
import { count, moment, plural } from '../format.js';
import { addressIn, keyOf, label, link } from '../model.js';
import { chip, nameFilter, viewPager } from '../parts/paging.js';
import { asOf, progress, reading } from '../parts/reading.js';
import { cancelButton, runButton, timerPauseButton } from '../parts/timer-actions.js';
import { badge, due, empty, table, when } from '../parts/widgets.js';

const filters = { '': 'All', schedules: 'Schedules', paused: 'Paused', late: 'Late schedules' };

const linkTo = ({ broker, name }) => link('timers', { broker, name });

function conditions(timer) {
  return [
    timer.paused && { text: 'paused', tone: 'warn' },
    timer.late && { text: 'late', tone: 'bad' },
    timer.unfinished && { text: 'tick unfinished', tone: 'info' },
    timer.declared && (timer.orphaned ? { text: 'its listener is not running', tone: 'warn' } : { text: 'declared', tone: 'quiet' }),
  ].map(badge);
}

function timerTable(d, done) {
  return table(['Name', 'Schedule', 'Next', 'Last tick', ''], d.timers.rows.map((timer) => ({
    key: timer.name,
    cells: [
      h('div.named', h('code', timer.name), conditions(timer)),
      timer.cron ? [h('code', timer.cron), h('small.muted.block', timer.zone || 'UTC')] : h('span.muted', 'once'),
      [due(timer.due, timer.late || timer.paused), h('small.muted.block', moment(timer.due))],
      timer.cron && (when(timer.last) || h('span.muted', 'none yet')),
      h('div.actions', runButton(d, timer, done), timerPauseButton(d, timer, done),
        (!timer.declared || timer.orphaned) && cancelButton(d, timer, done)),
    ],
  })));
}

function everywhere(signal) {
  const element = h('div.stack');
  const source = reading('timed', {}, signal, update);

  function update() {
    const all = source.value ?? [];
    const others = all.filter((d) => !d.timers);
    patch(element,
      h('div.title', h('h1', 'Timers and schedules'), source.at && asOf(source)),
      progress(source),
      all.filter((d) => d.timers).map((d) => h('section.card.timers', { key: keyOf(d) },
        h('header', h('h2', h('a', { href: linkTo(d) }, label(d))),
          d.timers.more ? h('a', { href: linkTo(d) }, `Show all ${count(d.count)}`) : h('span.muted', plural(d.count, 'timer'))),
        timerTable(d, source.reload))),
      others.length > 0 && h('section.card', { key: 'others' }, h('header', h('h2', `In ${plural(others.length, 'more destination')}`)),
        h('nav.chips.inset', others.map((d) => h('a.chip', { key: keyOf(d), href: linkTo(d) }, label(d), h('b', count(d.count)))))),
      source.value?.length === 0 && h('section.card',
        empty('No timers or schedules', 'A send with WithTimer sets one, and so does a listener with a Schedule.')));
  }

  return { element, update };
}

function nothing(query) {
  if (query.q) return empty('No timer matches', 'A part of a name finds schedules and paused timers. Any other timer needs its whole name.');
  return query.show || query.skip ? empty('None here', 'Choose All to see the others.') : empty('No timers', 'All have fired or were cancelled.');
}

function inOne(query, signal) {
  const [top, list] = [h('div.stack'), h('div')];
  const source = reading('timers', query, signal, update);

  function update() {
    const d = source.value;
    patch(top,
      h('div.title', h('h1', h('a', { href: link('timers') }, 'Timers'), ' of ', label(addressIn(query))),
        d && [h('span.muted', plural(d.count, 'timer')), asOf(source)]),
      progress(source));
    patch(list, d && [d.timers.rows.length > 0 ? timerTable(d, source.reload) : nothing(query), viewPager('timers', query, d.timers)]);
  }

  const header = h('header',
    h('nav.chips', Object.entries(filters).map(([show, name]) => chip('timers', query, { show }, name))),
    nameFilter('timers', query, 'Name of a timer'));
  return { element: h('div.stack', top, h('section.card.timers', header, list)), update };
}

export const timers = (query, signal) => (query.name ? inOne(query, signal) : everywhere(signal));
