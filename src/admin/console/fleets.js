// Draws a card for each fleet, with the state of its Envoys.

/** @import { Fleet, Status } from "./types.js" */

import { button, h, keyed, part, patch, set } from "./dom.js";
import { pagedList } from "./paging.js";
import { drawHint } from "./prose.js";
import { count, few, number } from "./text.js";
import { changeView, currentView } from "./view.js";

/** @typedef {Fleet & { rejecting: number }} Card */

const showList = pagedList({
  id: "fleets",
  noun: "fleets",
  size: 12,
  textOf: (/** @type {Card} */ fleet) => [fleet.id, ...fleet.urls].join(" "),
  draw,
});

/** @param {Status} status */
export function showFleets({ fleets, envoys }) {
  const rejecting = Map.groupBy(
    envoys.filter(({ state }) => state === "Rejected"),
    ({ fleet }) => fleet,
  );
  const summary = fleets.length > 0 ? count(fleets.length, "fleet") : "None yet. Add an EnvoyFleet or a Gateway.";
  patch(part("fleets-summary"), summary);
  showList(fleets.map((fleet) => ({ ...fleet, rejecting: rejecting.get(fleet.id)?.length ?? 0 })));
}

/** @param {Card} fleet */
function draw(fleet) {
  const { id, ports, urls, tunnels, hint } = fleet;
  const isChosen = currentView().fleet === id;
  const choose = () => changeView({ fleet: isChosen ? "" : id, page: 0 });
  const facts = [
    count(fleet.routes, "route resource"),
    count(fleet.clusters, "cluster"),
    ports.length > 0 && `${ports.length > 1 ? "ports" : "port"} ${few(ports.map(String))}`,
  ];
  const sites = tunnels.filter(({ hub }) => hub === id).map(({ site }) => site);
  const hubs = tunnels.filter(({ site }) => site === id).map(({ hub }) => hub);
  return keyed(
    id,
    h(
      isChosen ? "li.card.chosen" : "li.card",
      h(
        "div.title",
        h(
          "h3",
          button(id, choose, { "aria-pressed": `${isChosen}`, title: "Show only this fleet's routes and Envoys" }),
        ),
        set(h("code.quiet", fleet.version.slice(0, 8)), { title: `Version ${fleet.version}` }),
      ),
      syncState(fleet),
      fleet.deploymentFault && h("p.state.bad", "Not deployed as written"),
      h("p.quiet", facts.filter(Boolean).join(" · ")),
      urls.length > 0 && h("p.quiet", few(urls)),
      sites.length > 0 && h("p.via", `Hub for ${few(sites)}`),
      hubs.length > 0 && h("p.via", `Site of ${few(hubs)}`),
      hint && drawHint(hint),
    ),
  );
}

/** @param {Card} fleet */
function syncState({ connectedEnvoys, syncedEnvoys, rejecting }) {
  if (connectedEnvoys === 0) return h("p.state", "No Envoy connected");
  const synced = `${number(syncedEnvoys)} of ${count(connectedEnvoys, "Envoy")} in sync`;
  if (rejecting > 0) return h("p.state.bad", `${synced}, ${number(rejecting)} rejecting`);
  return h(syncedEnvoys === connectedEnvoys ? "p.state.good" : "p.state.warn", synced);
}
