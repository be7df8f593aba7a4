// Backends on loopback, and requests that reach them through an Envoy.

/** @import { AddressInfo } from "node:net" */
/** @import { Owner } from "./processes.js" */

import { once } from "node:events";
import { createServer, get } from "node:http";
import { DEADLINE_MS } from "./processes.js";

/**
 * Starts a backend, and returns its port.
 * @param {Owner} owner
 * @param {(path: string) => number} statusOf
 */
export async function startBackend(owner, statusOf = () => 200) {
  const server = createServer((request, response) => response.writeHead(statusOf(request.url ?? "")).end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  owner.after(() => server.close().closeAllConnections());
  return /** @type {AddressInfo} */ (server.address()).port;
}

/**
 * Sends requests to an Envoy one after another, and returns the status of each.
 * @param {number} port
 * @param {string} url
 * @param {number} amount
 * @returns {Promise<number[]>}
 */
export async function send(port, url, amount) {
  const { host, pathname: path } = new URL(url);
  const statuses = [];
  while (statuses.length < amount) {
    const request = get({ host: "127.0.0.1", port, path, headers: { host }, signal: AbortSignal.timeout(DEADLINE_MS) });
    const [response] = await once(request, "response");
    await once(response.resume(), "end");
    statuses.push(response.statusCode);
  }
  return statuses;
}
