// Draws the endpoints of a route's backend, and its share of the route's requests.

/** @import { Reading } from "./traffic.js" */
/** @import { BackendHealth } from "./types.js" */

import { h } from "./dom.js";
import { number, percent } from "./text.js";

/**
 * @param {Reading | undefined} reading
 * @param {string} address
 */
export function drawBackendHealth(reading, address) {
  const backend = find(reading, address);
  if (!reading || !backend) return [];
  const { requests, errors } = backend;
  const endpoints = endpointsOf(backend);
  return [
    endpoints && h("p.endpoints", endpoints),
    requests > 0 &&
      h(
        "p.share",
        `${percent(requests, reading.route.requests)} of requests, `,
        h("span", `${percent(errors, requests)} 5xx`),
      ),
  ];
}

/**
 * Returns the class that colours a backend. It is green only if requests have shown that the backend works.
 * @param {Reading | undefined} reading
 * @param {string} address
 */
export function backendTone(reading, address) {
  const backend = find(reading, address);
  if (!reading || !backend) return "unknown";
  const { route, traffic } = reading;
  // An endpoint can be both unhealthy and ejected.
  const unusable = Math.max(backend.unhealthy ?? 0, backend.ejected ?? 0);
  const hasCause = route.causes.some((cause) => cause.backend === address);
  if ((backend.ready !== null && backend.ready <= unusable) || (route.isFailing && hasCause)) return "bad";
  if (unusable > 0 || hasCause) return "warn";
  return backend.requests > 0 && traffic.gaps.length === 0 ? "good" : "unknown";
}

/**
 * Counts the endpoints in each state. A state that nothing measures is left out, rather than shown as 0.
 * @param {BackendHealth} backend
 */
function endpointsOf({ ready, unhealthy, ejected }) {
  return Object.entries({ ready, unhealthy, ejected })
    .flatMap(([state, amount]) => (amount === null ? [] : [`${number(amount)} ${state}`]))
    .join(", ");
}

/**
 * @param {Reading | undefined} reading
 * @param {string} address
 */
function find(reading, address) {
  return reading?.route.backends.find((backend) => backend.address === address);
}
