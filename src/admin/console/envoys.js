// The table of connected Envoys.

/** @import { Envoy, Status } from "./types.js" */

import { h, keyed, part, patch } from "./dom.js";
import { pagedList } from "./paging.js";
import { count, moment } from "./text.js";
import { currentView } from "./view.js";

// Envoys with a problem come first, since they could otherwise be on any of a hundred pages.
const ORDER = ["Rejected", "UnknownFleet", "Syncing", "Synced"];
/** @type {Record<string, string>} */
const TONES = { Synced: "good", Syncing: "warn" };

const showList = pagedList({
  id: "envoys",
  noun: "Envoys",
  size: 20,
  textOf: (/** @type {Envoy} */ envoy) =>
    [envoy.id, envoy.fleet, envoy.state, envoy.address, envoy.envoyVersion, envoy.replica].join(" "),
  draw,
});

/** @param {Status} status */
export function showEnvoys(status) {
  const { fleet } = currentView();
  const envoys = status.envoys.filter((envoy) => !fleet || envoy.fleet === fleet);
  part("envoys").hidden = status.envoys.length === 0;
  patch(part("envoys-summary"), `${count(envoys.length, "Envoy")} connected${fleet && ` to ${fleet}`}`);
  showList(envoys.sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state)));
}

/** @param {Envoy} envoy */
function draw(envoy) {
  const proof = envoy.authentication === "none" ? "plaintext" : envoy.authentication;
  return keyed(
    `${envoy.address} ${envoy.id}`,
    h(
      "tr",
      h("td", h("code", envoy.id), h("p.quiet", envoy.envoyVersion)),
      h("td", envoy.fleet),
      h("td", h(`span.state.${TONES[envoy.state] ?? "bad"}`, envoy.state)),
      h(
        "td",
        h("code", envoy.address),
        h("p.quiet", `${envoy.protocol}, ${proof}, since ${moment(envoy.connectedAt)}`),
        envoy.replica && h("p.quiet", "to replica ", h("code", envoy.replica)),
      ),
    ),
  );
}
