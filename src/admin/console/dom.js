// Builds and updates elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Element | string | false | null | undefined} Child */

/**
 * @param {string} name A tag, and then classes, as in `span.chip.bad`.
 * @param {...Child} children
 */
export function h(name, ...children) {
  const [tag = "", ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  element.append(...present(children));
  return element;
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {...Child} children
 */
export function svg(tag, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.append(...present(children));
  return element;
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, string>} attributes
 */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/**
 * Gives an element a key, by which `patch` recognises it when its siblings are added or removed.
 * @param {string} key
 * @param {HTMLElement} element
 */
export function keyed(key, element) {
  return set(element, { "data-key": key });
}

/**
 * @param {string} label
 * @param {(event: MouseEvent) => void} onClick
 * @param {Record<string, string>} attributes
 */
export function button(label, onClick, attributes = {}) {
  const element = set(h("button", label), { type: "button", ...attributes });
  element.onclick = onClick;
  return element;
}

/**
 * Lets a name that is too long for its box wrap between its parts.
 * @param {string} name
 */
export function breakable(name) {
  return name.split(/(?=[./][a-z])/).flatMap((piece, index) => [index > 0 && h("wbr"), piece]);
}

/**
 * Returns a label that only a screen reader gets, in place of what the layout shows.
 * @param {string} label
 */
export function unseen(label) {
  return h("span.unseen", `${label} `);
}

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page lacks #${id}`);
}

/** @param {string} id */
export function part(id) {
  return byId(id, HTMLElement);
}

/**
 * Makes an element's content equal to `children`. Only what differs is touched, so focus and selection survive.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  const nodes = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  patchChildren(parent, nodes);
  // An element loses the focus when it is moved.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * @param {HTMLSelectElement} select
 * @param {string} blank The label of the empty value.
 * @param {string[]} values
 * @param {string} chosen The selected value, which is offered even if it is not among `values`.
 */
export function setOptions(select, blank, values, chosen) {
  const all = [...new Set(["", ...values, chosen])];
  patch(select, ...all.map((value) => keyed(value, new Option(value || blank, value))));
  if (select.value !== chosen) select.value = chosen;
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Element | string)[]} */ (children.filter(Boolean));
}

/** @param {Node} node */
function identity(node) {
  return node instanceof HTMLElement ? `${node.nodeName} ${node.dataset.key ?? ""}` : node.nodeName;
}

/**
 * @param {Element} parent
 * @param {ChildNode[]} wanted
 */
function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old) patchNode(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function patchNode(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
  patchChildren(old, [...fresh.childNodes]);
}
