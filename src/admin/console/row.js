// Draws one route of the diagram.

/** @import { Reading } from "./traffic.js" */
/** @import { FoundRoute } from "./types.js" */

import { button, h, keyed, set } from "./dom.js";
import { explainExample } from "./explain.js";
import { drawFigures, drawTrouble } from "./figures.js";
import { plain, prose } from "./prose.js";
import { drawMatch, sourceOf } from "./rule.js";
import { resourceName } from "./text.js";
import { currentView, viewLink } from "./view.js";

/**
 * @param {FoundRoute} route
 * @param {Reading | undefined} reading
 * @param {boolean} withFigures
 */
export function drawRow({ id, host, rule, example, refusal }, reading, withFigures) {
  const hasOneMethod = rule.methods.length === 1 || rule.methods.join() === "GET,HEAD";
  const name = `${hasOneMethod ? `${rule.methods[0]} ` : ""}${host}${rule.path?.text ?? ""}`;
  const owner = set(h("span.quiet", rule.resource && resourceName(rule.resource)), { title: sourceOf(rule) });
  const chips = [
    refusal ? h("span.chip.bad", "Refused") : reading && drawTrouble(reading.route),
    ...rule.policies.map(({ kind, summary }) => set(h("span.chip", kind), { title: plain(summary) })),
  ];
  const isLinked = id === currentView().route;
  const row = h(
    "li.node.route",
    drawMatch(rule),
    h(
      "p.actions",
      set(viewLink("Link", { route: id }), { "aria-label": `Link to ${name}`, "aria-current": `${isLinked}` }),
      example && button("Explain", () => explainExample(example), { "aria-label": `Explain ${name}` }),
    ),
    h("p.about", owner, ...chips.flatMap((chip) => (chip ? [" ", chip] : []))),
    refusal && h("p.message", ...prose(refusal)),
    // A rule without a path forwards connections, which are not counted as requests.
    reading && rule.path && (withFigures || isLinked) && drawResourceFigures(reading),
  );
  row.classList.toggle("linked", isLinked);
  row.classList.toggle("refused", refusal !== "");
  return keyed(id, row);
}

/**
 * Draws the figures with a caption, since they could otherwise be taken for those of this one rule.
 * @param {Reading} reading
 */
function drawResourceFigures(reading) {
  const caption = reading.route.requests > 0 && h("p.quiet", "All rules of this resource");
  return h("div.traffic", caption, drawFigures(reading));
}
