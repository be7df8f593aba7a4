// The Explain form. Its headers may hold tokens, so what is typed here is never stored or put in the URL.

/** @import { ExplainRequest, Status } from "./types.js" */

import { latestOnly } from "./api.js";
import { byId, h, part, patch, setOptions } from "./dom.js";
import { drawExplanation } from "./explanation.js";

const methodBox = byId("explain-method", HTMLInputElement);
const urlBox = byId("explain-url", HTMLInputElement);
const headersBox = byId("explain-headers", HTMLTextAreaElement);
const fleetBox = byId("explain-fleet", HTMLSelectElement);
const result = part("explanation");

const request = latestOnly(
  "Explain",
  (explanation) => patch(result, ...drawExplanation(explanation)),
  (message) => patch(result, h("p.outcome.bad", message)),
);

/** @type {string[]} */
let fleets = [];
/** @type {ExplainRequest | undefined} */
let asked;
/** @type {Element | null} The route's Explain button that filled in the form. */
let opener = null;

part("explain-form").addEventListener("submit", (event) => {
  event.preventDefault();
  submit();
});
part("explain").addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && opener instanceof HTMLElement) opener.focus();
});

/**
 * @param {Status} status
 * @param {boolean} routingChanged
 */
export function refreshExplain(status, routingChanged) {
  fleets = status.fleets.map(({ id }) => id);
  offerFleets(fleetBox.value);
  if (routingChanged && asked) request(asked);
}

/** @param {ExplainRequest} example */
export async function explainExample({ fleet, method, url, headers }) {
  opener = document.activeElement;
  methodBox.value = method;
  urlBox.value = url;
  headersBox.value = headers.join("\n");
  offerFleets(fleet);
  await submit();
  if (document.activeElement === opener) result.focus();
}

/** @param {string} chosen */
function offerFleets(chosen) {
  setOptions(fleetBox, "Automatic", fleets, chosen);
}

function submit() {
  asked = {
    fleet: fleetBox.value,
    method: methodBox.value.trim() || "GET",
    url: urlBox.value.trim(),
    headers: headersBox.value.split("\n").filter((line) => line.trim()),
  };
  return request(asked);
}
