// The field for a selector, and the writing of selectors.

import { h, patch } from '../dom.js';

export const quote = (text) => `'${text.replaceAll("'", "''")}'`;

// both matches what a selector, which may be blank, and all the conditions match.
export const both = (selector, conditions) => [selector && `(${selector})`, ...conditions].filter(Boolean).join(' AND ');

// narrow is both, for a person to edit: it spares the parentheses and the repeats where it can.
export function narrow(selector, conditions) {
  if (!selector || /\b(OR|NOT)\b/i.test(selector.replace(/'[^']*'/g, ''))) return both(selector, conditions);
  return [selector, ...conditions.filter((condition) => !` AND ${selector} AND `.includes(` AND ${condition} AND `))].join(' AND ');
}

// showAtField shows an error at the selector's field in the card of an element, if it is
// the selector's fault and there is such a field. It reports whether it has.
export function showAtField(element, error) {
  const form = /^(invalid selector|the selector )/.test(error.message) && element.closest('.card')?.querySelector('form.search');
  if (form) form.showError(error.message);
  return Boolean(form);
}

// selectorForm calls submit with the form's values.
export function selectorForm(selector, submit, { before, verb = 'Search', example = "orderId = 'A-17' OR JMSPriority > 4" } = {}) {
  const field = h('textarea', {
    name: 'selector', rows: 1, 'aria-label': 'Selector', 'aria-describedby': 'selector-error', autocomplete: 'off', spellcheck: 'false',
    placeholder: `Selector, such as ${example}`, oninput: () => showError(''), onkeydown,
  });
  field.value = selector ?? '';
  const problem = h('p.field-error', { id: 'selector-error', role: 'alert' });
  const form = h('form.search', { onsubmit }, before, field, h('button', { name: verb.toLowerCase() }, verb), problem);

  function showError(text) {
    patch(problem, text);
    field.setAttribute('aria-invalid', text !== '');
    const position = Number(text.match(/^invalid selector at position (\d+)/)?.[1]);
    if (!position) return;
    const offset = [...field.value].slice(0, position - 1).join('').length;
    field.focus();
    field.setSelectionRange(offset, offset);
  }

  function onkeydown(event) {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    run();
  }

  function run() {
    showError('');
    submit(Object.fromEntries(new FormData(form)));
  }

  function onsubmit(event) {
    event.preventDefault();
    run();
  }

  // Unlike requestSubmit, run works before the form is in the page.
  return Object.assign(form, { run, showError });
}
