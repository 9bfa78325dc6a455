// The buttons that steer a mailbox.

import { post } from '../api.js';
import { h } from '../dom.js';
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
