// Scrolls to the route or the search that a link names.

import { part } from "./dom.js";
import { currentView } from "./view.js";

/**
 * Scrolls to what the link names. The figures make the rows taller, so it scrolls again once they are drawn, unless the
 * user has moved on by then.
 * @param {Promise<void>} figures
 */
export async function followLink(figures) {
  // A row whose own link was just clicked has the focus, and it should stay under the pointer.
  const block = part("tree").querySelector(".linked:focus-within") ? "nearest" : "center";
  scrollToLinked(block);
  const view = currentView();
  const userActed = new AbortController();
  for (const input of ["wheel", "pointerdown", "keydown"]) {
    window.addEventListener(input, () => userActed.abort(), { signal: userActed.signal });
  }
  await figures;
  if (!userActed.signal.aborted && view === currentView()) scrollToLinked(block);
  userActed.abort();
}

/** @param {ScrollLogicalPosition} block */
function scrollToLinked(block) {
  const { query, page, route } = currentView();
  const row = part("tree").querySelector(".linked");
  row?.scrollIntoView({ block });
  if (row) row.querySelector("a")?.focus({ preventScroll: true });
  else if (query || page > 0 || route) part("routes").scrollIntoView();
}
