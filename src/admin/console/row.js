// Draws one route of the diagram.

/** @import { Reading } from "./traffic.js" */
/** @import { FoundRoute, Refusal } from "./types.js" */

import { button, h, keyed, set } from "./dom.js";
import { explainExample } from "./explain.js";
import { drawFigures, drawTrouble } from "./figures.js";
import { plain, prose } from "./prose.js";
import { drawMatch, sourceOf } from "./rule.js";
import { resourceName } from "./text.js";
import { currentView, viewLink } from "./view.js";

/**
 * @param {FoundRoute} route
 * @param {{ reading?: Reading, refusal?: Refusal, withFigures: boolean }} resource The state of the route's resource.
 */
export function drawRow(route, { reading, refusal, withFigures }) {
  const { id, host, rule, example } = route;
  // A rule that cannot be built is still in the route table, where it answers with an error.
  const whyRefused = route.refusal || (rule.action?.kind === "Closed" && refusal?.message) || "";
  const hasOneMethod = rule.methods.length === 1 || rule.methods.join() === "GET,HEAD";
  const name = `${hasOneMethod ? `${rule.methods[0]} ` : ""}${host}${rule.path?.text ?? ""}`;
  const owner = set(h("span.quiet", rule.resource && resourceName(rule.resource)), { title: sourceOf(rule) });
  const chips = [
    whyRefused ? h("span.chip.bad", "Refused") : refusal && drawResourceRefusal(refusal),
    reading && drawTrouble(reading.route),
    ...rule.policies.map(({ kind, summary }) => set(h("span.chip", kind), { title: plain(summary) })),
  ];
  const isLinked = id === currentView().route;
  const row = h(
    "li.node.route",
    drawMatch(rule),
    h(
      "p.actions",
      set(viewLink("Link", { route: id }), { "aria-label": `Link to ${name}`, "aria-current": `${isLinked}` }),
      // No fleet could answer for a route that is assigned to none.
      route.fleet && example && button("Explain", () => explainExample(example), { "aria-label": `Explain ${name}` }),
    ),
    h("p.about", owner, ...chips.flatMap((chip) => (chip ? [" ", chip] : []))),
    whyRefused && h("p.message", ...prose(whyRefused)),
    // A rule without a path forwards connections, which are not counted as requests.
    reading && rule.path && (withFigures || isLinked) && drawResourceFigures(reading),
  );
  row.classList.toggle("linked", isLinked);
  row.classList.toggle("refused", whyRefused !== "");
  return keyed(id, row);
}

/**
 * Draws a chip for a rule that is served although its resource is refused.
 * @param {Refusal} refusal
 */
function drawResourceRefusal({ servesOlderForm, message }) {
  return set(h("span.chip.warn", servesOlderForm ? "Edit refused" : "Refused in part"), { title: plain(message) });
}

/**
 * Draws the figures with a caption, since they could otherwise be taken for those of this one rule.
 * @param {Reading} reading
 */
function drawResourceFigures(reading) {
  const caption = reading.route.requests > 0 && h("p.quiet", "All rules of this resource");
  return h("div.traffic", caption, drawFigures(reading));
}
