// A conversation as a timeline: #/conversation?id=…, with the ID of any of its messages.

import { h } from '../dom.js';
import { link } from '../model.js';
import { timeline } from '../parts/timeline.js';

export function conversation({ id = '', ...query }, signal) {
  const moved = (next) => history.replaceState(null, '', link('conversation', next)); // so that the page can be shared
  const element = h('div.stack',
    h('div.title',
      h('h1', 'Conversation of ', h('code', id)),
      query.q && h('a', { href: link('find', { q: query.q }) }, 'All results for ', h('code', query.q))),
    h('section.card', timeline({ id, ...query }, signal, { moved })));
  return { element, update() {} };
}
