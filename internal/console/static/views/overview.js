// The whole system at a glance.

import { h, patch } from '../dom.js';
import { count, duration, plural, rate } from '../format.js';
import { latest } from '../history.js';
import { live } from '../live.js';
import { held, link, sum } from '../model.js';
import { charts } from '../parts/chart.js';
import { findingList } from '../parts/findings.js';
import { map } from '../parts/map.js';
import { control, tile } from '../parts/widgets.js';

const firstFindings = 3;

export function overview() {
  const tiles = h('div.tiles');
  const attention = h('div.optional');
  const [graphs, board] = [charts(), map()];
  let showAll = false;

  function toggle() {
    showAll = !showAll;
    update(live.state);
  }

  function update(state) {
    const working = state.mailboxes.filter((m) => !m.destination.holdsDead);
    const deaths = sum(state.mailboxes, held) - sum(working, held);
    const oldest = Math.max(0, ...working.map((m) => m.oldest));
    patch(tiles,
      tile('Throughput', rate(latest(working, 'outRate')), `${rate(latest(working, 'inRate'))} coming in`),
      tile('Ready', count(latest(working, 'ready')), oldest > 0 ? `the oldest for ${duration(oldest)}` : 'no backlog'),
      tile('In flight', count(latest(working, 'inFlight')), `with ${plural(sum(working, (m) => m.consumers.length), 'consumer')}`, { href: link('consumers') }),
      tile('Dead', count(deaths), deaths > 0 ? 'see why, and replay' : 'nothing has failed for good', { href: link('dead'), tone: deaths > 0 && 'bad' }));

    const { findings } = live;
    patch(attention, findings.length > 0 && h('section.card',
      h('header', h('h2', 'Needs attention'),
        findings.length > firstFindings && control('all-findings', showAll ? 'Show fewer' : `Show all ${findings.length}`, toggle, { class: 'plain' })),
      findingList(showAll ? findings : findings.slice(0, firstFindings))));
    board.update(state);
    graphs.update(working, state.now);
  }

  return { element: h('div.stack', tiles, attention, graphs.element, board.element), update };
}
