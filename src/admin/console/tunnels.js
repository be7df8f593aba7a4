// Lists the reverse tunnels, by which a hub reaches upstreams through a site.

/** @import { Status, Tunnel } from "./types.js" */

import { h, keyed, part, patch } from "./dom.js";
import { pagedList } from "./paging.js";
import { count, few } from "./text.js";
import { currentView } from "./view.js";

const showList = pagedList({
  id: "tunnels",
  noun: "tunnels",
  size: 5,
  textOf: (/** @type {Tunnel} */ tunnel) => [tunnel.hub, tunnel.site, tunnel.address, ...tunnel.upstreams].join(" "),
  draw,
});

/** @param {Status} status */
export function showTunnels({ fleets }) {
  const { fleet } = currentView();
  const listed = fleets.filter(({ id }) => !fleet || id === fleet).flatMap(({ tunnels }) => tunnels);
  // The hub and the site both list a tunnel, so duplicates are removed.
  const tunnels = [...new Map(listed.map((tunnel) => [keyOf(tunnel), tunnel])).values()];
  part("tunnels").hidden = tunnels.length === 0;
  patch(part("tunnels-summary"), count(tunnels.length, "reverse tunnel"));
  showList(tunnels);
}

/** @param {Tunnel} tunnel */
function keyOf({ hub, site }) {
  return `${hub} ${site}`;
}

/** @param {Tunnel} tunnel */
function draw(tunnel) {
  const { hub, site, address, upstreams, hubEnvoys, siteEnvoys, openEnvoys } = tunnel;
  return keyed(
    keyOf(tunnel),
    h(
      "li.tunnel",
      end("Hub ", hub, hubEnvoys),
      h("p.dial", "dialled at ", h("code", address), " by"),
      end("Site ", site, siteEnvoys),
      h(
        "p",
        openEnvoys > 0 ? h("span.state.good", `${openEnvoys} of ${siteEnvoys} open`) : h("span.state.bad", "Not open"),
      ),
      upstreams.length > 0
        ? h("p", h("span.quiet", "leads to "), h("code", few(upstreams, 5)))
        : h("p.quiet", "No route uses it"),
    ),
  );
}

/**
 * @param {string} role
 * @param {string} fleet
 * @param {number} envoys
 */
function end(role, fleet, envoys) {
  const state = envoys > 0 ? h("span.quiet", count(envoys, "Envoy")) : h("span.state.bad", "No Envoy");
  return h("p.end", h("span.quiet", role), h("strong", fleet), " ", state);
}
