// Drops a click that was not meant for what it would hit: the second of a double click,
// and one on a button that an update has only just moved under the pointer.

const reactionTime = 500;
const reach = 8; // pixels

let pointer = null;
let blocked = null; // a spot, and the time from which it takes no click

// All clicks that the keyboard makes count as one spot.
const keyboard = { x: -Infinity, y: -Infinity };
const spotOf = (event) => (event.type === 'click' && event.detail === 0 ? keyboard : { x: event.clientX, y: event.clientY });
const isNear = (a, b) => a === b || Math.hypot(a.x - b.x, a.y - b.y) <= reach;

addEventListener('click', (event) => {
  if (!event.isTrusted) return;
  const spot = spotOf(event);
  if (blocked && isNear(spot, blocked.spot) && event.timeStamp - blocked.since < reactionTime) {
    event.preventDefault();
    event.stopPropagation();
  } else if (event.target.closest('button, a')) {
    blocked = { spot, since: event.timeStamp };
  }
}, true);

// Whoever moves on or types has seen the page as it is now.
addEventListener('pointermove', (event) => {
  const spot = spotOf(event);
  if (pointer && isNear(spot, pointer)) return;
  pointer = spot;
  if (blocked && !isNear(spot, blocked.spot)) blocked = null;
});
addEventListener('input', () => { blocked = null; });
addEventListener('keydown', (event) => {
  if (event.key !== 'Enter' && event.key !== ' ') blocked = null;
  else if (event.repeat && event.target.closest('button')) event.preventDefault();
});

const buttonUnderPointer = () => pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest('button');

// guardClicks runs an update of the page that the operator did not ask for.
export function guardClicks(update) {
  const before = buttonUnderPointer();
  update();
  const after = buttonUnderPointer();
  if (after && after !== before) blocked = { spot: pointer, since: performance.now() };
}
