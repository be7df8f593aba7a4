// Searches and pages the routes. The server does both, so the browser never holds more than a page.

/** @import { FoundRoutes, Status } from "./types.js" */

import { latestOnly } from "./api.js";
import { byId, h, part, patch, setOptions } from "./dom.js";
import { lastPage, showPager } from "./paging.js";
import { showPicture } from "./picture.js";
import { count } from "./text.js";
import { changeView, currentView, onViewChange } from "./view.js";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 80;

const queryBox = byId("query", HTMLInputElement);
const fleetBox = byId("search-fleet", HTMLSelectElement);
const request = latestOnly("SearchRoutes", show, showError);

/** @type {string[]} */
let fleets = [];
let hasFailed = false;
let typing = 0;

queryBox.addEventListener("input", () => {
  clearTimeout(typing);
  typing = window.setTimeout(() => submit("replaceState"), TYPING_PAUSE_MS);
});
fleetBox.addEventListener("change", () => submit("pushState"));
part("search").addEventListener("submit", (event) => {
  event.preventDefault();
  submit("replaceState");
});
onViewChange(() => {
  fillForm();
  search();
  if (part("routes").getBoundingClientRect().top < 0) part("routes").scrollIntoView();
});
fillForm();

/**
 * @param {Status} status
 * @param {boolean} routingChanged
 */
export function refreshSearch(status, routingChanged) {
  fleets = status.fleets.map(({ id }) => id);
  setOptions(fleetBox, "All fleets", fleets, currentView().fleet);
  if (routingChanged || hasFailed) search();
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

function search() {
  const { query, fleet, page } = currentView();
  hasFailed = false;
  request({ query, fleet, offset: page * PAGE_SIZE, limit: PAGE_SIZE });
}

/** @param {FoundRoutes} found */
function show({ routes, total }) {
  const { query, fleet, page } = currentView();
  const last = lastPage(total, PAGE_SIZE);
  if (page > last) return changeView({ page: last }, "replaceState");
  const amount = total > 0 ? count(total, "route") : "No routes";
  patch(part("routes-summary"), `${amount}${fleet && ` on ${fleet}`}${query.trim() && ` for “${query.trim()}”`}`);
  showPager(part("routes-pager"), { noun: "routes", page, size: PAGE_SIZE, total }, (to) => changeView({ page: to }));
  showPicture(routes);
}

/** @param {string} message */
function showError(message) {
  hasFailed = true;
  patch(part("routes-summary"), h("span.state.bad", `The search failed: ${message}`));
}
