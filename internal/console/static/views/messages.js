// Searches one mailbox or all of them, by selector or by ID.

import { h, patch } from '../dom.js';
import { live } from '../live.js';
import { address, keyOf, label, link } from '../model.js';
import { results } from '../parts/results.js';
import { selectorForm } from '../parts/selector.js';

export function messages(query, signal) {
  const { mailboxes } = live.state;
  const title = h('h1', query.id ? ['Message ', h('code', query.id)] : 'Messages');
  const list = results(signal);
  const picker = h('select', { name: 'mailbox', 'aria-label': 'Where to search', onchange: () => form.run() },
    h('option', { value: '' }, 'Everywhere'),
    mailboxes.map((m) => h('option', { value: keyOf(m), selected: keyOf(m) === keyOf(query) }, label(m))));
  const form = selectorForm(query.selector, ({ mailbox, selector }) => {
    const m = mailboxes.find((candidate) => keyOf(candidate) === mailbox);
    const next = { ...(m && address(m)), selector };
    history.replaceState(null, '', link('messages', next)); // so that the search can be shared
    patch(title, 'Messages');
    list.search(next);
  }, { before: picker });
  list.search(query);
  return { element: h('div.stack', title, h('section.card', h('header', form), list.element)), update() {} };
}
