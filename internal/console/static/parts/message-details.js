// The parts of a message, as a list and a timeline both show them.

import { h } from '../dom.js';
import { bytes, moment } from '../format.js';
import { facts } from './widgets.js';

export const bodyPreview = ({ body }) => (body.binary ? `binary, ${bytes(body.size)}` : body.text.slice(0, 400).replace(/\s+/g, ' '));

export const propertiesPreview = (m) => m.properties.map((p) => `${p.name}=${p.value.slice(0, 100)}`).join(' ');

function valueOf({ name, type, value }) {
  if (name === 'deadTime' && type === 'int64') return moment(Number(value));
  return h('code', { title: type }, type === 'string' ? `'${value}'` : value);
}

// fieldsOf lists the facts that the caller knows, the message's header and its properties.
export function fieldsOf(m, known) {
  return h('div',
    h('section', h('h3', 'Header'), facts([
      ...known,
      ['Sent', m.sent && moment(m.sent)],
      ['Due', m.due && moment(m.due)],
      ['Expires', m.expires && moment(m.expires)],
      ['Type', m.type],
      ['Priority', m.priority],
      ['Group', m.group],
      ['Correlation ID', m.correlationID],
      ['Reply to', m.replyTo],
    ])),
    m.properties.length > 0 && h('section', h('h3', 'Properties'), facts(m.properties.map((p) => [p.name, valueOf(p)]))));
}

// bodyOf takes the place that has all of a body that was cut, and optionally a link to download it.
export function bodyOf({ body }, whole, download) {
  if (body.size === 0) return h('section', h('h3', 'Body'), h('p.muted', 'Empty'));
  return h('section',
    h('h3', 'Body', h('span.muted', [body.contentType, bytes(body.size)].filter(Boolean).join(' · ')), download),
    h('pre.body', { class: body.binary && 'binary', tabindex: 0 }, body.text),
    body.cut && h('p.muted', 'This is only the start. All of it is in ', whole, '.'));
}
