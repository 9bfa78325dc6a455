// One message: a line in a list, which opens to show the rest.

import { request, url } from '../api.js';
import { h } from '../dom.js';
import { bytes, moment, plural } from '../format.js';
import { address, label, link, mailboxLink } from '../model.js';
import { removalButtons } from './removal.js';
import { badge, facts, toast, when } from './widgets.js';

const states = {
  ready: { tone: 'quiet', meaning: 'waits for a consumer' },
  'in flight': { tone: 'info', meaning: 'a consumer holds it' },
  scheduled: { tone: 'warn', meaning: 'delayed, or backing off after a failure' },
  behind: { tone: 'warn', meaning: 'waits for an earlier message of its group' },
};

// download fetches first, so that a message that has moved on gives an error and no file.
async function download(event, address, name) {
  event.preventDefault();
  try {
    const file = URL.createObjectURL(await (await request(address)).blob());
    h('a', { href: file, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(file), 60_000);
  } catch (error) {
    toast(error.message, 'bad');
  }
}

function bodyOf({ body, mailbox, key, cursor }) {
  if (body.size === 0) return h('section', h('h3', 'Body'), h('p.muted', 'Empty'));
  const href = url('body', { ...address(mailbox), key, cursor });
  return h('section',
    h('h3', 'Body', h('span.muted', [body.contentType, bytes(body.size)].filter(Boolean).join(' · ')),
      h('a.download', { href, onclick: (event) => download(event, href, body.fileName) }, 'Download')),
    h('pre.body', { class: body.binary && 'binary', tabindex: 0 }, body.text),
    body.cut && h('p.muted', 'This is only the start. The download has all of it.'));
}

function valueOf({ name, type, value }) {
  if (name === 'deadTime' && type === 'int64') return moment(Number(value));
  return h('code', { title: type }, type === 'string' ? `'${value}'` : value);
}

function detailsOf(m, changed) {
  const error = m.properties.find((p) => p.name === 'deadError')?.value;
  const properties = m.properties.filter((p) => p.name !== 'deadError');
  return h('div.details',
    error && h('section.wide', h('h3', 'Error'), h('pre.error', error)),
    h('div',
      h('section', h('h3', 'Header'), facts([
        ['ID', m.id && h('code', m.id)],
        ['Conversation', m.conversation && h('a', { href: link('conversation', { id: m.conversation }) }, h('code', m.conversation))],
        ['In', h('a', { href: mailboxLink(m.mailbox) }, label(m.mailbox))],
        ['State', !m.deadSelector && `${m.state}: ${states[m.state].meaning}`],
        ['Failed', m.attempts > 0 && plural(m.attempts, 'attempt')],
        ['Sent', m.sent && moment(m.sent)],
        ['Due', m.due && moment(m.due)],
        ['Expires', m.expires && moment(m.expires)],
        ['Type', m.type],
        ['Priority', m.priority],
        ['Group', m.group],
        ['Correlation ID', m.correlationID],
        ['Reply to', m.replyTo],
      ])),
      properties.length > 0 && h('section', h('h3', 'Properties'), facts(properties.map((p) => [p.name, valueOf(p)])))),
    bodyOf(m),
    m.deadSelector && h('div.actions.wide',
      removalButtons({ queue: m.mailbox, selector: m.deadSelector, cursor: m.cursor, count: 1, amount: 'this message' }, changed)));
}

// messageRow builds the details only when they are first opened.
export function messageRow(m, { open, showMailbox, changed }) {
  const preview = m.body.binary ? `binary, ${bytes(m.body.size)}` : m.body.text.slice(0, 400).replace(/\s+/g, ' ');
  const properties = m.properties.map((p) => `${p.name}=${p.value.slice(0, 100)}`).join(' ');
  const row = h('details.message', { open, ontoggle: () => row.children.length === 1 && row.append(detailsOf(m, changed)) },
    h('summary',
      badge(m.deadSelector ? { text: 'dead', tone: 'bad' } : { text: m.state, tone: states[m.state].tone }),
      h('code.id', m.id || 'unreadable entry'),
      h('span.preview', showMailbox && h('strong', label(m.mailbox)), h('code.muted', preview || properties)),
      m.sent && when(m.sent)));
  return row;
}
