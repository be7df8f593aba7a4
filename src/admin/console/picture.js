// Draws one page of routes as a diagram, with their traffic. The diagram consists of nested lists, which a screen reader
// can follow, with wires drawn behind them.

/** @import { FoundRoute, Refusal, Status, Traffic } from "./types.js" */

import { liveQuery } from "./api.js";
import { breakable, h, keyed, part, patch, unseen } from "./dom.js";
import { prose } from "./prose.js";
import { drawRow } from "./row.js";
import { drawTargets, targetsOf } from "./targets.js";
import { duration, resourceName } from "./text.js";
import { MAX_AGE_MS, readingOf } from "./traffic.js";
import { drawWires } from "./wires.js";

/** @type {Record<string, number>} */
const STEPS = { ArrowUp: -1, ArrowDown: 1 };

const tree = part("tree");

/** @type {FoundRoute[]} */
let shown = [];
/** @type {Traffic | undefined} */
let traffic;
/** @type {Map<string, Refusal>} The key is the name of the resource. */
let refusals = new Map();

const figures = liveQuery("GetTraffic", {
  request() {
    const served = shown.flatMap(({ rule, refusal }) => (rule.resource && !refusal ? [rule.resource] : []));
    const resources = [...new Map(served.map((resource) => [resourceName(resource), resource])).values()];
    // An empty list would ask for every route.
    return resources.length > 0 ? { resources, withPeriods: true } : undefined;
  },
  onReply(fresh) {
    const scope = `The figures cover the last ${duration(fresh.windowSeconds)}.`;
    showTraffic(fresh, scope, fresh.gaps.length > 0 && h("span.state.warn", "Some requests are not counted."));
  },
  onError: (message) => showTraffic(undefined, h("span.state.bad", "There are no figures: ", ...prose(message))),
  onSlow: () => showTraffic(traffic, h("span.state.warn", "Waiting for new figures")),
  maxAgeMs: MAX_AGE_MS,
});

tree.addEventListener("keydown", (event) => {
  const step = STEPS[event.key];
  if (!step || !(event.target instanceof HTMLElement)) return;
  const peers = /** @type {HTMLElement[]} */ ([...tree.querySelectorAll(event.target.localName)]);
  peers[peers.indexOf(event.target) + step]?.focus();
  event.preventDefault();
});

/**
 * Draws the routes at once. The promise resolves when their figures are drawn too.
 * @param {FoundRoute[]} routes
 */
export function showPicture(routes) {
  shown = routes;
  part("figures-note").hidden = routes.every(({ refusal }) => refusal);
  draw();
  return figures.ask();
}

/** @param {Status} status */
export function refreshPicture(status) {
  refusals = new Map(status.refusals.map((refusal) => [resourceName(refusal), refusal]));
  // A change of the routing leads to a new search, and so to `showPicture`.
  figures.refresh(false);
}

/**
 * @param {Traffic | undefined} fresh
 * @param {...import("./dom.js").Child} caption
 */
function showTraffic(fresh, ...caption) {
  traffic = fresh;
  patch(part("figures-note"), ...caption);
  draw();
}

function draw() {
  part("picture").hidden = shown.length === 0;
  patch(tree, ...runs(shown, ({ fleet }) => fleet).map(drawFleet));
  drawWires();
}

/**
 * Groups the routes by key. Only adjacent routes are grouped, since the order of rules is their precedence.
 * @param {FoundRoute[]} routes
 * @param {(route: FoundRoute) => string} keyOf
 */
function runs(routes, keyOf) {
  /** @type {{ key: string, first: FoundRoute, routes: FoundRoute[] }[]} */
  const found = [];
  for (const route of routes) {
    const key = keyOf(route);
    const last = found.at(-1);
    if (last?.key === key) last.routes.push(route);
    else found.push({ key, first: route, routes: [route] });
  }
  return found;
}

/** @typedef {ReturnType<typeof runs>[number]} Run */

/** @param {Run} run */
function drawFleet({ key, routes }) {
  const node = key
    ? h("div.node.fleet", unseen("Fleet"), h("strong", ...breakable(key)))
    : h("div.node.fleet.bad", h("strong", "No fleet"));
  const hosts = runs(routes, ({ port, host }) => `${port} ${host}`).map(drawHost);
  return keyed(key, h("li.of-fleet", node, h("ul", ...hosts)));
}

/** @param {Run} run */
function drawHost({ key, first: { host, port }, routes }) {
  const node = h(
    "div.node.host",
    unseen("Host"),
    host ? h("code", ...breakable(host)) : h("span.quiet", "Unknown"),
    host === "*" && h("span.quiet", " any host"),
    port > 0 && h("p.quiet", `port ${port}`),
  );
  // Envoy reports on whole resources, so only the first rule of each has the figures.
  const firsts = [...Map.groupBy(routes, ownerOf).values()].flatMap((rules) => rules.slice(0, 1));
  const flows = runs(routes, (route) => JSON.stringify([ownerOf(route), targetsOf(route)]));
  return keyed(key, h("li.of-host", node, h("ul", ...flows.map((flow) => drawFlow(flow, firsts)))));
}

/**
 * Draws a resource's adjacent routes that have the same targets, so that they share the targets' nodes.
 * @param {Run} run
 * @param {FoundRoute[]} withFigures
 */
function drawFlow({ key, first, routes }, withFigures) {
  const reading = first.refusal ? undefined : readingOf(traffic, first.fleet, first.rule.resource);
  const refusal = refusals.get(first.rule.resource ? resourceName(first.rule.resource) : "");
  const rows = routes.map((route) => drawRow(route, { reading, refusal, withFigures: withFigures.includes(route) }));
  return keyed(key, h("li.flow", h("ul.rules", ...rows), h("ul.targets", ...drawTargets(first, reading))));
}

/** @param {FoundRoute} route */
function ownerOf({ rule, refusal }) {
  return `${rule.resource && resourceName(rule.resource)} ${refusal ? "refused" : "served"}`;
}
