// A dead queue: what the operator's selector matches in it, grouped by where and why it died.

import { guardClicks } from '../clicks.js';
import { h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import { refresh } from '../live.js';
import { address, held, keyOf, label, link } from '../model.js';
import { groupCard } from '../parts/group.js';
import { messageRow } from '../parts/message.js';
import { removalButtons } from '../parts/removal.js';
import { selectorForm, showAtField } from '../parts/selector.js';
import { Tally } from '../parts/tally.js';
import { empty } from '../parts/widgets.js';

// A queue that changes is counted again unasked, but only while it is small, and not too often.
const smallQueue = 1000;
const recountAfter = 4000;

const groupsPerPage = 50;
const groupsPerRun = 20_000; // after so many more, a count waits to be told to go on

const control = (name, title, onclick) => h('button.plain', { type: 'button', key: name, name, onclick }, title);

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
  let queue, tally, counting, problem, sampled;
  let countedAt = 0;
  let inURL = query.selector?.trim() ?? '';
  let mostGroups = groupsPerPage;

  const typed = () => form.elements.selector.value.trim();

  // run continues a tally, which replaces the one on the page after its first step.
  async function run(next) {
    counting?.abort();
    const own = new AbortController();
    const stop = AbortSignal.any([signal, own.signal]);
    const enough = next.groups.size + groupsPerRun;
    [counting, problem] = [own, null];
    try {
      while (!next.done && next.groups.size < enough) {
        guardClicks(render);
        await next.step(stop);
        stop.throwIfAborted();
        tally = next;
        remember(tally.selector);
      }
    } catch (error) {
      if (!stop.aborted && !showAtField(form, error)) problem = error.message;
    }
    if (counting === own) counting = null;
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
    counting?.abort();
    if (tally) tally.isSpent = true;
    await refresh();
    if (!signal.aborted && tally?.isSpent && !counting) recount(tally.selector);
  }

  function renderStatus(isSettled) {
    const { selector, count: matches } = tally ?? {};
    const amount = `${selector || !tally?.done ? '' : 'all '}${plural(matches, 'message')}`;
    patch(status,
      h('span', tally ? verdict(tally, counting, queue) : counting && 'Counting…'),
      counting && h('progress', { max: Math.max(1, held(queue)), value: tally?.done ? 0 : tally?.read ?? 0 }),
      counting ? control('stop', 'Stop', () => counting?.abort()) : [
        tally && !tally.done && !tally.isSpent && control('go-on', 'Count on', () => run(tally)),
        tally?.isOutdated(queue) && control('recount', 'The queue has changed: count again', () => recount(tally.selector)),
        selector && control('clear', 'Clear the selector', () => choose('')),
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
    })));
  }

  function render() {
    // Replay and drop are offered only for a count that stands still, and whose selector is the one in the field.
    const isCurrent = tally?.selector === typed();
    const isSettled = isCurrent && !counting && !tally.isSpent;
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
      isEmpty && h('section.card', empty('No dead messages', 'A message comes here when its handler rejects it or every attempt has failed.')));
  }

  // The page holds still while someone reads, types or is about to click.
  function wantsRecount() {
    const inUse = [...cards.values()].some((card) => card.isOpen()) || list.matches(':hover') || document.querySelector('dialog[open], .sample [open]');
    return tally?.selector === typed() && tally.isOutdated(queue) && !counting && !inUse &&
      held(queue) <= smallQueue && Date.now() >= countedAt + recountAfter;
  }

  function update(state) {
    const queues = state.mailboxes.filter((m) => m.destination.holdsDead);
    const before = queue;
    queue = queues.find((m) => keyOf(m) === keyOf(queue ?? query)) ?? queues.find((m) => held(m) > 0) ?? queues[0];
    patch(top, h('div.title', h('h1', 'Dead messages'),
      queues.length > 1 && h('nav.queues', queues.map((m) =>
        h('a', { href: link('dead', address(m)), 'aria-current': m === queue && 'page' }, `${label(m)} (${count(held(m))})`)))));
    const isOther = keyOf(queue ?? {}) !== keyOf(before ?? {});
    if (isOther) {
      counting?.abort();
      tally = null;
    }
    if (queue && (isOther || (problem && !tally && !counting))) form.run();
    else if (queue && wantsRecount()) recount(tally.selector);
    render();
  }

  const element = h('div.stack', top, triage, notes, list, bottom);
  form.addEventListener('input', render);
  return { element, update };
}
