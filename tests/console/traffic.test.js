// The figures of routes and backends, from requests that a real Envoy has served.

/** @import { Locator, Request } from "playwright-core" */
/** @import { Owner } from "./processes.js" */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertAccessible, assertFitsWindow, assertInView, explain, launch, lists, open, shows } from "./browser.js";
import { NARROW } from "./layout.js";
import { backendPolicy, fleet, forward, portOf, route, service, toService } from "./manifests.js";
import { eventually, freePort, serve, startEnvoy } from "./processes.js";
import { send, startBackend } from "./requests.js";

const browser = await launch();
after(() => browser.close());

/**
 * Serves the documents on a fleet with one Envoy, and opens the console.
 * @param {Owner} owner
 * @param {object[]} documents
 */
async function openWithEnvoy(owner, documents) {
  const edge = await fleet("public");
  const server = await serve(owner, { "fleet.json": [edge], "routes.json": documents });
  const envoy = await startEnvoy(owner, server, "public.default", "edge");
  await envoy.ready();
  return { server, edge, envoy, port: portOf(edge), ...(await open(owner, browser, server)) };
}

/**
 * Returns the height of each chart's highest bar, as a share of the chart's height.
 * @param {Locator} scope
 */
function barHeights(scope) {
  return scope.locator(".chart").evaluateAll((charts) =>
    charts.map((chart) => {
      const bars = /** @type {SVGPathElement} */ (chart.querySelector("path"));
      return bars.getBBox().height / /** @type {SVGSVGElement} */ (chart).viewBox.baseVal.height;
    }),
  );
}

test("a route's rate, errors and latency are drawn in its row and in its explanation", async (t) => {
  const backend = await startBackend(t, (path) => (path === "/broken" ? 500 : 200));
  const { page, envoy, port, assertClean } = await openWithEnvoy(t, [
    ...service("web", [backend]),
    route("web", "public", "web.test", { "/": toService("web"), "/img/": toService("web") }),
  ]);
  const row = page.locator(".route").first();
  await shows(row, "No requests in the last");
  await shows(page.locator(".upstream.unknown"), "1 ready");

  assert.deepEqual(new Set(await send(port, "http://web.test/", 49)), new Set([200]));
  await shows(row, /[\d.]+ req\/s 0% 5xx [\d.]+ m?s p99/);
  await shows(page.locator(".upstream.good"), "1 ready 100% of requests, 0% 5xx");
  await shows(page.locator("#traffic-summary .good"), "No route is failing");
  assert.deepEqual(await barHeights(row), [1, 0, 1]);
  assert.equal(await page.locator("#tree .figures").count(), 1, "a resource's figures are repeated for each rule");

  assert.deepEqual(await send(port, "http://web.test/broken", 1), [500]);
  await shows(row, "2% 5xx");
  await shows(page.locator(".upstream.warn"), "2% 5xx");
  assert.ok(Number((await barHeights(row))[1]) > 0.05, "the error is not drawn");
  const answer = await explain(page, "http://web.test/");
  await shows(answer, /1 ready 100% of requests, 2% 5xx .*2% 5xx .*50 requests in the last/);
  for (const name of [/^Request rate .* at most [\d.]+ req/, /^Share of 5xx/, /^Latency at the 99th/]) {
    assert.equal(await answer.getByRole("img", { name }).count(), 1);
  }
  await envoy.leave();
  assertClean();
});

test("a failing route comes first with its cause, and is counted in the top bar", async (t) => {
  const { page, envoy, port, assertClean } = await openWithEnvoy(t, [
    ...service("cart", [await freePort()]),
    route("cart", "public", "cart.test", { "/": toService("cart") }),
    route("other", "public", "other.test", { "/": forward(await startBackend(t)) }),
  ]);
  const answer = await explain(page, "http://cart.test/");
  await shows(answer.locator(".outcome.good"), "default/cart:80");

  assert.deepEqual(new Set(await send(port, "http://cart.test/", 20)), new Set([503]));
  const card = page.locator(".troubled");
  await shows(card, /Failing StaticRoute default\/cart on public\.default 20 of 20 requests failed/);
  await shows(card.locator(".causes"), /refused.* default\/cart:80 · 20 requests, status 503/);
  await assertInView(card);
  await lists(page.locator("#traffic-badge"), ["1 failing"]);
  assert.equal(await page.title(), "(1) fleetgate");
  await shows(page.locator(".route", { hasText: "default/cart" }), /Failing .*100% 5xx/);
  await shows(page.locator(".upstream.bad"), "default/cart:80");
  await shows(answer.locator(".outcome.bad"), "default/cart:80");
  await shows(answer.locator(".causes"), "refused");
  for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
    await page.emulateMedia({ colorScheme });
    await assertAccessible(page);
  }

  await page.setViewportSize(NARROW);
  await assertFitsWindow(page);
  await card.getByRole("link").click();
  await lists(page.locator(".host code"), ["cart.test"]);
  await assertInView(page.locator(".route"));
  await envoy.leave();
  assertClean();
});

