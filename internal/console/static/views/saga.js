// One instance of a saga: #/saga?saga=shop.Order&key=A-17, with the name that admin.Sagas gives.

import { post } from '../api.js';
import { h, patch } from '../dom.js';
import { count, moment, plural } from '../format.js';
import { link } from '../model.js';
import { button } from '../parts/button.js';
import { ask } from '../parts/dialog.js';
import { instanceBadges } from '../parts/instance.js';
import { asOf, progress, reading } from '../parts/reading.js';
import { badge, due, empty, facts, messageLink, table, when } from '../parts/widgets.js';

const resultTones = { ran: 'good', died: 'bad', overdue: 'bad', parked: 'warn' };

function endButton(name, instance, done) {
  const run = async ({ outcome = instance.outcome }) => {
    await post('saga/end', { name }, { key: instance.key, outcome }).finally(done);
    return `Gave up on “${instance.key}”.`;
  };
  return button('Give up', [name, instance.key], () => ask(`Give up on “${instance.key}”?`, [
    h('p', 'No step runs, and nothing is undone or sent. Its timers are cancelled, and it stops waiting for its asks and dead messages.'),
    instance.dead && h('p.muted', 'Its dead messages stay in their dead queue.'),
    !instance.outcome && h('label', 'Outcome', h('input', { name: 'outcome', value: 'aborted', required: true, maxlength: 100 })),
  ], [{ name: 'Give up', tone: 'danger', run }]));
}

function waitsCard(instance) {
  const { dead = [], asks = [], parked = [], timers = [] } = instance;
  const row = (what, subject, stuck, time, error) =>
    [h('div.named', what, badge(stuck && { text: 'stuck', tone: 'bad' })), [subject, error && h('code.block.failure', error)], time];
  const rows = [
    ...dead.map((m) => row('A replay of a dead message', messageLink(m.id), true, when(m.since), m.error)),
    ...asks.map((m) => row(`The answer to “${m.step}”`, messageLink(m.id), m.stuck, when(m.since), m.error)),
    ...timers.map((timer) => row(`The timer “${timer.name}”`,
      timer.stuck && 'It has not come. It may be paused, cancelled or lost, or wait behind a backlog.', timer.stuck, ['due ', due(timer.due, true)])),
    ...parked.map((m) => row(instance.started ? 'The turn of a parked message' : 'Its start, with a parked message', messageLink(m.id), m.stuck, when(m.since))),
  ];
  const pending = Object.values(instance.pending ?? {}).reduce((a, b) => a + b, 0);
  return rows.length > 0 && h('section.card.waits', { key: 'waits' },
    h('header', h('h2', 'Waits for'), pending > asks.length && h('span.muted', `the first ${count(asks.length)} of ${plural(pending, 'ask')}`)),
    table(['What', 'Message', 'When'], rows));
}

function stateCard(instance) {
  const time = (at) => at && [moment(at), ' (', when(at), ')'];
  return h('section.card.saga-state', { key: 'state' }, h('header', h('h2', 'State')),
    facts([['Started', time(instance.started)], ['Last step', time(instance.changed)], ['Version', instance.state && instance.version]]),
    instance.state ? h('pre', { tabindex: 0 }, instance.state) : empty('No state', 'Its first step has not run.'));
}

function historyCard({ history = [], events }) {
  return h('section.card.saga-history', { key: 'history' },
    h('header', h('h2', 'History'), events > history.length && h('span.muted', `the last ${count(history.length)} of ${plural(events, 'event')}`)),
    table(['Step', 'Time', 'Message'], history.map((event) => [
      h('div.named', event.step, badge({ text: event.result, tone: resultTones[event.result] ?? 'quiet' })),
      moment(event.time),
      event.messageId && h('a', { href: link('conversation', { id: event.messageId }) }, h('code', event.messageId)),
    ])));
}

export function saga({ saga: name = '', key = '' }, signal) {
  const element = h('div.stack');
  const source = reading('saga/instance', { saga: name, key }, signal, update);

  function update() {
    const instance = source.value;
    const first = instance?.history?.find((event) => event.messageId);
    patch(element,
      h('div.title', h('h1', h('a', { href: link('sagas', { saga: name }) }, name), ' › ', key), instance && [
        instanceBadges(instance),
        h('div.actions', asOf(source),
          first && h('a.button', { href: link('conversation', { id: first.messageId }) }, 'Conversation'),
          (!instance.outcome || instance.stuck) && endButton(name, instance, source.reload)),
      ]),
      progress(source),
      instance && [waitsCard(instance), stateCard(instance), historyCard(instance)]);
  }

  return { element, update };
}
