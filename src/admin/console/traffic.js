// What the parts of the page that show traffic have in common.

/** @import { Resource, RouteTraffic, Traffic } from "./types.js" */

import { resourceName } from "./text.js";

/** @typedef {{ route: RouteTraffic, traffic: Traffic }} Reading One route's figures, with the reply that they are from. */

/** Figures are renewed at every second poll of the status. */
export const MAX_AGE_MS = 1500;

/**
 * @param {Traffic | null | undefined} traffic
 * @param {string} fleet
 * @param {Resource | null} resource
 * @returns {Reading | undefined}
 */
export function readingOf(traffic, fleet, resource) {
  if (!traffic || !resource) return undefined;
  const name = resourceName(resource);
  const route = traffic.routes.find((it) => it.fleet === fleet && it.resource && resourceName(it.resource) === name);
  return route && { route, traffic };
}
