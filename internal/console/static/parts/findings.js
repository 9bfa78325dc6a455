// Says what is stuck, why, and what to do about it.

import { h } from '../dom.js';
import { live } from '../live.js';
import { address, keyOf, label, pageOf } from '../model.js';
import { remedyControls } from './remedy.js';

const tones = { error: 'bad', warning: 'warn', info: 'quiet' };

const subjectOf = (finding) => ({ subscription: '', ...finding, name: finding.destination?.replace(/^\w+:/, '') });

export const findingsOf = (m) => live.findings.filter((finding) => keyOf(subjectOf(finding)) === keyOf(m));

function subjectName(finding, subject, m) {
  if (!subject.name) return finding.kind === 'server' && h('strong', `Broker ${finding.broker}`);
  return h('strong', m ? h('a', { href: pageOf(m) }, label(m)) : label(subject));
}

// A finding has its commands between backticks.
const withCode = (text) => text.split('`').map((part, i) => (i % 2 ? h('code', part) : part));

export function findingList(findings) {
  return h('ul.findings', findings.map((finding) => {
    const subject = subjectOf(finding);
    const m = live.state.mailboxByKey.get(keyOf(subject));
    const name = subjectName(finding, subject, m);
    return h('li', { key: [finding.kind, keyOf(subject), finding.remedy] },
      h('span.badge', { class: tones[finding.severity] }, finding.severity),
      h('div', h('p', name && [name, ': '], finding.problem), h('p.muted.fix', withCode(finding.fix))),
      remedyControls(finding.remedy, address(subject), m));
  }));
}
