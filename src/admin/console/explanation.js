// Draws an explanation as the steps that the request would take.

/** @import { Child } from "./dom.js" */
/** @import { Candidate, Delivery, Explanation, Rule } from "./types.js" */

import { h } from "./dom.js";
import { drawMatch, sourceOf } from "./rule.js";
import { number, resourceName } from "./text.js";

const MOST_CANDIDATES = 10;

/**
 * @param {Explanation} explanation
 * @returns {Child[]}
 */
export function drawExplanation(explanation) {
  const { fleet, whyFleet, host, path, rule, policies, upstreams, location } = explanation;
  return [
    h(`p.outcome.${toneOf(explanation)}`, explanation.outcome),
    ...explanation.notes.map((note) => h("p.hint", note)),
    h(
      "dl.steps",
      step("Fleet", fleet && h("strong", fleet), whyFleet && h("p.quiet", whyFleet)),
      step("Host", host ? h("code", host) : "None matches"),
      step("Path", path && h("code", path)),
      step("Route", ...(rule ? drawRule(rule) : [])),
      step("Policies", ...policies.map(drawPolicy)),
      step("Upstream", ...upstreams.map(drawDelivery)),
      step("Location", location && h("code", location)),
    ),
    ...drawCandidates("Also match, and lose", explanation.shadowed),
    ...drawCandidates("Nearest misses", explanation.misses),
  ];
}

/** @param {Explanation["policies"][number]} policy */
function drawPolicy({ kind, summary, source }) {
  return h("p", h("span.chip", kind), " ", summary, source && h("span.quiet", ` from ${source}`));
}

/** @param {Explanation} explanation */
function toneOf({ status, upstreams }) {
  if (status >= 500 || (status === 0 && upstreams.length === 0)) return "bad";
  return status >= 400 ? "warn" : "good";
}

/**
 * Draws one step, or returns `false` if the step has no content.
 * @param {string} name
 * @param {...Child} content
 */
function step(name, ...content) {
  return content.some(Boolean) && h("div", h("dt", name), h("dd", ...content));
}

/** @param {Rule} rule */
function drawRule(rule) {
  const source = sourceOf(rule);
  return [drawMatch(rule), rule.resource && h("p", resourceName(rule.resource)), source && h("p.quiet", source)];
}

/** @param {Delivery} delivery */
function drawDelivery({ upstream: { address, weight, host, via }, path }) {
  return h(
    "div",
    h("p", address ? h("code", address) : "Unusable backend", weight > 0 && h("span.quiet", ` weight ${weight}`)),
    via && h("p.via", `through ${via}`),
    path && h("p.quiet", "gets ", h("code", path), host && ` with Host ${host}`),
  );
}

/**
 * @param {string} title
 * @param {Candidate[]} candidates
 */
function drawCandidates(title, candidates) {
  if (candidates.length === 0) return [];
  const items = candidates
    .slice(0, MOST_CANDIDATES)
    .map(({ fleet, host, rule, why }) =>
      h(
        "li",
        rule && drawMatch(rule),
        h("p", why),
        h(
          "p.quiet",
          [rule?.resource && resourceName(rule.resource), host, fleet || "no fleet"].filter(Boolean).join(" · "),
        ),
      ),
    );
  const hidden = candidates.length - items.length;
  return [h("h3", title), h("ul.candidates", ...items), hidden > 0 && h("p.quiet", `And ${number(hidden)} more`)];
}
