// Searches one mailbox or all of them, by selector.

import { h } from '../dom.js';
import { live } from '../live.js';
import { address, addressIn, keyOf, label, link } from '../model.js';
import { results } from '../parts/results.js';
import { selectorForm } from '../parts/selector.js';
import { find } from './find.js';

export function messages(query, signal) {
  if (query.id) return find({ q: query.id }, signal); // the first release had such links
  const { mailboxes } = live.state;
  const list = results(signal);
  const picker = h('select', { name: 'mailbox', 'aria-label': 'Where to search', onchange: () => form.run() },
    h('option', { value: '' }, 'Everywhere'),
    mailboxes.map((m) => h('option', { value: keyOf(m), selected: keyOf(m) === keyOf(addressIn(query)) }, label(m))));
  const form = selectorForm(query.selector, ({ mailbox, selector }) => {
    const m = mailboxes.find((candidate) => keyOf(candidate) === mailbox);
    const next = { ...(m && address(m)), selector };
    history.replaceState(null, '', link('messages', next)); // so that the search can be shared
    list.search(next);
  }, { before: picker });
  list.search(query);
  return { element: h('div.stack', h('h1', 'Messages'), h('section.card', h('header', form), list.element)), update() {} };
}
