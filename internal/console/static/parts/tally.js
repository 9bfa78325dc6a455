// The count of what a selector matches in a dead queue, added up step by step.

import { get } from '../api.js';
import { address } from '../model.js';

const mostValues = 50; // that are kept for one place in an error

function addValues(slot, { values, many }) {
  slot.many ||= many;
  for (const [value, n] of Object.entries(values)) {
    if (slot.values.size < mostValues || slot.values.has(value)) slot.values.set(value, (slot.values.get(value) ?? 0) + n);
    else slot.many = true;
  }
}

function addGroup(groups, more) {
  const key = more.conditions.join(' AND ');
  if (!groups.has(key)) groups.set(key, { ...more, key, count: 0, slots: more.slots.map(({ property }) => ({ property, values: new Map() })) });
  const group = groups.get(key);
  group.count += more.count;
  group.first = Math.min(group.first, more.first);
  group.last = Math.max(group.last, more.last);
  more.slots.forEach((slot, i) => addValues(group.slots[i], slot));
}

// After each step, a tally is exact for the messages up to its cursor.
export class Tally {
  groups = new Map();
  ranked = []; // the groups, the largest first
  sample = [];
  count = 0;
  notDead = 0;
  read = 0;
  cursor = '';
  done = false;
  isSpent = false; // a replay or a drop has followed

  constructor(queue, selector) {
    this.queue = queue;
    this.selector = selector;
  }

  // isOutdated takes the queue as it is now.
  isOutdated(queue) {
    return this.isSpent || queue.in !== this.queue.in || queue.out !== this.queue.out;
  }

  async step(signal) {
    const step = await get('dead', { ...address(this.queue), selector: this.selector, cursor: this.cursor }, signal);
    for (const group of step.groups) {
      addGroup(this.groups, group);
      this.count += group.count;
    }
    this.ranked = [...this.groups.values()].sort((a, b) => b.count - a.count || b.last - a.last);
    if (this.sample.length === 0) this.sample = step.sample;
    this.notDead += step.notDead;
    this.read += step.read;
    this.cursor = step.cursor;
    this.done = step.done;
  }
}
