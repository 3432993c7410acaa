// Building elements. Strings only ever become text nodes or attribute values, never markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | ((event: any) => unknown)>} Settings */

/**
 * A function listens for the event of its name, and a name such as `--color` sets that CSS variable.
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Settings} settings
 * @param {Child[]} children
 */
function configure(element, settings, children) {
  for (const [name, value] of Object.entries(settings)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value !== false) element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
const present = (children) => children.flatMap((child) => (child ? [child] : []));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Settings} settings
 * @param {Child[]} children
 */
export const html = (tag, settings = {}, ...children) => configure(document.createElement(tag), settings, children);

/** @type {(tag: keyof SVGElementTagNameMap, settings: Settings, ...children: Child[]) => SVGElement} */
export const svg = (tag, settings, ...children) =>
  configure(document.createElementNS("http://www.w3.org/2000/svg", tag), settings, children);

/** @type {(parent: Element, ...children: Child[]) => void} */
export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/**
 * Like `fill`, but leaves alone what has not changed, and what the reader has selected.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const selection = getSelection();
  if (selection && !selection.isCollapsed && parent.contains(selection.anchorNode)) return;
  const fresh = /** @type {Element} */ (parent.cloneNode());
  fill(fresh, ...children);
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}
