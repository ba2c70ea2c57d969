// Builds and updates elements. Strings only ever become text nodes or attribute values.

const nodes = (children) => [children].flat(Infinity).filter((child) => child || child === 0)
  .map((child) => (child instanceof Node ? child : document.createTextNode(child)));

/** Makes an element. Children that are false, null or empty are left out, and so are such attributes. */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === 'function') element[name] = value;
    else if (value || value === 0) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Makes parent hold the children, touching only what differs, so that a poll disturbs neither focus nor
 * selected text. Of the handlers only onclick follows. An element is never reused for another data-key.
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((next, i) => {
    const current = parent.childNodes[i];
    if (!current) parent.append(next);
    else if (current.nodeName !== next.nodeName || current.dataset?.key !== next.dataset?.key) current.replaceWith(next);
    else if (next instanceof Element) patchElement(current, next);
    else if (current.data !== next.data) current.data = next.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(current, next) {
  for (const name of current.getAttributeNames()) {
    if (!next.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  current.onclick = next.onclick;
  if (next.type === 'checkbox') current.checked = next.checked;
  patch(current, [...next.childNodes]);
}
