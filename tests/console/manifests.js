// Documents for the tests to serve.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "./processes.js";

const apiVersion = "gateway.kusk.io/v1alpha1";

/** @param {string} name */
export async function fleet(name, spec = {}) {
  const service = { type: "ClusterIP", ports: [{ name: "http", port: 80, targetPort: await freePort() }] };
  return { apiVersion, kind: "EnvoyFleet", metadata: { name }, spec: { managed: false, service, ...spec } };
}

/**
 * @param {string} name
 * @param {string} fleetName Empty to name none.
 * @param {string | string[]} hosts
 * @param {Record<string, object>} operations For GET, by path.
 */
export function route(name, fleetName, hosts, operations) {
  const paths = Object.fromEntries(Object.entries(operations).map(([path, get]) => [path, { get }]));
  const named = fleetName ? { fleet: { name: fleetName, namespace: "default" } } : {};
  return { apiVersion, kind: "StaticRoute", metadata: { name }, spec: { ...named, hosts: [hosts].flat(), paths } };
}

/**
 * An operation. No test sends it a request, so nothing need listen on the port.
 * @param {number} port
 */
export function forward(port, settings = {}) {
  return { route: { upstream: { host: { hostname: "127.0.0.1", port } }, ...settings } };
}

export async function twoFleets() {
  return {
    "fleets.json": [await fleet("public"), await fleet("internal")],
    "shop.json": [shop()],
    "billing.json": [route("billing", "internal", "billing.test", { "/invoices/": forward(9002) })],
  };
}

export function shop(more = {}) {
  return route("shop", "public", "shop.test", {
    "/store": { redirect: { path_redirect: "/", response_code: 302 } },
    "/cart/": forward(9001, { qos: { retries: 2 } }),
    "/": forward(9001),
    ...more,
  });
}

/**
 * A Secret with a certificate that expires tomorrow.
 * @param {string} name
 * @param {string} scratch A directory.
 */
export function expiringSecret(name, scratch) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout tls.key -out tls.crt";
  const names = "-subj /CN=shop.test -addext subjectAltName=DNS:shop.test";
  execFileSync("openssl", `${request} ${names}`.split(" "), { cwd: scratch, stdio: "pipe" });
  const entries = ["tls.crt", "tls.key"].map((file) => [file, readFileSync(join(scratch, file), "base64")]);
  return { apiVersion: "v1", kind: "Secret", metadata: { name }, data: Object.fromEntries(entries) };
}
