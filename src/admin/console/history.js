// Lists the rollouts that are under way, and the recent changes with the effect of each.

/** @import { Revision, Rollout, Status } from "./types.js" */

import { latestOnly } from "./api.js";
import { byId, h, keyed, part, patch } from "./dom.js";
import { count, moment, resourceName } from "./text.js";
import { currentView } from "./view.js";

const changes = byId("changes", HTMLDetailsElement);
const load = latestOnly(
  "ListRevisions",
  ({ revisions, total }) => {
    patch(part("changes-note"), `The latest ${revisions.length} of ${count(total, "change")}`);
    patch(part("changes-list"), ...revisions.map(drawRevision));
  },
  (message) => patch(part("changes-note"), message),
);

let revision = "";
let loaded = "";

/** @param {Status} status */
export function showHistory(status) {
  const { fleet } = currentView();
  const faults = status.storeFaults.map((fault) => h("li.change", h("span.state.bad", "Store"), " ", fault));
  const rollouts = status.rollouts.filter((it) => !fleet || it.fleet === fleet);
  patch(part("rollouts-list"), ...faults, ...rollouts.map(drawRollout));
  revision = status.revision;
  refresh();
}

// Working out the effects takes the server a while, so they are asked for only while the list is open.
function refresh() {
  const { fleet } = currentView();
  if (!changes.open || loaded === `${revision} ${fleet}`) return;
  loaded = `${revision} ${fleet}`;
  load({ fleet, withEffects: true });
}

changes.addEventListener("toggle", refresh);

/** @param {Rollout} rollout */
function drawRollout(rollout) {
  const state = rollout.isRolledBack ? h("span.state.bad", "Rolled back") : h("span.state", "Rolling out");
  const heading = h("p", state, " ", h("strong", resourceName(rollout)), ` on ${rollout.fleet}`);
  return keyed(resourceName(rollout), h("li.change", heading, h("p", rollout.message)));
}

/** @param {Revision} it */
function drawRevision(it) {
  const origin = [it.revision, it.fleet, it.author, it.file].filter(Boolean).join(" · ");
  return keyed(
    `${it.time} ${resourceName(it)}`,
    h(
      "li.change",
      h("p", moment(it.time), " ", h("strong", resourceName(it)), " ", h("span.chip", it.outcome)),
      h("p.quiet", origin),
      it.message && h("p", it.message),
      it.effect.length > 0 && h("pre", it.effect.join("\n")),
    ),
  );
}
