// The diagram of fleets, hosts, routes and upstreams.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertAccessible, assertBounded, assertFitsWindow, explain, launch, lists, open, shows } from "./browser.js";
import { NARROW } from "./layout.js";
import { fleet, forward, route, twoFleets } from "./manifests.js";
import { eventually, freePort, serve, startEnvoy } from "./processes.js";

const browser = await launch();
after(() => browser.close());

/**
 * The pairs of nodes that the wires join, judged by where they begin and end on the screen.
 * @param {Page} page
 */
function wiredPairs(page) {
  return page.locator("#wires").evaluate((svg) => {
    const origin = svg.getBoundingClientRect();
    const nodeAt = (/** @type {DOMPoint} */ point) => {
      const [x, y] = [origin.x + point.x, origin.y + point.y];
      const node = [...document.querySelectorAll(".node")].find((each) => {
        const { left, right, top, bottom } = each.getBoundingClientRect();
        return x > left - 1 && x < right + 1 && y > top - 1 && y < bottom + 1;
      });
      return node?.matches(".answer") ? "answer" : node?.querySelector("code, strong")?.textContent;
    };
    return [...svg.querySelectorAll("path")]
      .map((path) => [0, path.getTotalLength()].map((at) => nodeAt(path.getPointAtLength(at))).join(" > "))
      .sort();
  });
}

test("the picture wires fleets to hosts, routes and upstreams, in a wide window and a narrow one", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  const expected = [
    "/ > 127.0.0.1:9001",
    "/cart/ > 127.0.0.1:9001",
    "/invoices/ > 127.0.0.1:9002",
    "/store > answer",
    "billing.test > /invoices/",
    "internal.default > billing.test",
    "public.default > shop.test",
    "shop.test > /",
    "shop.test > /cart/",
    "shop.test > /store",
  ];
  assert.deepEqual(await wiredPairs(page), expected);
  await lists(page.locator(".upstream code"), ["127.0.0.1:9002", "127.0.0.1:9001"]);
  await shows(page.locator(".route", { hasText: "/cart/" }), /GET .*StaticRoute default\/shop.*retries/);
  await shows(page.locator("#faults"), "Nothing is refused");

  await page.setViewportSize(NARROW);
  await eventually(async () => assert.deepEqual(await wiredPairs(page), expected));
  await assertFitsWindow(page);
  assertClean();
});

test("a tunnel shows between its fleets, on its routes and in an explanation", async (t) => {
  const [acceptPort, named] = [await freePort(), (/** @type {string} */ name) => ({ name, namespace: "default" })];
  const upstream = { host: { hostname: "127.0.0.1", port: 9001 }, via: named("branch") };
  const documents = [
    await fleet("hub", { tunnel: { acceptPort } }),
    await fleet("branch", { tunnel: { hub: named("hub"), host: "127.0.0.1", port: acceptPort } }),
    route("till", "hub", "till.test", { "/": { route: { upstream } } }),
  ];
  const server = await serve(t, { "all.json": documents }, ["--feature-gates", "ReverseTunnel=true"]);
  const envoy = await startEnvoy(t, server, "hub.default", "plain-1");
  const { page, assertClean } = await open(t, browser, server);

  await shows(
    page.locator(".tunnel"),
    /hub\.default No Envoy .*branch\.default No Envoy Not open leads to 127\.0\.0\.1:9001/,
  );
  await shows(page.locator(".fault"), /No tunnel hub\.default .*plain-1/);
  await shows(page.locator(".node.tunnelled"), "through branch.default");
  await shows(await explain(page, "http://till.test/"), "dials hub.default");
  await assertAccessible(page);
  await envoy.leave();
  assertClean();
});

test("10,000 routes and 2,000 refusals are drawn a page at a time", async (t) => {
  const range = (/** @type {number} */ length) => Array.from({ length }, (_, index) => index);
  // One resource for all hosts, since a debug build takes seconds to parse 10,000 operations.
  const hosts = range(100).map((n) => `host-${100 + n}.test`);
  const paths = Object.fromEntries(range(100).map((n) => [`/item-${1000 + n}`, forward(9000 + n)]));
  const server = await serve(t, {
    "fleets.json": [await fleet("public")],
    "routes.json": [route("items", "public", hosts, paths)],
    "refused.json": range(2000).map((n) => route(`lost-${1000 + n}`, "gone", "lost.test", { "/": forward(9001) })),
  });
  const { page, assertClean } = await open(t, browser, server);
  await shows(page.locator("#routes-summary"), "12,000 routes");
  await shows(page.locator("#faults-summary"), "2,000 refused resources");
  await assertBounded(page);

  await page.getByRole("button", { name: "Next routes" }).click();
  await shows(page.locator("#routes-pager"), "51–100 of 12,000");
  assert.equal(new URL(page.url()).hash, "#page=2");
  await page.getByLabel("Search routes").fill("host-199 item-1099");
  await lists(page.locator("#tree code"), ["host-199.test", "/item-1099", "127.0.0.1:9099"]);

  await page.getByRole("button", { name: "Next refusals" }).click();
  await shows(page.locator("#faults-tools"), "6–10 of 2,000");
  await page.getByLabel("Filter refusals").fill("default/lost-2999");
  await lists(page.locator(".fault strong"), ["StaticRoute default/lost-2999"]);

  const calls = await page.evaluate(() =>
    /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByType("resource"))
      .filter(({ initiatorType }) => initiatorType === "fetch")
      .map(({ name, decodedBodySize }) => ({ method: name.split("/").at(-1), bytes: decodedBodySize })),
  );
  assert.deepEqual(
    new Set(calls.map(({ method }) => method)),
    new Set(["GetStatus", "GetTraffic", "ListWarnings", "SearchRoutes"]),
  );
  for (const { method, bytes } of calls) assert.ok(bytes < (method === "GetStatus" ? 1e6 : 1e5), `${method}: ${bytes}`);
  assertClean();
});
