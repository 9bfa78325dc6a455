// Says what history cannot have, and what to set so that it does.

import { h } from '../dom.js';
import { plural } from '../format.js';

const kindOf = (place) => (place.topic ? 'topic' : 'queue');

function remedy(named) {
  const places = named.length > 0 ? named : [{ name: 'NAME' }];
  const listed = places.map((place) => `  ${place.name}:\n    kind: ${kindOf(place)}\n    retain: 24h`);
  return h('div.remedies',
    h('div', h('p', 'In the eilbote.yaml of a service that uses them, or its Config:'),
      h('pre', { tabindex: 0 }, ['retain: 24h  # for new destinations', 'destinations:', ...listed].join('\n'))),
    h('div', h('p', 'Or at once, on the command line:'),
      h('pre', { tabindex: 0 }, places.map((place) => `eilbote ${kindOf(place)} create ${place.name} --retain 24h`).join('\n'))),
    h('p.muted', 'History starts from then on. It keeps bodies too, and closes the namespace to processes of the first release.'));
}

// retentionNotice returns nothing if every destination retains. With open it shows the remedy at once.
export function retentionNotice({ retained, unretained, named }, open = false) {
  if (retained === 0) {
    return h('div.notice.warn.retention', h('strong', 'No queue or topic retains its messages, so there is no history.'), remedy(named));
  }
  if (unretained === 0) return null;
  const names = named.slice(0, 5).map((place) => place.name);
  if (unretained > names.length) names.push(plural(unretained - names.length, 'other'));
  return h('details.notice.warn.retention', { open },
    h('summary', `Messages to ${new Intl.ListFormat('en').format(names)} are not retained, and would be missing here. `, h('strong', 'What to set')),
    remedy(named));
}
