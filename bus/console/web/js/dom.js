// Builds elements. Text only ever becomes text nodes, never markup.

/** @typedef {Node | string | number | false | null | undefined | any[]} Child */
/** @typedef {Record<string, unknown>} Attributes */

const svgTags = new Set(["svg", "g", "path", "line", "text"]);

/**
 * @param {string} spec a tag, with any classes after dots
 * @param {Attributes} attributes a function is an event handler
 * @param {...Child} children
 * @returns {any}
 */
export function h(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const el = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  el.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(el, { [name]: value });
    else if (value !== false && value != null) el.setAttribute(name, value === true ? "" : String(value));
  }
  el.append(...nodes(children));
  return el;
}

/** @param {Child[]} children @returns {Node[]} */
function nodes(children) {
  return children.flatMap((c) => {
    if (Array.isArray(c)) return nodes(c);
    if (c === false || c == null || c === "") return [];
    return c instanceof Node ? c : document.createTextNode(String(c));
  });
}

/**
 * Gives parent these children, changing only what differs, so that focus and selections last.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const wanted = nodes(children), old = [...parent.childNodes];
  wanted.forEach((next, i) => {
    const now = old[i];
    if (!now) parent.append(next);
    else if (now.nodeName !== next.nodeName) now.replaceWith(next);
    else if (now instanceof Element && next instanceof Element) update(now, next);
    else if (now.nodeValue !== next.nodeValue) now.nodeValue = next.nodeValue;
  });
  old.slice(wanted.length).forEach((node) => node.remove());
}

/** @param {Element} now @param {Element} next */
function update(now, next) {
  for (const name of now.getAttributeNames()) if (!next.hasAttribute(name)) now.removeAttribute(name);
  for (const { name, value } of next.attributes) if (now.getAttribute(name) !== value) now.setAttribute(name, value);
  Object.assign(now, { onclick: /** @type {HTMLElement} */ (next).onclick });
  fill(now, [...next.childNodes]);
}
