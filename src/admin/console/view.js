// The search, the fleet and the page live in the URL's fragment, so that a view can be linked and reloaded.

/** @typedef {{ query: string, fleet: string, page: number }} View Pages count from 0 here, and from 1 in the URL. */

// This limit keeps the offset within the API's 32 bits.
const MOST_PAGES = 1_000_000;

const changes = new EventTarget();
let view = read();

window.addEventListener("hashchange", () => adopt(read()));

export function currentView() {
  return view;
}

/** @param {() => void} listener */
export function onViewChange(listener) {
  changes.addEventListener("change", listener);
}

/**
 * @param {Partial<View>} change
 * @param {"pushState" | "replaceState"} how
 */
export function changeView(change, how = "pushState") {
  const next = { ...view, ...change };
  const fragment = new URLSearchParams();
  if (next.query) fragment.set("q", next.query);
  if (next.fleet) fragment.set("fleet", next.fleet);
  if (next.page > 0) fragment.set("page", `${next.page + 1}`);
  const url = new URL(location.href);
  url.hash = fragment.toString();
  history[how](null, "", url);
  adopt(next);
}

/** @param {View} next */
function adopt(next) {
  view = next;
  changes.dispatchEvent(new Event("change"));
}

/** @returns {View} */
function read() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const page = Number.parseInt(fragment.get("page") ?? "", 10);
  return {
    query: fragment.get("q") ?? "",
    fleet: fragment.get("fleet") ?? "",
    page: page > 0 ? Math.min(page, MOST_PAGES) - 1 : 0,
  };
}
