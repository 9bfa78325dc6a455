// Asks before an action, and stays open while it runs and if it fails.

import { h, patch } from '../dom.js';
import { refresh } from '../live.js';
import { toast } from './widgets.js';

// Each action has a name, a tone and a function that takes the form's values and
// returns what to tell the operator. The first is what Enter does. The promise
// resolves when the dialog has closed, as it does when its view is left, and the state
// shows what was done.
export function ask(title, content, actions) {
  const problem = h('div', { role: 'alert' });
  const buttons = actions.map((action) => h('button', { class: action.tone, value: action.name }, action.name));
  const cancel = h('button', { type: 'button', autofocus: actions[0].tone === 'danger', onclick: () => dialog.close() }, 'Cancel');
  const fields = h('fieldset', h('h2', title), content, problem, h('div.choices', buttons, cancel));
  const dialog = h('dialog.card', { 'aria-label': title }, h('form', { onsubmit: submit }, fields));

  let refreshed;

  async function submit(event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.target));
    fields.disabled = true;
    patch(problem, h('p.muted', 'Working…'));
    try {
      toast(await actions[buttons.indexOf(event.submitter)].run(values));
      dialog.close();
    } catch (error) {
      if (dialog.open) patch(problem, h('p.notice.bad', error.message));
      else toast(error.message, 'bad');
    }
    fields.disabled = false;
    refreshed = refresh();
  }

  const leave = () => dialog.close();
  addEventListener('hashchange', leave);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = async () => {
      removeEventListener('hashchange', leave);
      dialog.remove();
      await refreshed;
      resolve();
    };
  });
}
