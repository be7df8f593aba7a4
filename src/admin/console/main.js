// The console's entry point, which connects its parts.

/** @import { Status } from "./types.js" */

import { byId, part, patch } from "./dom.js";
import { showEnvoys } from "./envoys.js";
import { refreshExplain } from "./explain.js";
import { showFaults } from "./faults.js";
import { showFleets } from "./fleets.js";
import { showHistory } from "./history.js";
import { followStatus } from "./poll.js";
import { refreshSearch } from "./search.js";
import { showTunnels } from "./tunnels.js";
import { onViewChange } from "./view.js";

/** @type {Status | undefined} */
let status;

function showStatus() {
  if (!status) return;
  patch(part("version"), status.serverVersion);
  showFaults(status);
  showFleets(status);
  showTunnels(status);
  showEnvoys(status);
  showHistory(status);
}

for (const jump of document.querySelectorAll("[data-jump]")) {
  jump.addEventListener("click", () => part(jump.getAttribute("data-jump") ?? "").focus());
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const query = byId("query", HTMLInputElement);
  query.focus();
  query.select();
});

onViewChange(showStatus);
followStatus((fresh, routingChanged) => {
  status = fresh;
  showStatus();
  refreshSearch(fresh, routingChanged);
  refreshExplain(fresh, routingChanged);
});
