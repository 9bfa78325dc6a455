// One message: a line in a list, which opens to show the rest.

import { request, url } from '../api.js';
import { h } from '../dom.js';
import { plural } from '../format.js';
import { address, label, link, mailboxLink } from '../model.js';
import { bodyOf, bodyPreview, fieldsOf, propertiesPreview } from './message-details.js';
import { removalButtons } from './removal.js';
import { badge, toast, when } from './widgets.js';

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

function detailsOf(m, changed) {
  const error = m.properties.find((p) => p.name === 'deadError')?.value;
  const href = url('body', { ...address(m.mailbox), key: m.key, cursor: m.cursor });
  return h('div.details',
    error && h('section.wide', h('h3', 'Error'), h('pre.error', error)),
    fieldsOf({ ...m, properties: m.properties.filter((p) => p.name !== 'deadError') }, [
      ['ID', m.id && h('code', m.id)],
      ['Conversation', m.conversation && h('a', { href: link('conversation', { id: m.conversation }) }, h('code', m.conversation))],
      ['In', h('a', { href: mailboxLink(m.mailbox) }, label(m.mailbox))],
      ['State', !m.deadSelector && `${m.state}: ${states[m.state].meaning}`],
      ['Failed', m.attempts > 0 && plural(m.attempts, 'attempt')],
    ]),
    bodyOf(m, 'the download', h('a.download', { href, onclick: (event) => download(event, href, m.body.fileName) }, 'Download')),
    m.deadSelector && h('div.actions.wide',
      removalButtons({ queue: m.mailbox, selector: m.deadSelector, cursor: m.cursor, count: 1, amount: 'this message' }, changed)));
}

// messageRow builds the details only when they are first opened.
export function messageRow(m, { open, showMailbox, changed }) {
  const row = h('details.message', { open, ontoggle: () => row.children.length === 1 && row.append(detailsOf(m, changed)) },
    h('summary',
      badge(m.deadSelector ? { text: 'dead', tone: 'bad' } : { text: m.state, tone: states[m.state].tone }),
      h('code.id', m.id || 'unreadable entry'),
      h('span.preview', showMailbox && h('strong', label(m.mailbox)), h('code.muted', bodyPreview(m) || propertiesPreview(m))),
      when(m.sent)));
  return row;
}
