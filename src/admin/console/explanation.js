// Draws an explanation as the steps that the request would take.

/** @import { Child } from "./dom.js" */
/** @import { Reading } from "./traffic.js" */
/** @import { Candidate, Delivery, Explanation, Policy, Rule } from "./types.js" */

import { backendTone, drawBackendHealth } from "./backend.js";
import { h, set } from "./dom.js";
import { drawCauses, drawFigures } from "./figures.js";
import { drawHint, prose } from "./prose.js";
import { drawMatch, sourceOf } from "./rule.js";
import { count, duration, latency, number, resourceName } from "./text.js";
import { readingOf } from "./traffic.js";

const MOST_CANDIDATES = 10;
// Figures change all the time, and a screen reader should not announce each change.
const SILENT = { "aria-live": "off" };

/**
 * @param {Explanation} explanation
 * @returns {Child[]}
 */
export function drawExplanation(explanation) {
  const { fleet, whyFleet, host, path, rule, policies, upstreams, location, live, misses } = explanation;
  const reading = readingOf(live?.traffic, fleet, explanation.resource);
  return [
    h(`p.outcome.${toneOf(explanation)}`, ...prose(explanation.outcome)),
    ...explanation.problems.map(drawProblem),
    set(h("div", ...(live?.problems ?? []).map(drawProblem), ...(live?.traffic?.gaps ?? []).map(drawHint)), SILENT),
    ...explanation.notes.map(drawHint),
    h(
      "dl.steps",
      step("Fleet", fleet && h("strong", fleet), whyFleet && h("p.quiet", ...prose(whyFleet))),
      step("Host", host ? h("code", host) : "None matches"),
      step("Path", path && h("code", path)),
      step("Route", ...(rule ? drawRule(rule) : [])),
      step("Policies", ...policies.map(drawPolicy)),
      step("Upstream", ...upstreams.map((delivery) => drawDelivery(delivery, reading))),
      step("Location", location && h("code", location)),
    ),
    reading && rule?.path && drawTraffic(reading),
    ...drawCandidates("Also match, and lose", explanation.shadowed, explanation.shadowedTotal),
    ...drawCandidates("Nearest misses", misses, misses.length),
  ];
}

/** @param {Explanation} explanation */
function toneOf({ status, upstreams, problems, live }) {
  const hasProblem = problems.length > 0 || (live?.problems ?? []).length > 0;
  if (hasProblem || status >= 500 || (status === 0 && upstreams.length === 0)) return "bad";
  if (status >= 400) return "warn";
  // The route could be failing on the Envoys whose requests are not counted.
  return live?.traffic?.gaps.length ? "unknown" : "good";
}

/** @param {string} problem */
function drawProblem(problem) {
  return h("p.problem", ...prose(problem));
}

/** @param {Policy} policy */
function drawPolicy({ kind, summary, source }) {
  return h("p", h("span.chip", kind), " ", ...prose(summary), source && h("span.quiet", ` from ${source}`));
}

/** @param {Reading} reading */
function drawTraffic(reading) {
  const { requests, p50Millis } = reading.route;
  const totals = `${count(requests, "request")} in the last ${duration(reading.traffic.windowSeconds)}`;
  const section = h(
    "div.traffic",
    h("h3", "Traffic of the whole resource"),
    drawFigures(reading),
    requests > 0 && h("p.quiet", `${totals}, median ${latency(p50Millis)}`),
    drawCauses(reading),
  );
  return set(section, SILENT);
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

/**
 * @param {Delivery} delivery
 * @param {Reading | undefined} reading
 */
function drawDelivery({ upstream: { address, weight, host, via }, path }, reading) {
  return h(
    "div",
    h("p", address ? h("code", address) : "Unusable backend", weight > 0 && h("span.quiet", ` weight ${weight}`)),
    via && h("p.via", `through ${via}`),
    path && h("p.quiet", "gets ", h("code", path), host && ` with Host ${host}`),
    set(h(`div.health.${backendTone(reading, address)}`, ...drawBackendHealth(reading, address)), SILENT),
  );
}

/**
 * @param {string} title
 * @param {Candidate[]} candidates
 * @param {number} total The server lists only the first candidates, so there may be more than it has sent.
 */
function drawCandidates(title, candidates, total) {
  if (candidates.length === 0) return [];
  const items = candidates
    .slice(0, MOST_CANDIDATES)
    .map(({ fleet, host, rule, why }) =>
      h(
        "li",
        rule && drawMatch(rule),
        h("p", ...prose(why)),
        h(
          "p.quiet",
          [rule?.resource && resourceName(rule.resource), host, fleet || "no fleet"].filter(Boolean).join(" · "),
        ),
      ),
    );
  const hidden = total - items.length;
  return [h("h3", title), h("ul.candidates", ...items), hidden > 0 && h("p.quiet", `And ${number(hidden)} more`)];
}
