// Builds and updates elements. Data enters the page only here, as text nodes and attributes.

// Control characters, and those that reorder text or have no width, could hide or fake what a message says.
const invisible = /\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\p{Bidi_Control}]/gu;

function visible(text) {
  return String(text).replace(invisible, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, '0')}` : `\\x${code.padStart(2, '0')}`;
  });
}

const isAbsent = (value) => value === false || value === null || value === undefined;

function nodes(children) {
  return [children].flat(Infinity).filter((child) => !isAbsent(child) && child !== '')
    .map((child) => (child instanceof Node ? child : document.createTextNode(visible(child))));
}

function build(namespace, description, children) {
  const [tag, ...classes] = description.split('.');
  const element = document.createElementNS(namespace, tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (isAbsent(value)) continue;
    if (name === 'class') classes.push(value);
    else if (name === 'key') element.dataset.key = JSON.stringify(value);
    else if (name.startsWith('on')) element[name] = value;
    else element.setAttribute(name, value === true ? '' : value);
  }
  if (classes.length > 0) element.setAttribute('class', classes.join(' '));
  element.append(...nodes(children));
  return element;
}

// h('a.button', { href }, 'Open') makes an element. The attributes are optional.
// Among them, key is any JSON value that tells patch what the element stands for.
export const h = (description, ...children) => build('http://www.w3.org/1999/xhtml', description, children);

export const svg = (description, ...children) => build('http://www.w3.org/2000/svg', description, children);

const keyOf = (node) => node.dataset?.key;

// patch makes an element's children look like the given ones and touches only what
// differs, so that focus, selected text and a click in progress survive an update.
//
// A child with a key stands for one thing: it moves with that thing, and is never
// reused for another. Children without a key are reused in their order.
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, nodes(children));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true }); // it was moved
}

function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  for (const candidates of spare.values()) candidates.reverse();
  const kept = wanted.map((node) => {
    const old = spare.get(keyOf(node))?.pop();
    if (old?.nodeName !== node.nodeName) return node;
    if (old instanceof Element) patchElement(old, node);
    else if (old.data !== node.data) old.data = node.data;
    return old;
  });
  const staying = new Set(kept);
  for (const old of [...parent.childNodes]) {
    if (!staying.has(old)) old.remove();
  }
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchElement(old, node) {
  if (old === node) return;
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = node.onclick;
  patchChildren(old, [...node.childNodes]);
}
