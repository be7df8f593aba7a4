// Lists everything that needs attention, with the most serious faults first.

/** @import { Envoy, Fleet, Refusal, Replica, Status, Takeover } from "./types.js" */

import { showBadge } from "./bar.js";
import { h, keyed, part, patch } from "./dom.js";
import { pagedList } from "./paging.js";
import { prose } from "./prose.js";
import { count, few, fileAndLine, moment, number, resourceName } from "./text.js";

/**
 * @typedef {object} Fault
 * @property {"bad" | "warn"} tone The tone is `warn` if requests are still served as before.
 * @property {string} reason
 * @property {string} subject
 * @property {string} message
 * @property {string} effect
 */

// Envoy's reason for a rejection can quote a whole resource.
const LONGEST_MESSAGE = 2000;

const showList = pagedList({
  id: "faults",
  noun: "refusals",
  size: 5,
  textOf: (/** @type {Fault} */ fault) => `${fault.reason} ${fault.subject} ${fault.message} ${fault.effect}`,
  draw,
});

/** @param {Status} status */
export function showFaults(status) {
  /** @type {[string, Fault[]][]} */
  const groups = [
    ["rejected update", rejections(status.envoys)],
    ["unreachable replica", status.replicas.filter(({ error }) => error).map(unreachable)],
    ["deployment fault", status.fleets.filter(({ deploymentFault }) => deploymentFault).map(undeployed)],
    ["unreadable file", status.unreadableFiles.map(unreadable)],
    ["missing fleet", status.missingFleets.map(missing)],
    ["refused Envoy", status.turnedAway.map(turnedAway)],
    ["refused resource", status.refusals.map(refused)],
    ["takeover", status.takeovers.map(takenOver)],
    ["unknown fleet", unknownFleets(status.envoys)],
    ["tunnel fault", withoutTunnel(status.envoys)],
    ["expiring certificate", status.fleets.flatMap(expiring)],
  ];
  const all = groups.flatMap(([, faults]) => faults);
  const counts = groups.filter(([, faults]) => faults.length > 0).map(([noun, faults]) => count(faults.length, noun));
  patch(part("faults-summary"), counts.join(", ") || h("span.state.good", "Nothing is refused"));
  const tone = all.some((fault) => fault.tone === "bad") ? "bad" : "warn";
  showBadge("faults", all.length > 0 ? { tone, text: number(all.length), count: all.length } : undefined);
  showList(all);
}

/**
 * Lists the rejected updates. The Envoys of a fleet that report the same error share one entry.
 * @param {Envoy[]} envoys
 * @returns {Fault[]}
 */
function rejections(envoys) {
  const each = envoys.flatMap(({ id, fleet, subscriptions }) =>
    subscriptions.filter(({ error }) => error).map(({ type, error }) => ({ id, fleet, type, error })),
  );
  const alike = Map.groupBy(each, ({ fleet, type, error }) => JSON.stringify([fleet, type, error]));
  return [...alike].map(([key, group]) => {
    const [fleet, type, error] = JSON.parse(key);
    return {
      tone: "bad",
      reason: "Rejected by Envoy",
      subject: `${type} of ${fleet}`,
      message: error,
      effect: `${count(group.length, "Envoy")}: ${few(group.map(({ id }) => id))}`,
    };
  });
}

/**
 * @param {Replica} replica
 * @returns {Fault}
 */
function unreachable({ name, error }) {
  return {
    tone: "bad",
    reason: "Unreachable replica",
    subject: name,
    message: error,
    effect: "This page lacks its Envoys and their requests.",
  };
}

/**
 * @param {Fleet} fleet
 * @returns {Fault}
 */
function undeployed({ id, deploymentFault }) {
  return {
    tone: "bad",
    reason: "Not deployed",
    subject: id,
    message: deploymentFault,
    effect: "Its workload is not as its manifest says.",
  };
}

/**
 * @param {Status["unreadableFiles"][number]} file
 * @returns {Fault}
 */
function unreadable(file) {
  return {
    tone: "bad",
    reason: "Unreadable file",
    subject: fileAndLine(file),
    message: file.message,
    effect: file.servesOlderForm ? "What was last read from it goes on serving." : "Nothing in it is served.",
  };
}

/**
 * @param {Status["missingFleets"][number]} fleet
 * @returns {Fault}
 */
