// One queue or subscription: its figures, consumers, settings and messages.

import { h, patch } from '../dom.js';
import { bytes, count, duration, limit, rate } from '../format.js';
import { latest } from '../history.js';
import { address, addressIn, appName, condition, held, keyOf, label, link, listenersOf } from '../model.js';
import { limitsButton, pauseButton } from '../parts/actions.js';
import { charts } from '../parts/chart.js';
import { findingList, findingsOf } from '../parts/findings.js';
import { listenerName, listenerState, processName } from '../parts/listener.js';
import { results } from '../parts/results.js';
import { selectorForm } from '../parts/selector.js';
import { badge, empty, facts, table, tile, when } from '../parts/widgets.js';

function heading(m) {
  const findings = findingsOf(m);
  return [
    h('div.title', h('span.kind', { class: m.destination.topic && 'topic' }, m.destination.topic ? 'subscription' : 'queue'),
      h('h1', label(m)), badge(condition(m)), h('div.actions',
        h('a.related', { href: link('groups', address(m)) }, 'Groups'),
        h('a.related', { href: link('timers', { broker: m.broker, name: m.name }) }, 'Timers'),
        pauseButton(m), limitsButton(m))),
    h('div.tiles',
      tile('Throughput', rate(latest([m], 'outRate')), `${rate(latest([m], 'inRate'))} coming in`),
      tile('Ready', count(m.ready), m.oldest > 0 ? `the oldest for ${duration(m.oldest)}` : 'no backlog'),
      tile('In flight', count(m.inFlight), 'held by consumers'),
      tile('Waiting', count(m.scheduled + m.behind), `${count(m.scheduled)} scheduled, ${count(m.behind)} behind a group`)),
    findings.length > 0 && h('section.card', findingList(findings)),
  ];
}

function noConsumer({ lastListener: last }) {
  return empty('No consumer', [
    last && ['The last was ', listenerName(last), last.app && [' of ', h('strong', last.app)], ', seen ', when(last.at), '. '],
    'Messages stay here until one connects.',
  ]);
}

function consumersCard(state, m) {
  const rows = listenersOf(state, m).map((l) => [
    [listenerName(l), h('small.muted.block', appName(l.process)), !m.subscription && l.selector && h('code.muted.block', l.selector)],
    processName(l.process), l.concurrency ?? '', listenerState(l, m),
  ]);
  return h('section.card.consumers', h('header', h('h2', 'Consumers')),
    rows.length > 0 ? table(['Listener', 'Process', 'Workers', 'State'], rows) : noConsumer(m));
}

function settingsCard(m) {
  const d = m.destination;
  const bounds = [d.maxMessages > 0 && `${count(d.maxMessages)} messages`, d.maxBytes > 0 && bytes(d.maxBytes)].filter(Boolean);
  const tally = (dropped) => Object.entries(dropped ?? {}).map(([reason, n]) => `${count(n)} ${reason}`).join(', ');
  return h('section.card.settings', h('header', h('h2', 'Settings'), m.overridden && h('span.badge.info', 'limits set by an operator')), facts([
    ['Selector', m.selector && h('code', m.selector)],
    ['Concurrency', m.concurrency > 0 ? `${count(m.concurrency)} at once` : 'no limit'],
    ['Rate', m.rate > 0 ? limit(m) : 'no limit'],
    ['Capacity', bounds.length > 0 ? `${bounds.join(', ')}; when full: ${d.whenFull || 'reject'}` : 'no limit'],
    ['Holds', held(m) > 0 && bytes(m.bytes)],
    ['Partitions', d.partitions > 1 && d.partitions],
    ['Dead queue', d.deadQueue.replace('queue:', '') || 'DMQ'],
    ['So far', `${count(m.in)} in, ${count(m.out)} out`],
    ['Dropped', tally(m.dropped)],
    [d.topic ? 'Dropped by the topic' : 'Dropped on arrival', tally(d.dropped)],
  ]));
}

export function mailbox(query, signal) {
  const at = addressIn(query);
  const [top, cards] = [h('div.stack'), h('div.halves')];
  const [graphs, list] = [charts(), results(signal)];
  let selector = query.selector ?? '';
  let wasEmpty = false;
  const search = (values) => {
    ({ selector } = values);
    list.search({ ...at, selector });
  };
  const submit = (values) => {
    history.replaceState(null, '', link('mailbox', { ...at, selector: values.selector })); // so that the search can be shared
    return search(values);
  };
  const rest = h('div.stack', graphs.element, cards,
    h('section.card', h('header', h('h2', 'Messages'), selectorForm(selector, submit)), list.element));
  search({ selector });
  return {
    element: h('div.stack', top, rest),
    update(state) {
      const m = state.mailboxByKey.get(keyOf(at));
      rest.hidden = !m;
      patch(top, m ? heading(m) : h('section.card', empty(`There is no ${label(at)}`, 'It was deleted, or it ended with its last consumer.')));
      if (!m) return;
      // An empty list has nothing that an update could disturb.
      if (wasEmpty && held(m) > 0 && !list.element.querySelector('.message')) search({ selector });
      wasEmpty = held(m) === 0;
      patch(cards, consumersCard(state, m), settingsCard(m));
      graphs.update([m], state.now);
    },
  };
}
