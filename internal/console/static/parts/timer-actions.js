// The buttons that steer a timer or a schedule. Each calls done after its change.

import { post } from '../api.js';
import { h } from '../dom.js';
import { label } from '../model.js';
import { button } from './button.js';
import { ask } from './dialog.js';

const change = (verb, { broker, name }, body, done) => post(`timer/${verb}`, { broker, name }, body).finally(done);

const subjectOf = (d, timer) => [d.broker, d.name, 'timer', timer.name];

const nameOf = (timer) => `the ${timer.cron || timer.declared ? 'schedule' : 'timer'} “${timer.name}”`;

export function runButton(d, timer, done) {
  const run = async () => {
    await change('run', d, { timer: timer.name }, done);
    return `Ran ${nameOf(timer)}.`;
  };
  const confirm = () => ask(`Fire ${nameOf(timer)} now?`,
    h('p', `Its message goes to ${label(d)} at once, and the timer ends.`), [{ name: 'Fire', tone: 'primary', run }]);
  return button('Run now', subjectOf(d, timer), timer.cron ? run : confirm);
}

export function timerPauseButton(d, timer, done) {
  const paused = !timer.paused;
  return button(paused ? 'Pause' : 'Resume', subjectOf(d, timer), async () => {
    await change('pause', d, { timer: timer.name, paused }, done);
    return `${paused ? 'Paused' : 'Resumed'} “${timer.name}”.`;
  }, timer.paused && 'primary');
}

export function cancelButton(d, timer, done) {
  const run = async () => {
    await change('cancel', d, { timer: timer.name }, done);
    return `Cancelled ${nameOf(timer)}.`;
  };
  const effect = timer.declared ? 'It comes back if a listener that declares it starts.'
    : `It is deleted from ${label(d)} with its message, for good. A pause can be undone.`;
  return button('Cancel', subjectOf(d, timer), () => ask(`Delete ${nameOf(timer)}?`, h('p', effect), [{ name: 'Delete', tone: 'danger', run }]));
}
