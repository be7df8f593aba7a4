// Polls the server's status while the tab is visible, and shows a notice when that fails.

/** @import { Status } from "./types.js" */

import { call, NO_ANSWER, SLOW_MS } from "./api.js";
import { part, patch } from "./dom.js";
import { prose } from "./prose.js";
import { moment } from "./text.js";

const PERIOD_MS = 1000;

let heardAt = 0;

/** @param {(status: Status, routingChanged: boolean) => void} onStatus */
export async function followStatus(onStatus) {
  /** @type {string | undefined} */
  let revision;
  for (;;) {
    const slow = setTimeout(() => showConnection(NO_ANSWER), SLOW_MS);
    try {
      const status = await call("GetStatus", {});
      heardAt = Date.now();
      showConnection("");
      onStatus(status, status.revision !== revision);
      revision = status.revision;
    } catch (error) {
      // The next answer may come from another process, whose revisions mean something else.
      revision = undefined;
      showConnection(error instanceof Error ? error.message : `${error}`);
    }
    clearTimeout(slow);
    await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}

/** @param {string} trouble The error to show, or an empty string if the server answers. */
function showConnection(trouble) {
  const connection = part("connection");
  connection.classList.toggle("good", !trouble);
  connection.classList.toggle("bad", !!trouble);
  document.body.classList.toggle("stale", !!trouble);
  patch(connection, trouble ? "Offline" : "Live");
  const age = heardAt > 0 ? ` This page shows the state of ${moment(heardAt)}.` : "";
  patch(part("outage"), ...prose(trouble && `Not live: ${trouble}.${age} Trying again.`));
}
