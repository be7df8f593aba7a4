// Draws the last column of the diagram: the upstreams of a route, or Envoy's own answer.

/** @import { Reading } from "./traffic.js" */
/** @import { FoundRoute, Upstream } from "./types.js" */

import { backendTone, drawBackendHealth } from "./backend.js";
import { breakable, h, unseen } from "./dom.js";
import { prose } from "./prose.js";
import { percent } from "./text.js";

/** @typedef {{ style: string, title: string, detail?: string, via?: string }} Target */

/**
 * @param {FoundRoute} route
 * @returns {Target[]}
 */
export function targetsOf({ rule: { action }, refusal }) {
  if (refusal) return [{ style: "broken", title: "Not served" }];
  if (!action) return [];
  if (action.upstreams.length === 0) {
    return [{ style: action.kind === "Closed" ? "broken" : "answer", title: action.summary }];
  }
  const whole = action.upstreams.reduce((sum, { weight }) => sum + weight, 0);
  return action.upstreams.map((upstream) => upstreamTarget(upstream, whole));
}

/**
 * @param {FoundRoute} route
 * @param {Reading | undefined} reading
 */
export function drawTargets(route, reading) {
  return targetsOf(route).map(({ style, title, detail, via }) => {
    const isAddress = style === "upstream" || style === "tunnelled";
    return h(
      `li.node.target.${style}.${backendTone(reading, title)}`,
      unseen(isAddress ? "To upstream" : "Outcome:"),
      ...(isAddress ? [h("code", ...breakable(title))] : prose(title)),
      via && h("p.via", `through ${via}`),
      detail && h("p.quiet", detail),
      ...drawBackendHealth(reading, title),
    );
  });
}

/**
 * @param {Upstream} upstream
 * @param {number} whole The sum of the rule's weights.
 * @returns {Target}
 */
function upstreamTarget({ address, weight, via }, whole) {
  const detail = whole > 0 ? `weight ${percent(weight, whole)}` : "";
  if (!address) return { style: "broken", title: "Unusable backend", detail };
  return { style: via ? "tunnelled" : "upstream", title: address, detail, via };
}
