// What the views of sagas share about an instance.

import { link } from '../model.js';
import { badge } from './widgets.js';

export const instanceLink = (saga, key) => link('saga', { saga, key });

export function instanceBadges({ stuck, outcome, started }) {
  const stage = started ? { text: 'running', tone: 'info' } : { text: 'not started', tone: 'quiet' };
  return [badge(stuck && { text: 'stuck', tone: 'bad' }), badge(outcome ? { text: `ended: ${outcome}`, tone: 'quiet' } : stage)];
}
