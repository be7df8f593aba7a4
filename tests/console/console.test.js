/** @import { Page } from "playwright-core" */
/** @import { Status } from "../../src/admin/console/types.js" */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertAccessible, launch, lists, open, shows } from "./browser.js";
import { expiringSecret, fleet, forward, route, shop, twoFleets } from "./manifests.js";
import { eventually, freePort, serve, startEnvoy } from "./processes.js";

const NARROW = { width: 360, height: 740 };

const browser = await launch();
after(() => browser.close());

/**
 * @param {Page} page
 * @param {string} url
 */
async function explain(page, url) {
  await page.getByLabel("URL").fill(url);
  await page.keyboard.press("Enter");
  return page.locator("#explanation");
}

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

/** @param {Page} page */
async function assertFitsWindow(page) {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it scrolls sideways");
}

/** @param {Page} page */
async function assertBounded(page) {
  const elements = await page.locator("*").count();
  assert.ok(elements < 1500, `${elements} elements`);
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
  assertClean(/^Failed to load resource.*Admin\//);
});

test("refusals come first, and all is legible in light and dark", async (t) => {
  const server = await serve(t, await twoFleets());
  const tls = { tlsSecrets: [{ secretRef: "shop-tls", namespace: "default" }] };
  server.write("secure.json", [await fleet("secure", { tls }), expiringSecret("shop-tls", server.home)]);
  server.write("reports.json", [route("reports", "", "reports.test", { "/": forward(9005) })]);
  server.write("shop.json", [shop({ "/typo": { rout: {} } })]);
  server.write("broken.yaml", "kind: [unclosed");
  const stray = await startEnvoy(t, server, "publik.default", "stray-1");
  const { page, assertClean } = await open(t, browser, server);

  const faults = page.locator(".fault");
  const reasons = ["Unreadable file", "AmbiguousFleet", "Invalid", "Unknown fleet", "Certificate expires"];
  await lists(faults.locator(".chip"), reasons);
  await shows(faults.nth(0), "broken.yaml");
  await shows(faults.nth(1), "StaticRoute default/reports");
  await shows(faults.nth(2), "last accepted form goes on serving");
  await shows(faults.nth(3), "stray-1");
  await shows(faults.nth(4), "default/shop-tls");
  const tops = await page
    .locator("section")
    .evaluateAll((all) => all.map((s) => ({ id: s.id, top: s.getBoundingClientRect().top })));
  assert.equal(tops.sort((a, b) => a.top - b.top)[0]?.id, "faults");

  await page.getByText("1 Envoy connected").click();
  await shows(await explain(page, "http://shop.test/cart/"), "127.0.0.1:9001");
  const backgrounds = new Set();
  for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
    await page.emulateMedia({ colorScheme });
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    await assertAccessible(page);
  }
  assert.equal(backgrounds.size, 2);

  server.write("shop.json", [shop()]);
  await shows(page.locator("#faults-summary"), "1 refused resource");
  await stray.leave();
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

test("search and fleet are kept in the fragment", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  const paths = page.locator(".route .match > code");

  await page.getByLabel("Search routes").fill("9001 CART");
  await lists(paths, ["/cart/"]);
  await page.getByRole("button", { name: "internal.default" }).click();
  await shows(page.locator("#routes-summary"), "No routes on internal.default");
  assert.equal(new URL(page.url()).hash, "#q=9001+CART&fleet=internal.default");
  await page.goBack();
  await lists(paths, ["/cart/"]);

  await page.goto(`${server.url}#q=invoices&fleet=internal.default&page=99999999999`);
  await page.reload();
  await lists(paths, ["/invoices/"]);
  assert.equal(await page.getByLabel("Search routes").inputValue(), "invoices");
  assert.equal(await page.getByLabel("Fleet to show").inputValue(), "internal.default");
  assertClean();
});

test("explain shows a match, the misses of a 404, and a bad URL", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);

  await page.getByLabel("Headers").fill("Authorization: Bearer hunter2\n");
  const result = await explain(page, "http://shop.test/cart/7");
  await shows(result.locator(".steps"), /public\.default.*default\/shop.*shop\.json.*retries.*127\.0\.0\.1:9001/);
  await shows(result, /Also match, and lose GET \/ prefix/);
  assert.doesNotMatch(page.url(), /hunter2/);

  await explain(page, "http://billing.test/invoice");
  await shows(result, /404.*Nearest misses GET \/invoices\//);
  assertClean();

  const reply = page.waitForResponse("**/Explain");
  await explain(page, "ftp://shop.test/");
  assert.equal((await reply).status(), 400);
  await lists(result, [(await (await reply).json()).message]);
  assertClean(/status of 400.*Admin\/Explain/);
});

test("it works by keyboard alone", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  const { keyboard } = page;
  const focused = page.locator(":focus");
  const tabTo = async (/** @type {string} */ name) => {
    for (let presses = 0; presses < 20; presses++) {
      await keyboard.press("Tab");
      const [label, outline] = await focused.evaluate((e) => [
        e.ariaLabel ?? e.textContent,
        getComputedStyle(e).outlineStyle,
      ]);
      assert.notEqual(outline, "none", `the focus on ${label} is invisible`);
      if (label === name) return;
    }
    assert.fail(`Tab does not reach ${name}`);
  };

  await tabTo("public.default");
  await keyboard.press("Space");
  await shows(page.locator("#routes-summary"), "3 routes on public.default");
  await keyboard.press("/");
  await keyboard.type("9001");
  await shows(page.locator("#routes-summary"), "2 routes");

  await tabTo("Explain GET shop.test/cart/");
  await keyboard.press("ArrowDown");
  await keyboard.press("Enter");
  await shows(focused, /Route GET \/ prefix/);
  await keyboard.press("Escape");
  assert.equal(await focused.getAttribute("aria-label"), "Explain GET shop.test/");

  await page.reload();
  await tabTo("Explain");
  await keyboard.press("Enter");
  await keyboard.type("http://shop.test/store\n");
  await shows(page.locator(".outcome"), "302");
  assertClean();
});