test("a backend with no endpoint is a problem before any request fails", async (t) => {
  const cart = route("cart", "public", "cart.test", { "/": toService("cart") });
  const { page, server, envoy, assertClean } = await openWithEnvoy(t, [...service("cart", []), cart]);
  await shows(page.locator(".troubled"), /Problem StaticRoute default\/cart .*endpoint/);
  await lists(page.locator("#traffic-badge"), ["1 problem"]);
  await shows(page.locator(".upstream.bad"), "0 ready");
  const answer = await explain(page, "http://cart.test/");
  await shows(answer.locator(".problem"), "endpoint");
  await lists(answer.locator(".outcome.good"), []);

  server.write("routes.json", [...service("cart", [await startBackend(t)]), cart]);
  await lists(page.locator(".troubled, #traffic-badge .chip"), []);
  await shows(answer.locator(".outcome.good"), "default/cart:80");
  await envoy.leave();
  assertClean();
});

test("each backend has its share of the requests, and its unhealthy and ejected endpoints", async (t) => {
  const [healthy, failing] = [await startBackend(t), await startBackend(t, () => 500)];
  const upstreams = ["stable", "canary"].map((name) => ({
    service: { name, namespace: "default", port: 80, weight: 50 },
  }));
  const { page, envoy, port, assertClean } = await openWithEnvoy(t, [
    ...service("stable", [healthy, failing]),
    ...service("canary", [healthy, failing]),
    backendPolicy("stable", { healthCheck: { path: "/healthz", interval: "100ms" } }),
    backendPolicy("canary", { outlierDetection: { consecutiveErrors: 2, ejectFor: "5m" } }),
    route("web", "public", "web.test", { "/": { route: { upstreams } } }),
  ]);
  const statuses = await send(port, "http://web.test/", 100);
  assert.equal(statuses.filter((status) => status === 500).length, 2);

  const [stable, canary] = [
    page.locator(".upstream", { hasText: "stable" }),
    page.locator(".upstream", { hasText: "canary" }),
  ];
  await shows(page.locator(".route"), "2% 5xx");
  await shows(stable, /weight 50% 2 ready, 1 unhealthy [\d.]+% of requests, 0% 5xx/);
  await shows(canary, /weight 50% 2 ready, 1 ejected [\d.]+% of requests, [1-9][\d.]*% 5xx/);
  await eventually(async () => {
    const shares = (await page.locator("#tree .share").allTextContents()).map((text) => Number.parseInt(text, 10));
    assert.equal(
      shares.reduce((sum, share) => sum + share),
      100,
    );
  });
  await envoy.leave();
  assertClean();
});

test("missing figures are named, and never look like health", async (t) => {
  const { page, server, edge, envoy, port, assertClean } = await openWithEnvoy(t, [
    route("web", "public", "web.test", { "/": forward(await startBackend(t)) }),
    route("idle", "public", "idle.test", { "/": forward(9001) }),
  ]);
  assert.deepEqual(await send(port, "http://web.test/", 1), [200]);
  await shows(page.locator(".upstream.good"), "100% of requests");

  server.write("fleet.json", [{ ...edge, spec: { ...edge.spec, telemetry: { reports: false } } }]);
  await shows(page.locator("#traffic"), /some requests are not counted fleet public\.default reports no requests/);
  await lists(page.locator("#traffic-badge"), ["incomplete"]);
  await shows(page.locator("#picture"), /No requests were reported .*Some requests are not counted/);
  await shows(await explain(page, "http://web.test/"), "reports no requests");
  await lists(page.locator("#traffic .good, #tree .good, #explanation .good"), []);

  await page.route("**/GetTraffic", (call) => call.abort());
  await shows(page.locator("#traffic-summary"), "The traffic is unknown");
  await shows(page.locator("#figures-note"), "There are no figures");
  await lists(page.locator("#tree .figures, #tree .idle"), []);
  await envoy.leave();
  assertClean(/^Failed to load resource.*GetTraffic/);
});

test("the page asks only for the traffic of its rows, and of the troubled routes", async (t) => {
  const routes = Array.from({ length: 60 }, (_, n) =>
    route(`r-${10 + n}`, "public", `h-${10 + n}.test`, { "/": forward(9001) }),
  );
  const server = await serve(t, { "all.json": [await fleet("public"), ...routes] });
  const { page, assertClean } = await open(t, browser, server, { fragment: "#page=2" });
  const nextCall = async (/** @type {boolean} */ isForTroubled) => {
    const matches = (/** @type {Request} */ call) =>
      call.url().endsWith("/GetTraffic") && isForTroubled === !!call.postDataJSON().onlyTroubled;
    return (await page.waitForRequest(matches)).postDataJSON();
  };
  const names = (await nextCall(false)).resources.map((/** @type {{ name: string }} */ { name }) => name);
  assert.deepEqual(
    names,
    routes.slice(50).map(({ metadata }) => metadata.name),
  );

  // An empty list of resources would mean all routes.
  await page.getByLabel("Search routes").fill("absent");
  await shows(page.locator("#routes-summary"), "No routes");
  /** @type {unknown[]} */
  const asked = [];
  page.on("request", (call) => call.url().endsWith("/GetTraffic") && asked.push(call.postDataJSON().onlyTroubled));
  await nextCall(true);
  await nextCall(true);
  assert.deepEqual(new Set(asked), new Set([true]));
  assertClean();
});
