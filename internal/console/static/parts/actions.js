// The buttons that steer a mailbox.

import { post } from '../api.js';
import { h } from '../dom.js';
import { plural } from '../format.js';
import { address, label } from '../model.js';
import { button } from './button.js';
import { ask } from './dialog.js';
import { limitFields } from './limits.js';

export function pauseButton(m) {
  const paused = !m.paused;
  return button(paused ? 'Pause' : 'Resume', address(m), async () => {
    await post('pause', address(m), { paused });
    return `${paused ? 'Paused' : 'Resumed'} ${label(m)} in every process.`;
  }, m.paused && 'primary');
}

function askForLimits(m) {
  const fields = limitFields(m);
  const send = async (body, done) => {
    await post('limit', address(m), body);
    return `${done} of ${label(m)}.`;
  };
  return ask(`Limits of ${label(m)}`, [
    h('p.muted', 'They hold over all processes and survive restarts. An empty field means no limit.'),
    fields.concurrency,
    fields.rate,
  ], [
    { name: 'Apply', tone: 'primary', run: (values) => send(fields.changes(values), 'Changed the limits') },
    ...(m.overridden ? [{ name: 'Reset', run: () => send({ reset: true }, 'Restored the listeners’ own limits') }] : []),
  ]);
}

export const limitsButton = (m) => button('Limits', address(m), () => askForLimits(m));

// deadButtons offers to replay or drop what a selector matches in a dead queue.
// The amount is words such as "3 messages". Done is called after either.
export function deadButtons(queue, selector, amount, done, suffix = '') {
  const offer = (name, past, tone, explanation) => button(name + suffix, [address(queue), selector], () => ask(`${name} ${amount}?`,
    [h('p', explanation), h('pre.selector', selector)],
    [{
      name, tone,
      run: async () => {
        const outcome = await post(name.toLowerCase(), address(queue), { selector }).finally(done);
        return `${past} ${plural(outcome.count, 'message')}.`;
      },
    }]), name === 'Replay' && !suffix && 'primary');
  return [
    offer('Replay', 'Replayed', 'primary', 'Each returns once, with fresh attempts, to the queue or subscription in which it died.'),
    offer('Drop', 'Dropped', 'danger', `Dropping deletes from ${label(queue)} for good.`),
  ];
}