test("users' text stays text", async (t) => {
  const markup = "<img src=x onerror=alert(1)>";
  // A path cannot hold a space.
  const path = "/<img/src=x/onerror=alert(1)>";
  const server = await serve(t, {
    "fleets.json": [await fleet("public")],
    [`${markup}.json`]: [
      route("path", "public", "shop.test", { [path]: forward(9001), [`/${"long".repeat(200)}`]: forward(9001) }),
      route("message", "public", "other.test", { "/": { ...forward(9001), [markup]: 1 } }),
    ],
  });
  server.write(`${markup}.yaml`, "kind: [unclosed");
  const envoy = await startEnvoy(t, server, "public.default", markup);
  const { page, assertClean } = await open(t, browser, server, { viewport: NARROW });

  await shows(page.locator(".fault", { hasText: "Unreadable" }), `${markup}.yaml`);
  await shows(page.locator(".fault", { hasText: "default/message" }).locator(".message"), markup);
  await page.getByText("1 Envoy connected").click();
  await shows(page.locator("#envoys-list"), markup);
  await page.locator(".route", { hasText: path }).getByRole("button").click();
  await shows(page.locator("#explanation"), path);
  await shows(await explain(page, "http://other.test/"), `${markup}.json`);
  await assertFitsWindow(page);
  assert.equal(await page.locator("main img").count(), 0);

  await page.goto(`${server.url}#${new URLSearchParams({ q: markup, fleet: markup })}`);
  await shows(page.locator("#routes-summary"), markup);
  assert.equal(await page.locator("main img").count(), 0);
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
  await shows(page.locator("#routes-summary"), "10,000 routes");
  await shows(page.locator("#faults-summary"), "2,000 refused resources");
  await assertBounded(page);

  await page.getByRole("button", { name: "Next routes" }).click();
  await shows(page.locator("#routes-pager"), "51–100 of 10,000");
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
  assert.deepEqual(new Set(calls.map(({ method }) => method)), new Set(["GetStatus", "SearchRoutes"]));
  for (const { method, bytes } of calls) assert.ok(bytes < (method === "GetStatus" ? 1e6 : 1e5), `${method}: ${bytes}`);
  assertClean();
});

// fleetgate gives Envoy nothing to reject, and 1,000 Envoys are too many to start, so a real one's entry is copied.
test("of 1,000 Envoys, those that reject an update come first, as one entry", async (t) => {
  const server = await serve(t, await twoFleets());
  const envoy = await startEnvoy(t, server, "public.default", "edge");
  const { page, assertClean } = await open(t, browser, server);
  await shows(page.locator("#fleets"), "1 of 1 Envoy in sync");
  /** @type {Status} */
  const status = await (
    await page.request.post(`${server.url}fleetgate.admin.v1.Admin/GetStatus`, { data: {} })
  ).json();
  await envoy.leave();

  const rejecting = { state: "Rejected", subscriptions: [{ type: "LDS", error: "cannot bind <b>8080</b>" }] };
  status.envoys = status.envoys.flatMap((real) =>
    Array.from({ length: 1000 }, (_, n) => ({ ...real, id: `edge-${n}`, ...(n >= 600 && rejecting) })),
  );
  await page.route("**/GetStatus", (call) => call.fulfill({ json: status }));

  await shows(page.locator(".fault"), /LDS of public\.default 400 Envoys: .* 397 more cannot bind <b>8080<\/b>/);
  await shows(page.locator(".card", { hasText: "public.default" }), "400 rejecting");
  await page.getByText("1,000 Envoys connected").click();
  await shows(page.locator("#envoys-list tr").first(), /edge-600 .*Rejected/);
  await assertBounded(page);
  assertClean();
});

test("an explanation lists each policy with the resource that it came from", async (t) => {
  const targetRefs = [{ kind: "EnvoyFleet", name: "public" }];
  const spec = { targetRefs, ipFilter: { allow: ["10.0.0.0/8"] }, responseHeaders: { set: { "x-a": "<b>text</b>" } } };
  const policy = { apiVersion: "fleetgate.dev/v1alpha1", kind: "RoutePolicy", metadata: { name: "platform" }, spec };
  const server = await serve(t, { ...(await twoFleets()), "policy.json": [policy] });
  const { page, assertClean } = await open(t, browser, server);
  const explanation = await explain(page, "shop.test/cart/1");
  await shows(explanation, "ip-filter allows 10.0.0.0/8 from RoutePolicy default/platform");
  await shows(explanation, "sets `<b>text</b>` from RoutePolicy default/platform");
  assertClean();
});

test("the history lists each change with its effect", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  await page.getByText("Recent changes").click();
  await shows(page.locator("#changes-list"), /StaticRoute .*Accepted.*public\.default.*shop\.test/);
  await assertFitsWindow(page);
  assertClean();
});
