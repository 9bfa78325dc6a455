// Shows the view that the URL's fragment names, and the bar above it.
//
// A view is a function of the fragment's query and of a signal that aborts when it
// is left. It returns its element, and a function that updates it from the state.

import { viewReads } from './api.js';
import { guardClicks } from './clicks.js';
import { h, patch } from './dom.js';
import { clock, compact } from './format.js';
import { live } from './live.js';
import { held, link, sum } from './model.js';
import { consumers } from './views/consumers.js';
import { conversation } from './views/conversation.js';
import { dead } from './views/dead.js';
import { find } from './views/find.js';
import { groups } from './views/groups.js';
import { mailbox } from './views/mailbox.js';
import { messages } from './views/messages.js';
import { overview } from './views/overview.js';
import { saga } from './views/saga.js';
import { sagas } from './views/sagas.js';
import { timers } from './views/timers.js';

const views = new Map(Object.entries({ overview, consumers, messages, dead, mailbox, find, conversation, timers, groups, sagas, saga }));
const tabs = { overview: 'Overview', consumers: 'Consumers', messages: 'Messages', dead: 'DMQ', timers: 'Timers', sagas: 'Sagas' };
const byID = (id) => document.getElementById(id);

let current;
let wasOffline = false;

function open() {
  const [, asked, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const name = views.has(asked) ? asked : 'overview';
  const leaving = new AbortController();
  viewReads.hit = false;
  current = { name, leaving, ...views.get(name)(Object.fromEntries(new URLSearchParams(query)), leaving.signal) };
  byID('view').replaceChildren(current.element);
}

// reopen has a view read everything again, and keeps what the operator has typed.
function reopen() {
  const fields = () => [...byID('view').querySelectorAll('input[name], textarea[name]')];
  const typed = new Map(fields().map((field) => [field.name, { value: field.value, focused: field === document.activeElement }]));
  current.leaving.abort();
  open();
  current.update(live.state);
  for (const field of fields().filter(({ name }) => typed.has(name))) {
    field.value = typed.get(field.name).value;
    if (typed.get(field.name).focused) field.focus();
  }
}

function render() {
  const { state, error } = live;
  if (state && !current) open();
  // The errors that an outage has left in a view end with it, though not under an open dialog.
  if (error) {
    wasOffline = true;
  } else if (wasOffline && !document.querySelector('dialog')) {
    wasOffline = false;
    if (viewReads.hit) reopen();
  }
  current?.update(state);

  const deaths = sum(state?.mailboxes.filter((m) => m.destination.holdsDead) ?? [], held);
  document.title = `${deaths > 0 ? `(${compact(deaths)}) ` : ''}Eilbote`;
  document.body.classList.toggle('stale', Boolean(error));
  patch(byID('tabs'), Object.entries(tabs).map(([name, title]) =>
    h('a', { href: `#/${name}`, 'aria-current': name === current?.name && 'page' },
      title, name === 'dead' && deaths > 0 && h('span.badge.bad', compact(deaths)))));
  patch(byID('status'),
    state?.readOnly && h('span.badge.quiet', 'read-only'),
    h('span.pulse', { class: error && 'bad' }, error ? 'Offline' : 'Live'),
    state?.signedIn && h('form', { method: 'post', action: 'sign-out' }, h('button.plain', 'Sign out')));
  patch(byID('outage'), error && h('p.notice.bad', h('strong.block', error), state && `These figures are from ${clock(state.now)}. `, 'Trying again…'));
}

function navigate() {
  current?.leaving.abort();
  current = null;
  render();
  scrollTo(0, 0);
}

byID('find').onsubmit = (event) => {
  event.preventDefault();
  const target = link('find', { q: new FormData(event.target).get('q').trim() });
  if (location.hash === target) navigate();
  else location.hash = target;
  event.target.reset();
};
live.addEventListener('change', () => guardClicks(render));
addEventListener('resize', render);
addEventListener('hashchange', navigate);
