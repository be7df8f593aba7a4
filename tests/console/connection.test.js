// How the page follows the server, and what it shows while the server does not answer.

/** @import { Route } from "playwright-core" */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertInView, explain, launch, lists, open, shows } from "./browser.js";
import { forward, route, shop, twoFleets } from "./manifests.js";
import { eventually, serve, startEnvoy } from "./processes.js";

const browser = await launch();
after(() => browser.close());

// Chromium asks for the icon again whenever the URL changes.
const LOST_CALL = /^Failed to load resource.*(Admin\/|icon\.svg)/;

test("it follows Envoys, files and the server, and keeps focus and selection", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  let searches = 0;
  page.on("request", (request) => request.url().endsWith("/SearchRoutes") && searches++);
  const card = page.locator(".card", { hasText: "public.default" });
  await shows(card, "No Envoy connected");
  await shows(await explain(page, "http://shop.test/new"), "127.0.0.1:9001");
  await page.getByRole("button", { name: "Explain GET shop.test/cart/" }).focus();
  await page.locator(".host code", { hasText: "shop.test" }).selectText();
  const held = () => page.evaluate(() => [document.activeElement?.ariaLabel, `${getSelection()}`]);

  const envoy = await startEnvoy(t, server, "public.default", "edge-1");
  await shows(card, "1 of 1 Envoy in sync");
  assert.equal(searches, 0, "it searched though no route had changed");

  server.write("shop.json", [shop({ "/new": forward(9003) })]);
  await shows(page.locator("#tree"), "127.0.0.1:9003");
  await shows(page.locator("#explanation"), "127.0.0.1:9003");
  await shows(card, "1 of 1 Envoy in sync");
  assert.deepEqual(await held(), ["Explain GET shop.test/cart/", "shop.test"]);

  await page.getByText("1 Envoy connected").click();
  await shows(page.locator("#envoys-list"), /edge-1 .*public\.default Synced/);
  await envoy.leave();
  await shows(card, "No Envoy connected");
  assertClean();

  await server.stop();
  await shows(page.getByRole("alert"), "fleetgate does not answer");
  await shows(page.locator("#tree"), "127.0.0.1:9003");
  server.write("shop.json", [shop({ "/newer": forward(9004) })]);
  await server.start();
  await shows(page.locator("#tree"), "127.0.0.1:9004");
  await lists(page.locator("#connection, #outage"), ["Live", ""]);
  assertClean(LOST_CALL);
});

test("a hung server stops being live within seconds, and nothing stays green or passes for a result", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  await shows(await explain(page, "http://shop.test/cart/"), "127.0.0.1:9001");

  server.signal("SIGSTOP");
  const hungAt = performance.now();
  await shows(page.locator("#connection"), "Offline");
  // The page takes at most 3 s, and the rest allows for a busy machine.
  assert.ok(performance.now() - hungAt < 4500, `it took ${performance.now() - hungAt} ms`);
  const colourOf = (/** @type {string} */ selector) =>
    page.locator(selector).evaluate((e) => getComputedStyle(e).color);
  assert.equal(await colourOf("#faults-summary .good"), await colourOf("#fleets-summary"));

  await page.getByLabel("Search routes").fill("invoices");
  await lists(await explain(page, "http://billing.test/invoices/"), ["Waiting for fleetgate"]);
  await shows(page.locator("#routes-summary"), "Waiting for fleetgate");
  await lists(page.locator(".route"), []);

  server.signal("SIGCONT");
  await lists(page.locator("#connection, #outage"), ["Live", ""]);
  await lists(page.locator(".route .match > code"), ["/invoices/"]);
  await shows(page.locator(".outcome"), "127.0.0.1:9002");
  assertClean(LOST_CALL);
});

test("offline, the search stays in reach and drops the rows of the search before", async (t) => {
  const paths = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`/item-${n}`, forward(9001)]));
  const server = await serve(t, { ...(await twoFleets()), "items.json": [route("items", "public", "a.test", paths)] });
  const { page, assertClean } = await open(t, browser, server);
  await page.locator(".route").last().scrollIntoViewIfNeeded();
  await server.stop();
  await shows(page.getByRole("alert"), "Not live");
  await assertInView(page.getByLabel("Search routes"));

  await page.getByLabel("Search routes").fill("invoices");
  await shows(page.locator("#routes-summary"), "The search failed");
  await lists(page.locator(".route"), []);
  await server.start();
  await lists(page.locator(".route .match > code"), ["/invoices/"]);
  assertClean(LOST_CALL);
});

test("a call that is lost is made again, and its error goes away", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  const methods = ["Explain", "GetTraffic", "ListRevisions", "ListWarnings", "SearchRoutes"];
  const lost = new Set();
  for (const method of methods) {
    const lose = (/** @type {Route} */ call) => call.abort().then(() => lost.add(method));
    await page.route(`**/${method}`, lose, { times: 1 });
  }
  server.write("shop.json", [shop({ "/new": forward(9003) })]);
  await eventually(() => assert.ok(lost.has("SearchRoutes") && lost.has("ListWarnings")));
  await page.getByText("Recent changes").click();
  await explain(page, "http://shop.test/new");
  await eventually(() => assert.deepEqual(lost, new Set(methods)));

  await shows(page.locator(".outcome"), "127.0.0.1:9003");
  await shows(page.locator("#tree"), "127.0.0.1:9003");
  await shows(page.locator("#changes-list"), "/new");
  await eventually(async () => assert.doesNotMatch(await page.locator("body").innerText(), /does not answer/));
  await shows(page.locator("#connection"), "Live");
  assertClean(LOST_CALL);
});