function missing({ id, deletedAt, isDirectoryEmpty }) {
  return {
    tone: "warn",
    reason: "Missing fleet",
    subject: id,
    message: `${isDirectoryEmpty ? "The directory is empty" : "No file defines it"}. Restore its manifest.`,
    effect: `Its Envoys keep their routes and identities until ${moment(deletedAt)}.`,
  };
}

/**
 * @param {Status["turnedAway"][number]} caller
 * @returns {Fault}
 */
function turnedAway({ address, fleet, reason, message }) {
  return {
    tone: "bad",
    reason: "Turned away",
    subject: `Envoy${fleet && ` of ${fleet}`} at ${address} (${reason})`,
    message,
    effect: "It gets no configuration.",
  };
}

/**
 * @param {Refusal} refusal
 * @returns {Fault}
 */
function refused(refusal) {
  return {
    tone: refusal.servesOlderForm ? "warn" : "bad",
    reason: refusal.reason,
    subject: resourceName(refusal),
    message: refusal.message,
    effect: effectOf(refusal),
  };
}

/** @param {Refusal} refusal */
function effectOf({ fleet, servesOlderForm, isPartial }) {
  const where = fleet && ` on ${fleet}`;
  if (servesOlderForm) return `Its last accepted form goes on serving${where}.`;
  if (isPartial) return `It is refused in part, and the rest is served${where}.`;
  return where && `What is left of it is${where}.`;
}

/**
 * @param {Takeover} takeover
 * @returns {Fault}
 */
function takenOver({ winner, loser, fleet, time, message }) {
  return {
    tone: "warn",
    reason: "Takeover",
    subject: resourceName(winner),
    message,
    effect: `It took requests from ${resourceName(loser)} on ${fleet}, at ${moment(time)}.`,
  };
}

/**
 * @param {Envoy[]} envoys
 * @returns {Fault[]}
 */
function unknownFleets(envoys) {
  const strays = envoys.filter(({ state }) => state === "UnknownFleet");
  const message = "No fleet with this id is served. Define it, or correct node.cluster in the bootstrap.";
  return byFleet(strays, "Unknown fleet", message);
}

/**
 * @param {Envoy[]} envoys
 * @returns {Fault[]}
 */
function withoutTunnel(envoys) {
  const lacking = envoys.filter(({ lacksTunnel }) => lacksTunnel);
  const closed = envoys.filter(({ tunnelState }) => tunnelState === "Closed");
  return [
    ...byFleet(lacking, "No tunnel", "Restart them from a new `fleetgate bootstrap --out`, with an identity."),
    ...byFleet(closed, "Tunnel down", "Check that the hub runs, and that they reach the address in `tunnel`."),
  ];
}

/**
 * @param {Envoy[]} envoys
 * @param {string} reason
 * @param {string} message
 * @returns {Fault[]}
 */
function byFleet(envoys, reason, message) {
  return [...Map.groupBy(envoys, ({ fleet }) => fleet)].map(([fleet, group]) => ({
    tone: "bad",
    reason,
    subject: fleet,
    message,
    effect: `${count(group.length, "Envoy")}: ${few(group.map(({ id }) => id))}`,
  }));
}

/**
 * @param {Fleet} fleet
 * @returns {Fault[]}
 */
function expiring({ id, certificates }) {
  return certificates
    .filter(({ expiresSoon }) => expiresSoon)
    .map(({ secret, expires }) => {
      const isPast = Date.parse(expires) < Date.now();
      return {
        tone: isPast ? "bad" : "warn",
        reason: isPast ? "Certificate expired" : "Certificate expires",
        subject: `Secret ${secret}`,
        message: `It ${isPast ? "expired" : "expires"} on ${moment(expires)}.`,
        effect: `${id} serves it.`,
      };
    });
}

/** @param {Fault} fault */
function draw({ tone, reason, subject, message, effect }) {
  const shown = message.length > LONGEST_MESSAGE ? `${message.slice(0, LONGEST_MESSAGE)}…` : message;
  return keyed(
    `${reason} ${subject}`,
    h(
      `li.fault.${tone}`,
      h("p.line", h(`span.chip.${tone}`, reason), " ", h("strong", subject), " ", effect && h("span.quiet", effect)),
      h("p.message", ...prose(shown)),
    ),
  );
}
