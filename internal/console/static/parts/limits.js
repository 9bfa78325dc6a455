// The fields of a dialog that sets limits. They start with the limits in force, exactly.

import { h } from '../dom.js';
import { unitOf, units } from '../format.js';

const unitNames = { ms: 'milliseconds', s: 'seconds', min: 'minutes', h: 'hours', d: 'days' };

const limitInput = (name, value) => h('input', { name, type: 'number', min: 0, step: 1, value: value || '', placeholder: 'no limit' });

// rateField edits a rate: so many deliveries per a period in milliseconds. rateOf reads it.
export function rateField({ rate, per }) {
  const period = (rate && per) || units.s;
  const unit = unitOf(period);
  return h('div.rate',
    h('label', 'Deliveries', limitInput('rate', rate)),
    h('label', 'per', h('input', { name: 'per', type: 'number', min: 1, step: 1, required: true, value: period / units[unit] })),
    h('select', { name: 'unit', 'aria-label': 'Unit of the period' },
      Object.entries(unitNames).map(([value, name]) => h('option', { value, selected: value === unit }, name))));
}

// rateOf returns the rate in a form's values. A rate of 0 means no limit.
export const rateOf = (values) => ({ rate: Number(values.rate), per: Number(values.per) * units[values.unit] });

// limitFields edits a mailbox's limits. Its changes are only what the operator has edited,
// so that the other limit stays with the listeners that declare it.
export function limitFields(m) {
  return {
    concurrency: h('label', 'Messages in flight at once', limitInput('concurrency', m.concurrency)),
    rate: rateField(m),
    changes(values) {
      const concurrency = Number(values.concurrency);
      const { rate, per } = rateOf(values);
      const changes = {
        ...(concurrency !== m.concurrency && { concurrency }),
        ...((rate !== m.rate || (rate > 0 && per !== m.per)) && { rate, per }),
      };
      if (Object.keys(changes).length === 0) throw new Error('Nothing is changed: edit a limit, or cancel.');
      return changes;
    },
  };
}
