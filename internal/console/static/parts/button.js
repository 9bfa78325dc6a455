// The button for anything that changes something. A read-only console shows none.

import { h } from '../dom.js';
import { live, refresh } from '../live.js';
import { toast } from './widgets.js';

// The subjects of the actions that are running.
const busy = new Set();

// button makes a button that does what its name says, to its subject and to nothing else.
//
// The subject is any JSON value that identifies what the action changes. An update never
// reuses the button for another name or subject. The action returns what to tell the
// operator, or throws, or returns the promise of a dialog. Until it has ended and the
// state is read again, no button of that subject takes a click.
export function button(name, subject, action, tone) {
  const id = JSON.stringify(subject);

  async function onclick({ currentTarget: clicked }) {
    if (busy.has(id)) return;
    const place = clicked.parentElement;
    busy.add(id);
    clicked.setAttribute('aria-disabled', 'true');
    try {
      const outcome = await action();
      if (outcome) {
        toast(outcome);
        await refresh();
      }
    } catch (error) {
      toast(error.message, 'bad');
      refresh();
    }
    busy.delete(id);
    const own = [...document.querySelectorAll('button[data-subject]')].filter((other) => other.dataset.subject === id);
    for (const other of [clicked, ...own]) other.removeAttribute('aria-disabled');
    // Pause has become Resume, which takes over the focus.
    if (document.activeElement === document.body) own.find((other) => other.parentElement === place)?.focus({ preventScroll: true });
  }

  return !live.state.readOnly && h('button', {
    type: 'button', key: [name, subject], name: name.toLowerCase().replaceAll(' ', '-'), class: tone,
    'data-subject': id, 'aria-disabled': busy.has(id) && 'true', onclick,
  }, name);
}
