// Draws one page of routes as a diagram. The diagram consists of nested lists, which a screen reader can follow, with
// wires drawn behind them.

/** @import { FoundRoute, Rule, Upstream } from "./types.js" */

import { button, h, keyed, part, patch, set } from "./dom.js";
import { explainExample } from "./explain.js";
import { drawMatch, sourceOf } from "./rule.js";
import { number, resourceName } from "./text.js";
import { drawWires } from "./wires.js";

/** @typedef {{ style: string, title: string, detail?: string, via?: string }} Target */

/** @type {Record<string, number>} */
const STEPS = { ArrowUp: -1, ArrowDown: 1 };

const tree = part("tree");

tree.addEventListener("keydown", (event) => {
  const step = STEPS[event.key];
  if (!step || !(event.target instanceof HTMLButtonElement)) return;
  const buttons = [...tree.querySelectorAll("button")];
  buttons[buttons.indexOf(event.target) + step]?.focus();
  event.preventDefault();
});

/** @param {FoundRoute[]} routes */
export function showPicture(routes) {
  part("picture").hidden = routes.length === 0;
  patch(tree, ...runs(routes, ({ fleet }) => fleet).map(drawFleet));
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
  const hosts = runs(routes, ({ port, host }) => `${port} ${host}`).map(drawHost);
  return keyed(
    key,
    h("li.of-fleet", h("div.node.fleet", unseen("Fleet"), h("strong", ...breakable(key))), h("ul", ...hosts)),
  );
}

/** @param {Run} run */
function drawHost({ key, first: { host, port }, routes }) {
  const node = h(
    "div.node.host",
    unseen("Host"),
    h("code", ...breakable(host)),
    host === "*" && h("span.quiet", " any host"),
    port > 0 && h("p.quiet", `port ${port}`),
  );
  const flows = runs(routes, ({ rule }) => JSON.stringify(targetsOf(rule))).map(drawFlow);
  return keyed(key, h("li.of-host", node, h("ul", ...flows)));
}

/**
 * Draws adjacent routes that have the same targets, so that they share the targets' nodes.
 * @param {Run} run
 */
function drawFlow({ key, first, routes }) {
  const targets = targetsOf(first.rule).map(drawTarget);
  return keyed(key, h("li.flow", h("ul.rules", ...routes.map(drawRoute)), h("ul.targets", ...targets)));
}

/** @param {FoundRoute} route */
function drawRoute({ host, rule, example }) {
  const hasOneMethod = rule.methods.length === 1 || rule.methods.join() === "GET,HEAD";
  const name = `${hasOneMethod ? `${rule.methods[0]} ` : ""}${host}${rule.path?.text ?? ""}`;
  const owner = rule.resource ? resourceName(rule.resource) : "";
  const chips = rule.policies.flatMap(({ kind, summary }) => [" ", set(h("span.chip", kind), { title: summary })]);
  return keyed(
    `${name} ${owner}`,
    h(
      "li.node.route",
      drawMatch(rule),
      h("p.about", set(h("span.quiet", owner), { title: sourceOf(rule) }), ...chips),
      example && button("Explain", () => explainExample(example), { "aria-label": `Explain ${name}` }),
    ),
  );
}

/**
 * @param {Rule} rule
 * @returns {Target[]}
 */
function targetsOf({ action }) {
  if (!action) return [];
  if (action.upstreams.length === 0) {
    return [{ style: action.kind === "Closed" ? "broken" : "answer", title: action.summary }];
  }
  const whole = action.upstreams.reduce((sum, { weight }) => sum + weight, 0);
  return action.upstreams.map((upstream) => upstreamTarget(upstream, whole));
}

/**
 * @param {Upstream} upstream
 * @param {number} whole The sum of the rule's weights.
 * @returns {Target}
 */
function upstreamTarget({ address, weight, via }, whole) {
  const detail = whole > 0 ? `${number(Math.round((1000 * weight) / whole) / 10)}% of requests` : "";
  if (!address) return { style: "broken", title: "Unusable backend", detail };
  return { style: via ? "tunnelled" : "upstream", title: address, detail, via };
}

/** @param {Target} target */
function drawTarget({ style, title, detail, via }) {
  const isAddress = style === "upstream" || style === "tunnelled";
  return h(
    `li.node.target.${style}`,
    unseen(isAddress ? "To upstream" : "Outcome:"),
    isAddress ? h("code", ...breakable(title)) : title,
    via && h("p.via", `through ${via}`),
    detail && h("p.quiet", detail),
  );
}

/**
 * Lets a name that is too long for its node wrap between its parts.
 * @param {string} name
 */
function breakable(name) {
  return name.split(/(?=[./][a-z])/).flatMap((piece, index) => [index > 0 && h("wbr"), piece]);
}

/**
 * Returns a hidden label that tells a screen reader which column a node is in.
 * @param {string} label
 */
function unseen(label) {
  return h("span.unseen", `${label} `);
}
