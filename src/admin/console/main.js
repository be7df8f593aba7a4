// The console's entry point, which connects its parts.

/** @import { Status } from "./types.js" */

import { part, patch } from "./dom.js";
import { showEnvoys } from "./envoys.js";
import { refreshExplain } from "./explain.js";
import { showFaults } from "./faults.js";
import { showFleets } from "./fleets.js";
import { refreshHistory, showRollouts } from "./history.js";
import { refreshPicture } from "./picture.js";
import { followStatus } from "./poll.js";
import { showReplicas } from "./replicas.js";
import { refreshSearch } from "./search.js";
import { refreshTroubled } from "./troubled.js";
import { showTunnels } from "./tunnels.js";
import { onViewChange } from "./view.js";
import { refreshWarnings } from "./warnings.js";

/** @type {Status | undefined} */
let status;

function showStatus() {
  if (!status) return;
  patch(part("version"), status.serverVersion);
  showFaults(status);
  showFleets(status);
  showTunnels(status);
  showEnvoys(status);
  showReplicas(status);
  showRollouts(status);
}

onViewChange(showStatus);
followStatus((fresh, routingChanged) => {
  status = fresh;
  showStatus();
  refreshTroubled(fresh, routingChanged);
  refreshSearch(fresh, routingChanged);
  refreshPicture(fresh);
  refreshExplain(fresh, routingChanged);
  refreshWarnings(routingChanged);
  refreshHistory(routingChanged);
});
