// Says which of a cluster's replicas of fleetgate this page sees.

/** @import { Replica, Status } from "./types.js" */

import { h, keyed, part, patch } from "./dom.js";
import { prose } from "./prose.js";
import { count, number } from "./text.js";

/** @param {Status} status */
export function showReplicas({ isOneReplica, replicas }) {
  part("one-replica").hidden = !isOneReplica;
  part("replicas").hidden = replicas.length === 0;
  const unreachable = replicas.filter(({ error }) => error).length;
  patch(
    part("replicas-summary"),
    `${count(replicas.length, "replica")} of fleetgate `,
    unreachable > 0 && h("span.chip.bad", `${number(unreachable)} unreachable`),
  );
  patch(part("replicas-list"), ...replicas.map(draw));
}

/** @param {Replica} replica */
function draw({ name, version, envoys, error }) {
  const state = error
    ? [h("span.state.bad", "Unreachable"), " ", h("span", ...prose(error))]
    : [h("span.quiet", `${version}, ${count(envoys, "Envoy")}`)];
  return keyed(name, h("li.entry.line", h("code", name), " ", ...state));
}
