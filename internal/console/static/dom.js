// Builds and updates elements. Data enters the page only here, as text nodes and attributes.

// Control characters, and those that reorder text, could hide or fake what a message says.
const invisible = /\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function visible(text) {
  return String(text).replace(invisible, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, '0')}`;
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
    else if (name.startsWith('on')) element[name] = value;
    else element.setAttribute(name, value === true ? '' : value);
  }
  if (classes.length > 0) element.setAttribute('class', classes.join(' '));
  element.append(...nodes(children));
  return element;
}

// h('a.button', { href }, 'Open') makes an element. The attributes are optional.
export const h = (description, ...children) => build('http://www.w3.org/1999/xhtml', description, children);

export const svg = (description, ...children) => build('http://www.w3.org/2000/svg', description, children);

// patch makes an element's children look like the given ones and touches only what
// differs, so that focus, selected text and a click in progress survive an update.
export function patch(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element) patchElement(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(old, node) {
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = node.onclick;
  patch(old, ...node.childNodes);
}
