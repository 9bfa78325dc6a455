// Turns the remedy of a finding into its buttons and links.

import { post } from '../api.js';
import { h } from '../dom.js';
import { address, label, link } from '../model.js';
import { limitsButton, pauseButton } from './actions.js';
import { button } from './button.js';
import { ask } from './dialog.js';
import { groupPauseButton, releaseButton } from './group-actions.js';
import { cancelButton, timerPauseButton } from './timer-actions.js';

const goTo = (name, view, query) => h('a.button', { href: link(view, query) }, name);

function forgetButton(at) {
  const run = async () => {
    await post('forget-gap', address(at), {});
    return `Forgot the gap of ${label(at)}.`;
  };
  return button('Forget the gap', address(at), () => ask(`Forget the gap of ${label(at)}?`,
    h('p', 'The missed messages do not come back, and nothing will say any more that they are missing.'), [{ name: 'Forget', tone: 'danger', run }]));
}

// Each takes the remedy, the address of its finding, and the mailbox there if the state has one.
const remedies = {
  resume: (_, at) => pauseButton({ ...at, paused: true }),
  'change-limits': (_, at, m) => m && limitsButton(m),
  'forget-gap': (_, at) => forgetButton(at),
  triage: (_, at) => goTo('Triage', 'dead', at),
  browse: (_, at) => goTo('Browse', 'messages', at),
  'resume-group': ({ group }, at) => groupPauseButton(at, { key: { group }, paused: true }),
  'release-group': ({ group, message }, at) => [goTo('See why', 'find', { q: message }), releaseButton(at, { key: { group }, heldBy: message })],
  'list-groups': ({ state }, at) => goTo('Groups', 'groups', { ...at, ...(state && { state }) }),
  'resume-timer': ({ timer }, at) => timerPauseButton(at, { name: timer, paused: true }),
  'cancel-timer': ({ timer }, at) => cancelButton(at, { name: timer, declared: true }),
  'list-timers': ({ timer }, { broker, name }) => goTo(timer ? 'Schedule' : 'Timers', 'timers', { broker, name, ...(timer && { q: timer }) }),
  'list-stuck': ({ saga }) => goTo('Stuck instances', 'sagas', { saga, show: 'stuck' }),
};

export const remedyControls = (remedy, at, m) => remedy && h('div.actions', remedies[remedy.action]?.(remedy, at, m));
