// A dead queue: what the operator's selector matches in it, grouped by where and why it died.

import { guardClicks } from '../clicks.js';
import { h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import { refresh } from '../live.js';
import { address, addressIn, held, keyOf, label, link } from '../model.js';
import { groupCard } from '../parts/dead-group.js';
import { messageRow } from '../parts/message.js';
import { stopOrGoOn } from '../parts/paging.js';
import { removalButtons } from '../parts/removal.js';
import { selectorForm, showAtField } from '../parts/selector.js';
import { Tally } from '../parts/tally.js';
import { control, empty } from '../parts/widgets.js';
import { Task } from '../task.js';

// A queue that changes is counted again unasked, but only while it is small, and not too often.
const smallQueue = 1000;
const recountAfter = 4000;

const groupsPerPage = 50;
const groupsPerRun = 20_000; // after so many more, a count waits to be told to go on

const plain = { class: 'plain' };

function verdict({ selector, count: matches, read, done }, isCounting, queue) {
  const found = selector ? [h('strong', count(matches)), ` of ${plural(read, 'message')} ${matches === 1 ? 'matches' : 'match'}`]
    : h('strong', plural(matches, 'dead message'));
  if (done) return found;
  const rest = `about ${count(Math.max(0, held(queue) - read))} more`;
  return [found, isCounting ? ' so far…' : ` so far. Replay and drop take only these, and ${rest} are not counted.`];
}

export function dead(query, signal) {
  const [top, notes, list, bottom] = [h('div.stack'), h('div.stack'), h('div.stack'), h('div.stack')];
  const [status, sample] = [h('div.tally', { role: 'status' }), h('div.sample')];
  const form = selectorForm(query.selector, () => recount(typed()), { verb: 'Count', example: "deadError LIKE '%timeout%' AND region = 'EU'" });
  const triage = h('section.card.triage', h('header', form), status, sample);
  const cards = new Map();
  const counting = new Task(signal);
  let queue, tally, problem, sampled;
  let countedAt = 0;
  let inURL = query.selector?.trim() ?? '';
  let mostGroups = groupsPerPage;

  const typed = () => form.elements.selector.value.trim();

  // run continues a tally, which replaces the one on the page after its first step.
  async function run(next) {
    const enough = next.groups.size + groupsPerRun;
    problem = null;
    const outcome = await counting.run(async (stop) => {
      while (!next.done && next.groups.size < enough) {
        guardClicks(render);
        await next.step(stop);
        stop.throwIfAborted();
        tally = next;
        remember(tally.selector);
      }
    });
    if (outcome?.error && !showAtField(form, outcome.error)) problem = outcome.error.message;
    guardClicks(render);
  }

  function recount(selector) {
    countedAt = Date.now();
    run(new Tally(queue, selector));
  }

  // Each selector that was counted has a URL, so it can be shared, and Back returns to the one before.
  function remember(selector) {
    if (selector !== inURL) history.pushState(null, '', link('dead', { ...address(queue), ...(selector && { selector }) }));
    inURL = selector;
  }

  function choose(selector) {
    form.elements.selector.value = selector;
    form.run();
    scrollTo(0, 0);
  }

  // No button offers the old count while the state is read again.
  async function changed() {
    counting.stop();
    if (tally) tally.isSpent = true;
    await refresh();
    if (!signal.aborted && tally?.isSpent && !counting.isRunning) recount(tally.selector);
  }

  function renderStatus(isSettled) {
    const { selector, count: matches } = tally ?? {};
    const isCounting = counting.isRunning;
    const amount = `${selector || !tally?.done ? '' : 'all '}${plural(matches, 'message')}`;
    patch(status,
      h('span', tally ? verdict(tally, isCounting, queue) : isCounting && 'Counting…'),
      isCounting && h('progress', { max: Math.max(1, held(queue)), value: tally?.done ? 0 : tally?.read ?? 0 }),
      stopOrGoOn(counting, tally && !tally.done && !tally.isSpent && (() => run(tally))),
      !isCounting && [
        tally?.isOutdated(queue) && control('recount', 'The queue has changed: count again', () => recount(tally.selector), plain),
        selector && control('clear', 'Clear the selector', () => choose(''), plain),
      ],
      h('div.actions', { key: 'actions' }, isSettled && matches > 0 && (selector || tally.groups.size > 1) &&
        removalButtons({ queue: tally.queue, selector: selector || 'TRUE', counted: tally.cursor, count: matches, amount }, changed, selector ? ' these' : ' all')));
  }

  function renderSample() {
    const messages = tally?.selector ? tally.sample : null;
    if (messages === sampled) return;
    sampled = messages;
    sample.replaceChildren(...(messages ?? []).map((m) => messageRow(m, { changed })));
  }

  function renderGroups(isSettled) {
    const groups = tally?.ranked.slice(0, mostGroups) ?? [];
    const keys = new Set(groups.map((group) => group.key));
    for (const key of cards.keys()) if (!keys.has(key)) cards.delete(key);
    patch(list, groups.map((group) => {
      if (!cards.has(group.key)) cards.set(group.key, groupCard(group.key, { signal, choose, changed }));
      cards.get(group.key).update(group, tally, isSettled);
      return cards.get(group.key).element;
    }));
    const omitted = (tally?.groups.size ?? 0) - groups.length;
    patch(bottom, omitted > 0 && h('p.notice.quiet', `${plural(omitted, 'smaller group')} not shown. `, control('more-groups', 'Show more', () => {
      mostGroups += groupsPerPage;
      render();
    }, plain)));
  }

  function render() {
    // Replay and drop are offered only for a count that stands still, and whose selector is the one in the field.
    const isCurrent = tally?.selector === typed();
    const isSettled = isCurrent && !counting.isRunning && !tally.isSpent;
    const isEmpty = !queue || (isCurrent && !tally.selector && tally.done && tally.count === 0);
    triage.hidden = isEmpty;
    element.classList.toggle('edited', Boolean(tally) && !isCurrent);
    if (queue) renderStatus(isSettled);
    renderSample();
    renderGroups(isSettled);
    patch(notes,
      problem && h('p.notice.bad', { role: 'alert' }, problem),
      tally?.notDead > 0 && h('p.notice.quiet', `${plural(tally.notDead, 'message')} in ${label(tally.queue)} did not die but came by a plain send. `,
        h('a', { href: link('messages', { ...address(tally.queue), selector: 'deadPattern IS NULL' }) }, 'Browse')),
      isEmpty && h('section.card', query.name && !queue
        ? empty(`There is no dead queue ${label(addressIn(query))}`, 'It was deleted, or no destination sends its dead messages there.')
        : empty('No dead messages', 'A message comes here when its handler rejects it or every attempt has failed.')));
  }

  // The page holds still while someone reads, types or is about to click.
  function wantsRecount() {
    const inUse = [...cards.values()].some((card) => card.isOpen()) || list.matches(':hover') || document.querySelector('dialog[open], .sample [open]');
    return tally?.selector === typed() && tally.isOutdated(queue) && !counting.isRunning && !inUse &&
      held(queue) <= smallQueue && Date.now() >= countedAt + recountAfter;
  }

  function update(state) {
    const queues = state.mailboxes.filter((m) => m.destination.holdsDead);
    const before = queue;
    queue = query.name ? queues.find((m) => keyOf(m) === keyOf(addressIn(query)))
      : queues.find((m) => keyOf(m) === keyOf(queue ?? {})) ?? queues.find((m) => held(m) > 0) ?? queues[0];
    patch(top, h('div.title', h('h1', 'Dead messages'),
      queues.some((m) => m !== queue) && h('nav.chips', queues.map((m) =>
        h('a.chip', { href: link('dead', address(m)), 'aria-current': m === queue && 'page' }, label(m), h('b', count(held(m))))))));
    const isOther = keyOf(queue ?? {}) !== keyOf(before ?? {});
    if (isOther) {
      counting.stop();
      tally = null;
    }
    if (queue && (isOther || (problem && !tally && !counting.isRunning))) form.run();
    else if (queue && wantsRecount()) recount(tally.selector);
    render();
  }

  const element = h('div.stack', top, triage, notes, list, bottom);
  form.addEventListener('input', render);
  return { element, update };
}
