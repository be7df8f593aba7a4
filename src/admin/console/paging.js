// Draws long lists one page at a time.

import { button, h, part, patch, set } from "./dom.js";
import { hasWords, number } from "./text.js";

/**
 * Returns the index of the last page. Pages count from 0.
 * @param {number} total
 * @param {number} size
 */
export function lastPage(total, size) {
  return Math.max(0, Math.ceil(total / size) - 1);
}

/**
 * @param {HTMLElement} parent
 * @param {{ noun: string, page: number, size: number, total: number }} list
 * @param {(page: number) => void} turnTo
 */
export function showPager(parent, { noun, page, size, total }, turnTo) {
  if (total <= size) return patch(parent);
  const step = (/** @type {string} */ label, /** @type {number} */ to) => {
    const exists = to >= 0 && to <= lastPage(total, size);
    // The button uses `aria-disabled`, since `disabled` would make it lose the focus on the last page.
    return button(label, () => exists && turnTo(to), {
      "aria-label": `${label} ${noun}`,
      "aria-disabled": `${!exists}`,
    });
  };
  const range = `${number(page * size + 1)}–${number(Math.min(total, (page + 1) * size))} of ${number(total)}`;
  patch(parent, set(h("span.quiet", range), { role: "status" }), step("Previous", page - 1), step("Next", page + 1));
}

/**
 * Returns a function that draws a list in `#ID-list`. A filter and a pager appear in `#ID-tools` once the list is
 * longer than a page.
 * @template T
 * @param {{ id: string, noun: string, size: number, textOf: (item: T) => string, draw: (item: T) => HTMLElement }} list
 * @returns {(items: T[]) => void}
 */
export function pagedList({ id, noun, size, textOf, draw }) {
  const filter = document.createElement("input");
  set(filter, { type: "search", "aria-label": `Filter ${noun}`, placeholder: `Filter ${noun}`, spellcheck: "false" });
  const pager = h("div.pager");
  const tools = part(`${id}-tools`);
  tools.append(filter, pager);
  tools.hidden = true;

  /** @type {T[]} */
  let items = [];
  let page = 0;

  /** @param {number} wanted */
  function show(wanted) {
    const found = items.filter((item) => hasWords(textOf(item), filter.value));
    page = Math.min(wanted, lastPage(found.length, size));
    tools.hidden = items.length <= size && !filter.value && document.activeElement !== filter;
    if (found.length === 0) patch(pager, h("span.quiet", "None match"));
    else showPager(pager, { noun, page, size, total: found.length }, show);
    patch(part(`${id}-list`), ...found.slice(page * size, (page + 1) * size).map(draw));
  }

  filter.addEventListener("input", () => show(0));
  return (fresh) => {
    items = fresh;
    show(page);
  };
}
