// Searches and pages the routes. The server does both, so the browser never holds more than a page.

/** @import { FoundRoutes, Refusal, Status } from "./types.js" */

import { liveQuery } from "./api.js";
import { byId, h, part, patch, setOptions } from "./dom.js";
import { followLink } from "./link.js";
import { lastPage, showPager } from "./paging.js";
import { showPicture } from "./picture.js";
import { drawHint, prose } from "./prose.js";
import { count, hasWords, resourceName } from "./text.js";
import { changeView, currentView, onViewChange } from "./view.js";

const PAGE_SIZE = 50;
const MOST_REFUSALS = 3;
const TYPING_PAUSE_MS = 80;

const queryBox = byId("query", HTMLInputElement);
const fleetBox = byId("search-fleet", HTMLSelectElement);
const results = liveQuery("SearchRoutes", {
  request() {
    const { query, fleet, page, route } = currentView();
    return { query, fleet, offset: page * PAGE_SIZE, limit: PAGE_SIZE, aroundId: route };
  },
  onReply: show,
  onError: (message) => showNoResult(h("span.state.bad", "The search failed: ", ...prose(message))),
  onSlow: () => showNoResult(h("span.state", "Waiting for fleetgate")),
});

/** @type {string[]} */
let fleets = [];
/** @type {Refusal[]} */
let refusals = [];
let typing = 0;
/** The view whose results are on the page, as JSON. */
let shownView = "";
/** Whether the page has yet to scroll to what a link names. The URL that opened the page is such a link. */
let isFollowingLink = true;

queryBox.addEventListener("input", () => {
  clearTimeout(typing);
  typing = window.setTimeout(() => submit("replaceState"), TYPING_PAUSE_MS);
});
fleetBox.addEventListener("change", () => submit("pushState"));
part("search").addEventListener("submit", (event) => {
  event.preventDefault();
  submit("replaceState");
});
document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  queryBox.focus();
  queryBox.select();
});
onViewChange((isFromLink) => {
  isFollowingLink = isFromLink;
  fillForm();
  results.ask();
  if (!currentView().route && part("routes").getBoundingClientRect().top < 0) part("routes").scrollIntoView();
});
fillForm();

/**
 * @param {Status} status
 * @param {boolean} routingChanged
 */
export function refreshSearch(status, routingChanged) {
  fleets = status.fleets.map(({ id }) => id);
  refusals = status.refusals;
  setOptions(fleetBox, "All fleets", fleets, currentView().fleet);
  results.refresh(routingChanged);
}

/** @param {"pushState" | "replaceState"} how */
function submit(how) {
  clearTimeout(typing);
  typing = 0;
  changeView({ query: queryBox.value, fleet: fleetBox.value, page: 0 }, how);
}

function fillForm() {
  const { query, fleet } = currentView();
  if (!typing && queryBox.value !== query) queryBox.value = query;
  setOptions(fleetBox, "All fleets", fleets, fleet);
}

/** @param {FoundRoutes} found */
function show({ routes, total, offset }) {
  const { query, fleet, page, route } = currentView();
  const last = lastPage(total, PAGE_SIZE);
  if (page > last) return changeView({ page: last, route }, "replaceState");
  shownView = JSON.stringify(currentView());
  const amount = total > 0 ? count(total, "route") : "No routes";
  patch(part("routes-summary"), `${amount}${fleet && ` on ${fleet}`}${query.trim() && ` for “${query.trim()}”`}`);
  const isLinkBroken = route !== "" && !routes.some(({ id }) => id === route);
  patch(
    part("routes-note"),
    isLinkBroken && drawHint("The route that this link names has been changed or deleted."),
    ...(total === 0 && query.trim() ? drawRefusals(query) : []),
  );
  const list = { noun: "routes", page: Math.floor(offset / PAGE_SIZE), size: PAGE_SIZE, total };
  showPager(part("routes-pager"), list, (to) => changeView({ page: to }));
  const figures = showPicture(routes);
  if (isFollowingLink) followLink(figures);
  isFollowingLink = false;
}

/**
 * Draws the refusals of the resources that a search names. A resource that cannot be parsed has no rule to be found.
 * @param {string} query
 */
function drawRefusals(query) {
  return refusals
    .filter((refusal) => hasWords(resourceName(refusal), query))
    .slice(0, MOST_REFUSALS)
    .map((refusal) => drawHint(`${resourceName(refusal)} is refused: ${refusal.message}`));
}

/**
 * Says why there is no new result. The rows stay only if they are an earlier result of the same search.
 * @param {HTMLElement} reason
 */
function showNoResult(reason) {
  patch(part("routes-summary"), reason);
  if (shownView === JSON.stringify(currentView())) return;
  shownView = "";
  patch(part("routes-note"));
  patch(part("routes-pager"));
  showPicture([]);
}
