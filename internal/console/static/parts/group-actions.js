// The buttons that steer one group of a mailbox. Each calls done after its change.

import { post } from '../api.js';
import { h } from '../dom.js';
import { limit } from '../format.js';
import { address, label } from '../model.js';
import { button } from './button.js';
import { ask } from './dialog.js';
import { rateField, rateOf } from './limits.js';

const change = (verb, m, group, body, done) => post(`group/${verb}`, address(m), { ...group.key, ...body }).finally(done);

const subjectOf = (m, group) => [address(m), 'group', group.key];

const nameOf = (group) => `the group “${group.key.group}”`;

export function groupPauseButton(m, group, done) {
  const paused = !group.paused;
  return button(paused ? 'Pause' : 'Resume', subjectOf(m, group), async () => {
    await change('pause', m, group, { paused }, done);
    return `${paused ? 'Paused' : 'Resumed'} ${nameOf(group)} of ${label(m)}.`;
  }, group.paused && !group.heldBy && 'primary');
}

export function releaseButton(m, group, done) {
  const run = async () => {
    await change('release', m, group, { heldBy: group.heldBy }, done);
    return `Released ${nameOf(group)} of ${label(m)}.`;
  };
  return button('Release', subjectOf(m, group), () => ask(`Release ${nameOf(group)}?`, [
    h('p', 'It goes on without the dead message ', h('code', group.heldBy), ', which a later replay would put at its end.'),
    h('p.muted', 'To keep the order, replay that message instead. That releases the group too.'),
  ], [{ name: 'Release', tone: 'danger', run }]), 'primary');
}

// Declared is the rate that the listeners give each group.
export function groupLimitButton(m, group, declared, done) {
  const send = async (body, outcome) => {
    await change('limit', m, group, body, done);
    return outcome;
  };
  const apply = (values) => {
    const rate = rateOf(values);
    return send(rate, rate.rate > 0 ? `Limited ${nameOf(group)} to ${limit(rate)}.` : `Lifted the limit of ${nameOf(group)}.`);
  };
  return button('Limit', subjectOf(m, group), () => ask(`Rate of ${nameOf(group)}`, [
    h('p.muted', 'It holds over all processes and survives restarts. An empty field means no limit.',
      declared.rate > 0 && ` It replaces the listeners’ ${limit(declared)}.`),
    rateField(group.own ?? declared),
  ], [
    { name: 'Apply', tone: 'primary', run: apply },
    ...(group.own ? [{ name: 'Reset', run: () => send({ reset: true }, `Restored the listeners’ rate for ${nameOf(group)}.`) }] : []),
  ]));
}
