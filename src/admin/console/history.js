// Lists the rollouts that are under way, and the recent changes with the effect of each.

/** @import { Revision, Rollout, Status } from "./types.js" */

import { liveQuery } from "./api.js";
import { byId, h, keyed, part, patch } from "./dom.js";
import { prose } from "./prose.js";
import { count, moment, resourceName } from "./text.js";
import { currentView, onViewChange } from "./view.js";

const changes = byId("changes", HTMLDetailsElement);
const query = liveQuery("ListRevisions", {
  // Working out the effects takes the server a while, so they are asked for only while the list is open.
  request: () => (changes.open ? { fleet, withEffects: true } : undefined),
  onReply({ revisions, total }) {
    patch(part("changes-note"), `The latest ${revisions.length} of ${count(total, "change")}`);
    patch(part("changes-list"), ...revisions.map(drawRevision));
  },
  onError: (message) => patch(part("changes-note"), ...prose(message)),
});

let { fleet } = currentView();

changes.addEventListener("toggle", query.ask);
onViewChange(() => {
  if (fleet === currentView().fleet) return;
  fleet = currentView().fleet;
  query.ask();
});

export const refreshHistory = query.refresh;

/** @param {Status} status */
export function showRollouts({ storeFaults, rollouts }) {
  const faults = storeFaults.map((fault) => h("li.change", h("span.state.bad", "Store"), " ", ...prose(fault)));
  const ofFleet = rollouts.filter((it) => !fleet || it.fleet === fleet);
  patch(part("rollouts-list"), ...faults, ...ofFleet.map(drawRollout));
}

/** @param {Rollout} rollout */
function drawRollout(rollout) {
  const state = rollout.isRolledBack ? h("span.state.bad", "Rolled back") : h("span.state", "Rolling out");
  const heading = h("p", state, " ", h("strong", resourceName(rollout)), ` on ${rollout.fleet}`);
  return keyed(resourceName(rollout), h("li.change", heading, h("p", ...prose(rollout.message))));
}

/** @param {Revision} it */
function drawRevision(it) {
  const origin = [it.revision, it.fleet, it.author, it.file].filter(Boolean).join(" · ");
  return keyed(
    `${it.time} ${resourceName(it)}`,
    h(
      "li.entry",
      h("p", moment(it.time), " ", h("strong", resourceName(it)), " ", h("span.chip", it.outcome)),
      h("p.quiet", origin),
      it.message && h("p", ...prose(it.message)),
      it.effect.length > 0 && h("pre", ...it.effect.flatMap((line) => prose(`${line}\n`))),
    ),
  );
}
