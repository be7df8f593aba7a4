// The Explain form. Its headers may hold tokens, so what is typed here is never stored or put in the URL.

/** @import { ExplainRequest, Status } from "./types.js" */

import { liveQuery } from "./api.js";
import { byId, h, part, patch, setOptions } from "./dom.js";
import { drawExplanation } from "./explanation.js";
import { prose } from "./prose.js";
import { MAX_AGE_MS } from "./traffic.js";

const methodBox = byId("explain-method", HTMLInputElement);
const urlBox = byId("explain-url", HTMLInputElement);
const headersBox = byId("explain-headers", HTMLTextAreaElement);
const fleetBox = byId("explain-fleet", HTMLSelectElement);
const result = part("explanation");

const answer = liveQuery("Explain", {
  request: () => asked,
  onReply: (explanation) => show(...drawExplanation(explanation)),
  onError: (message) => show(h("p.outcome.bad", ...prose(message))),
  onSlow() {
    if (answered !== asked) show(h("p.outcome", "Waiting for fleetgate"));
  },
  maxAgeMs: MAX_AGE_MS,
});

/** @type {ExplainRequest | undefined} */
let asked;
/** @type {ExplainRequest | undefined} The question that the panel is about. */
let answered;
/** @type {Element | null} The route's Explain button that filled in the form. */
let opener = null;

part("explain-form").addEventListener("submit", (event) => {
  event.preventDefault();
  submit(fleetBox.value);
});
part("explain").addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && opener instanceof HTMLElement) opener.focus();
});

/**
 * @param {Status} status
 * @param {boolean} routingChanged
 */
export function refreshExplain(status, routingChanged) {
  const fleets = status.fleets.map(({ id }) => id);
  setOptions(fleetBox, "Automatic", fleets, fleetBox.value);
  answer.refresh(routingChanged);
}

/** @param {ExplainRequest} example */
export async function explainExample({ fleet, method, url, headers }) {
  opener = document.activeElement;
  methodBox.value = method;
  urlBox.value = url;
  headersBox.value = headers.join("\n");
  // The route's fleet holds for this question only. The next URL may belong to another fleet.
  fleetBox.value = "";
  await submit(fleet);
  if (document.activeElement === opener) result.focus({ preventScroll: true });
}

/** @param {string} fleet */
function submit(fleet) {
  asked = {
    fleet,
    method: methodBox.value.trim() || "GET",
    url: urlBox.value.trim(),
    headers: headersBox.value.split("\n").filter((line) => line.trim()),
  };
  return answer.ask();
}

/**
 * Fills the panel. It scrolls into view for a new question, but not when the same answer is renewed.
 * @param {...import("./dom.js").Child} content
 */
function show(...content) {
  patch(result, ...content);
  if (answered !== asked) result.firstElementChild?.scrollIntoView({ block: "nearest" });
  answered = asked;
}
