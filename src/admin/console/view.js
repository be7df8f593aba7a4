// The search, the fleet, the page and the linked route live in the URL's fragment, so that a view can be shared and
// reloaded.

import { h, set } from "./dom.js";

/**
 * @typedef {object} View
 * @property {string} query
 * @property {string} fleet
 * @property {number} page Pages count from 0 here, and from 1 in the URL.
 * @property {string} route The id of the route to scroll to. The page that holds it is shown, whatever `page` is.
 */

// This limit keeps the offset within the API's 32 bits.
const MOST_PAGES = 1_000_000;

/** @type {((isFromLink: boolean) => void)[]} */
const listeners = [];
let view = read();

window.addEventListener("hashchange", () => adopt(read(), true));

export function currentView() {
  return view;
}

/** @param {(isFromLink: boolean) => void} listener */
export function onViewChange(listener) {
  listeners.push(listener);
}

/**
 * Changes the view. The linked route is dropped, since it would hold the view on its own page.
 * @param {Partial<View>} change
 * @param {"pushState" | "replaceState"} how
 */
export function changeView(change, how = "pushState") {
  const next = { ...view, route: "", ...change };
  const url = new URL(location.href);
  url.hash = fragmentOf(next);
  history[how](null, "", url);
  adopt(next, false);
}

/**
 * Draws a link to the current view with a change.
 * @param {string} label
 * @param {Partial<View>} change
 */
export function viewLink(label, change) {
  const href = `#${fragmentOf({ ...view, page: 0, route: "", ...change })}`;
  const link = set(h("a", label), { href });
  // A link to the page's present URL causes no `hashchange`.
  link.onclick = () => {
    if (href === location.hash) adopt(view, true);
  };
  return link;
}

/**
 * @param {View} next
 * @param {boolean} isFromLink
 */
function adopt(next, isFromLink) {
  view = next;
  for (const listener of listeners) listener(isFromLink);
}

/** @param {View} view */
function fragmentOf({ query, fleet, page, route }) {
  const fragment = new URLSearchParams();
  if (query) fragment.set("q", query);
  if (fleet) fragment.set("fleet", fleet);
  if (page > 0) fragment.set("page", `${page + 1}`);
  if (route) fragment.set("route", route);
  return fragment.toString();
}

/** @returns {View} */
function read() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const page = Number.parseInt(fragment.get("page") ?? "", 10);
  return {
    query: fragment.get("q") ?? "",
    fleet: fragment.get("fleet") ?? "",
    page: page > 0 ? Math.min(page, MOST_PAGES) - 1 : 0,
    route: fragment.get("route") ?? "",
  };
}
