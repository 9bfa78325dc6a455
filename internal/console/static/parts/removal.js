// Replays or drops dead messages, in steps and with progress.

import { post } from '../api.js';
import { h, patch } from '../dom.js';
import { count, plural } from '../format.js';
import { address, label } from '../model.js';
import { button } from './button.js';
import { ask } from './dialog.js';

const verbs = {
  Replay: { past: 'Replayed', tone: 'primary', explain: () => 'Each returns once, with fresh attempts, to the queue or subscription in which it died.' },
  Drop: { past: 'Dropped', tone: 'danger', explain: (queue) => `Dropping deletes from ${label(queue)} for good. A group that one of them holds goes on without it.` },
};

// A reload would end a run halfway, so the browser asks first.
const objectToReload = (event) => event.preventDefault();

// confirm asks, and then runs. After an error, the dialog's button goes on from where it has stopped.
function confirm(verb, choice, done) {
  const { past, tone, explain } = verbs[verb];
  const progress = h('div.progress', { role: 'status', hidden: true });
  let { cursor } = choice;
  const { queue, selector, counted } = choice;
  let removed = 0;
  let isDone = false;
  let stuck = '';
  let stopped = false;

  const soFar = () => `${past} ${count(removed)} of ${plural(choice.count, 'message')}.`;

  // The dialog disables its fields meanwhile, which a link is not among.
  function stop(event) {
    event.preventDefault();
    stopped = true;
  }

  function show(isRunning) {
    progress.hidden = choice.count === 1;
    patch(progress, h('progress', { max: choice.count, value: removed }), h('span.muted', soFar()),
      isRunning && h('a.stop', { href: '#', role: 'button', onclick: stop }, 'Stop'));
  }

  async function run() {
    addEventListener('beforeunload', objectToReload);
    try {
      while (!isDone && removed < choice.count && !stopped) {
        show(true);
        const answer = await post(verb.toLowerCase(), address(queue), { selector, counted, cursor });
        removed += answer.count;
        stuck ||= answer.stuck;
        [cursor, isDone] = [answer.next, answer.done];
        if (answer.error) throw new Error(answer.error);
      }
    } finally {
      removeEventListener('beforeunload', objectToReload);
      show(false);
      done();
    }
    if (removed >= choice.count) return `${past} ${plural(removed, 'message')}.`;
    if (!isDone) return `${soFar()} The rest stays in ${label(queue)}.`;
    if (stuck) throw new Error(`${soFar()} At least ${stuck}`);
    if (choice.count === 1) throw new Error(`The message has left ${label(queue)}, or a consumer holds it.`);
    return `${soFar()} The others had left ${label(queue)}, or a consumer holds them.`;
  }

  return ask(`${verb} ${choice.amount}?`, [
    h('p', explain(queue), counted && ' What has died since the count stays.'),
    h('pre.selector', selector),
    progress,
  ], [{ name: verb, tone, run }]).then(() => { stopped = true; });
}

// removalButtons offers to replay or drop a choice of dead messages, which has:
//   queue, selector  where they are, and what they match
//   count, amount    how many they are, as a number and in words
//   counted          the cursor of the count; nothing that arrived later is taken
//   cursor           where to start, if not at the start
// Done is called after either has run.
export function removalButtons(choice, done, suffix = '') {
  return Object.keys(verbs).map((verb) =>
    button(verb + suffix, [address(choice.queue), choice.selector], () => confirm(verb, choice, done), verb === 'Replay' && !suffix && 'primary'));
}
