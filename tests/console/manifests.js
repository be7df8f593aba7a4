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
 * Returns the port on which the fleet's Envoys listen.
 * @param {Awaited<ReturnType<typeof fleet>>} document
 */
export function portOf({ spec }) {
  return spec.service.ports[0]?.targetPort ?? 0;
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
 * An operation that forwards to a port on loopback.
 * @param {number} port
 */
export function forward(port, settings = {}) {
  return { route: { upstream: { host: { hostname: "127.0.0.1", port } }, ...settings } };
}

/**
 * An operation that forwards to a Service.
 * @param {string} name
 */
export function toService(name) {
  return { route: { upstream: { service: { name, namespace: "default", port: 80 } } } };
}

/**
 * A Service with a ready endpoint at each of these ports on loopback.
 * @param {string} name
 * @param {number[]} ports
 */
export function service(name, ports, namespace = "default") {
  // Without any EndpointSlice, Envoy would look up the Service's DNS name.
  const slices = (ports.length > 0 ? ports : [80]).map((port, index) => ({
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { name: `${name}-${index}`, namespace, labels: { "kubernetes.io/service-name": name } },
    addressType: "IPv4",
    ports: [{ port }],
    endpoints: ports.length > 0 ? [{ addresses: ["127.0.0.1"] }] : [],
  }));
  return [
    { apiVersion: "v1", kind: "Service", metadata: { name, namespace }, spec: { ports: [{ port: 80 }] } },
    ...slices,
  ];
}

/**
 * @param {string} name The name of both the policy and its Service.
 * @param {object} settings
 */
export function backendPolicy(name, settings) {
  const spec = { targetRefs: [{ kind: "Service", name }], ...settings };
  return { apiVersion: "fleetgate.dev/v1alpha1", kind: "BackendPolicy", metadata: { name }, spec };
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
