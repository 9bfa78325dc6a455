// Says what is stuck, why, and what to do about it.

import { h } from '../dom.js';
import { live } from '../live.js';
import { keyOf, label, pageOf } from '../model.js';

const tones = { error: 'bad', warning: 'warn', info: 'quiet' };

const subjectOf = (finding) => ({ ...finding, name: finding.destination?.replace(/^\w+:/, '') });

export const findingsOf = (m) => live.findings.filter((finding) => keyOf(subjectOf(finding)) === keyOf(m));

function subjectName(finding) {
  const subject = subjectOf(finding);
  if (!subject.name) return finding.kind === 'server' && h('strong', `Broker ${finding.broker}`);
  const m = live.state.mailboxes.find((candidate) => keyOf(candidate) === keyOf(subject));
  return h('strong', m ? h('a', { href: pageOf(m) }, label(m)) : label(subject));
}

// A finding has its commands between backticks.
const withCode = (text) => text.split('`').map((part, i) => (i % 2 ? h('code', part) : part));

export function findingList(findings) {
  return h('ul.findings', findings.map((finding) => {
    const name = subjectName(finding);
    return h('li',
      h('span.badge', { class: tones[finding.severity] }, finding.severity),
      h('div', h('p', name && [name, ': '], finding.problem), h('p.muted.fix', withCode(finding.fix))));
  }));
}
