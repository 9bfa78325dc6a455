// The groups of one mailbox, and what each waits for.

import { h, patch } from '../dom.js';
import { count, limit, plural } from '../format.js';
import { live } from '../live.js';
import { addressIn, held, keyOf, label, link, mailboxLink } from '../model.js';
import { groupLimitButton, groupPauseButton, releaseButton } from '../parts/group-actions.js';
import { chip, nameFilter, viewPager } from '../parts/paging.js';
import { asOf, progress, reading } from '../parts/reading.js';
import { badge, due, empty, messageLink, table, when } from '../parts/widgets.js';

const tones = { held: 'bad', failing: 'bad', paused: 'warn', throttled: 'info', 'in-flight': 'good', ready: 'quiet', delayed: 'quiet', empty: 'quiet' };

function waitsFor(group, m) {
  const until = group.until && [', due ', due(group.until)];
  switch (group.state) {
    case 'held': return ['a replay of the dead message ', messageLink(group.heldBy)];
    case 'paused': return 'an operator to resume it';
    case 'in-flight': return ['the handler of ', messageLink(group.head)];
    case 'failing': return ['attempt ', group.attempts + 1, ' of ', messageLink(group.head), until];
    case 'throttled': return ['its rate', until];
    case 'delayed': return ['a delay', until];
    case 'empty': return 'a message';
    case 'ready':
      if (m?.paused) return `${label(m)} to be resumed`;
      return m?.consumers.length === 0 ? 'a consumer: none is running' : 'a free worker';
    default: return 'not known: its first message is not among those read';
  }
}

function rateInForce(group, declared) {
  const rate = group.own ?? declared;
  return [rate.rate > 0 ? limit(rate) : h('span.muted', 'no limit'), group.own && h('small.muted.block', 'set by an operator')];
}

function groupTable(at, m, report, rows, done) {
  return table(['Group', 'Waits for', 'Messages', 'Oldest', 'Rate', ''], rows.map((group) => ({
    key: group.key,
    cells: [
      h('div.named', h('code', group.key.group), badge(group.state && { text: group.state, tone: tones[group.state] }),
        badge(group.heldBy && group.paused && { text: 'paused', tone: tones.paused })),
      h('span', waitsFor(group, m)),
      `${count(group.messages)}${report.partial ? '+' : ''}`,
      when(group.oldest),
      rateInForce(group, report.declared),
      h('div.actions', group.heldBy && releaseButton(at, group, done), groupPauseButton(at, group, done),
        groupLimitButton(at, group, report.declared, done)),
    ],
  })));
}

// rowsOf offers a group of the name that was typed if none has it, so that one can be steered before its first message.
function rowsOf(report, query) {
  const { rows } = report.groups;
  if (rows.length > 0 || !query.q || query.state || report.groups.skip > 0) return rows;
  return [{ key: { group: query.q }, state: report.partial ? '' : 'empty', messages: 0, paused: false }];
}

function partialNotice(report, m, query) {
  return h('p.notice.warn',
    `This covers ${count(report.read)}${m ? ` of ${count(held(m))}` : ''} messages, and every group that is held, paused or limited. `,
    query.all ? ['The command ', h('code', 'eilbote group list'), ' reads on to the end.']
      : h('a', { href: link('groups', { ...query, all: 1 }) }, 'Read all messages'));
}

export function groups(query, signal) {
  const at = addressIn(query);
  const [top, chips, list] = [h('div.stack'), h('nav.chips'), h('div')];
  const source = reading('groups', query, signal, update);

  function update() {
    const report = source.value;
    const m = live.state.mailboxByKey.get(keyOf(at));
    patch(top,
      h('div.title', h('h1', 'Groups of ', h('a', { href: mailboxLink(at) }, label(at))),
        report && [h('span.muted', plural(report.count, 'group')), asOf(source)]),
      progress(source), report?.partial && partialNotice(report, m, query));
    if (!report) return;
    const rows = rowsOf(report, query);
    patch(chips, chip('groups', query, { state: '' }, 'All'),
      Object.keys(tones).filter((state) => report.states[state] || state === query.state)
        .map((state) => chip('groups', query, { state }, state, h('b', { class: tones[state] }, count(report.states[state] ?? 0)))));
    patch(list,
      rows.length > 0 ? groupTable(at, m, report, rows, source.reload)
        : empty(report.count > 0 ? 'No group matches' : 'No groups', report.count > 0 ? 'Choose All to see the others.'
          : 'A group appears while it has messages, or is held, paused or limited. To steer another, type its name.'),
      viewPager('groups', query, report.groups));
  }

  return { element: h('div.stack', top, h('section.card.groups', h('header', chips, nameFilter('groups', query, 'Name of a group')), list)), update };
}
