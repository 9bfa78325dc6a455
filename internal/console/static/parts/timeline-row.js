// The messages of a timeline, each with its attempts. What a message has caused stands below it.

import { h, svg } from '../dom.js';
import { duration, moment, plural } from '../format.js';
import { link } from '../model.js';
import { bodyOf, bodyPreview, fieldsOf, propertiesPreview } from './message-details.js';
import { badge, control, messageLink } from './widgets.js';

const deepest = 6; // the last level that is indented further
const mostUnfolded = 12; // outcomes of one message

const tones = { handled: 'good', failed: 'warn', dead: 'bad', replayed: 'info', duplicate: 'quiet', unrouted: 'quiet' };

// offset is exact for the first minutes, in which retries follow each other closely.
const offset = (ms) => `+${ms < 600_000 ? `${(ms / 1000).toFixed(3)} s` : duration(ms)}`;

const took = (ms) => (ms < 1 ? '<1 ms' : duration(ms));

// line is one line of the timeline: when, what, and a bar for the time that it took.
function line(t, depth, { at, took: length = 0, tone = 'quiet' }, ...content) {
  const share = (ms) => (100 * ms) / Math.max(1, t.end - t.start);
  const width = Math.min(100, Math.max(2, share(length)));
  const x = Math.max(0, Math.min(100 - width, share(at - length - t.start)));
  return h('div.story-line',
    h('time', at && { title: moment(at) }, at && offset(Math.max(0, at - t.start))),
    h('div.nest', Array.from({ length: Math.min(depth, deepest) }, () => h('span.rail')), content),
    at && svg('svg.span', { class: tone, 'aria-hidden': 'true' }, svg('rect', { x: `${x}%`, width: `${width}%`, height: 6, rx: 2 })));
}

function outcomeLine(t, depth, o) {
  const tone = tones[o.result] ?? 'bad';
  const who = o.listener ?? o.subscription;
  return line(t, depth, { at: o.time, took: o.took, tone }, h('span.rail'), h('div.outcome',
    badge({ text: o.result, tone }),
    o.app && h('strong', o.app),
    who && h('span', { title: Boolean(o.subscription) && `Subscription ${o.subscription}` }, who),
    h('span.muted', [o.attempt && (o.attempt > 1 || o.result !== 'handled') && `attempt ${o.attempt}`, o.took > 0 && took(o.took)].filter(Boolean).join(' · ')),
    o.error && h('pre.error', o.error)));
}

function outcomeLines(t, row) {
  const note = (...content) => line(t, row.depth, {}, h('span.rail'), h('div.outcome.muted', content));
  const lines = (outcomes) => outcomes.map((o) => outcomeLine(t, row.depth, o));
  const { outcomes = [] } = row;
  const folded = outcomes.length > mostUnfolded ? outcomes.slice(3, -3) : [];
  const fold = note(control('unfold', `Show ${plural(folded.length, 'more outcome')}`, () => fold.replaceWith(...lines(folded)), { class: 'plain' }));
  return [
    row.earlier && note(h('span', `${plural(row.earlier, 'earlier outcome')} left out. All are in `, h('code', `eilbote history ${row.id}`))),
    folded.length > 0 ? [lines(outcomes.slice(0, 3)), fold, lines(outcomes.slice(-3))] : lines(outcomes),
    row.waiting && note(outcomes.length > 0 ? 'To be delivered again.' : 'No outcome yet.', h('a', { href: link('find', { q: row.id }) }, 'Where does it wait?')),
  ];
}

const causeLink = (row, q) => h('a', { href: link('conversation', { id: row.cause, ...(q && { q }) }) }, h('code', row.cause));

function detailsOf(row, q) {
  const m = row.message;
  return h('div.details',
    fieldsOf(m, [
      ['ID', messageLink(m.id)],
      ['Caused by', row.cause && causeLink(row, q)],
      ['Timer', row.timer],
      ['Has the key in', row.where && `its ${row.where}`],
    ]),
    bodyOf(m, h('code', `eilbote history ${m.id} --full --json`)));
}

function origin({ senders, certain, timer, delay }) {
  const by = senders && senders.length <= 2 && `${certain || senders.length > 1 ? '' : 'probably '}from ${senders.join(' or ')}`;
  return [by, timer && `timer ${timer}`, delay >= 100 && `after ${duration(delay)}`].filter(Boolean).join(' · ');
}

function messageLine(t, row, q, namesCause) {
  const { message: m, location } = row;
  const sent = h('details.sent', { ontoggle: () => sent.children.length === 1 && sent.append(detailsOf(row, q)) },
    h('summary',
      h('span.kind', { class: location.topic && 'topic' }, location.topic ? 'topic' : 'queue'),
      h('strong', location.name),
      m.type && h('span', m.type),
      h('span.muted', origin(row)),
      row.where && 2 * t.counts.matches <= t.counts.all && badge({ text: 'has the key', tone: 'info' }),
      namesCause && h('span.muted', 'caused by ', causeLink(row, q)),
      h('code.preview', `${propertiesPreview(m)} ${bodyPreview(m)}`.slice(0, 600))));
  return line(t, row.depth, { at: m.sent }, sent);
}

// timelineRows names a message's cause wherever the indentation does not show it.
export function timelineRows(t, { id, q, show = 'all' }) {
  const asked = id.trim().toUpperCase();
  const above = new Set();
  return h('ol.story', t.rows.map((row) => {
    const namesCause = row.cause && (row.depth > deepest || show !== 'all' || !above.has(row.cause));
    above.add(row.id);
    return h('li', { 'data-depth': row.depth, 'aria-current': row.id === asked && asked !== t.id && 'true' }, row.message
      ? [messageLine(t, row, q, namesCause), outcomeLines(t, row)]
      : line(t, row.depth, {}, h('div.outcome', badge({ text: 'not retained, or trimmed', tone: 'warn' }), h('code', row.id))));
  }));
}
