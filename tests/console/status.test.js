// The refusals, warnings, Envoys, replicas and history.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  assertAccessible,
  assertBounded,
  assertFitsWindow,
  assertInView,
  explain,
  launch,
  lists,
  open,
  rewriteReplies,
  shows,
} from "./browser.js";
import { expiringSecret, fleet, forward, route, shop, twoFleets } from "./manifests.js";
import { serve, startEnvoy } from "./processes.js";

const browser = await launch();
after(() => browser.close());

test("refusals come before the fleets, and all is legible in light and dark", async (t) => {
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
  await assertInView(faults.first());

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

test("a new refusal is counted in the top bar, and its names are drawn as code", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  const badge = page.getByRole("navigation").getByRole("button", { name: "Refusals" });
  await lists(badge, ["Refusals "]);

  server.write("reports.json", [route("reports", "", "reports.test", { "/": forward(9005) })]);
  await lists(badge, ["Refusals 1"]);
  assert.equal(await page.title(), "(1) fleetgate");
  await shows(page.locator(".fault .message code").first(), "internal.default");
  await page.getByText("Recent changes").click();
  await shows(page.locator("#changes-list"), "names no fleet");
  await shows(page.locator("#tree"), "names no fleet");
  await shows(await explain(page, "http://shop.test/"), "spec.fleet");
  assert.doesNotMatch(await page.locator("body").innerHTML(), /`/);

  server.write("reports.json", [route("reports", "internal", "reports.test", { "/": forward(9005) })]);
  await lists(badge, ["Refusals "]);
  assertClean();
});

test("only a file that was once read is said to go on serving", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  server.write("shop.json", "[ unclosed");
  server.write("new.yaml", "kind: [unclosed");
  await shows(page.locator(".fault", { hasText: "shop.json" }), "goes on serving");
  await shows(page.locator(".fault", { hasText: "new.yaml" }), "Nothing in it is served");
  assertClean();
});

test("a resource that is refused in part says that the rest is served", async (t) => {
  const tls = { tlsSecrets: [{ secretRef: "absent", namespace: "default" }] };
  const server = await serve(t, { "fleets.json": [await fleet("public", { tls })], "shop.json": [shop()] });
  const { page, assertClean } = await open(t, browser, server);
  await shows(page.locator(".fault"), "refused in part, and the rest is served on public.default");
  assertClean();
});

test("the warnings of check come and go with their cause", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  server.write("shop.json", [shop({ "/.{0,}": forward(9003) })]);
  await shows(page.locator("#warnings"), /\d warnings .*StaticRoute default\/shop .*shop\.json.*no request gets here/);
  await assertAccessible(page);
  server.write("shop.json", [shop()]);
  await page.locator("#warnings").waitFor({ state: "hidden" });
  assertClean();
});

test("a new route that takes a serving route's requests is flagged", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  server.write("rival.json", [route("a-rival", "public", "shop.test", { "/cart/": forward(9009) })]);
  await shows(
    page.locator(".fault", { hasText: "Takeover" }),
    "StaticRoute default/a-rival It took requests from StaticRoute default/shop on public.default",
  );
  assertClean();
});

test("in a cluster, the page says which replicas it sees, and which fleet is not deployed", async (t) => {
  const server = await serve(t, await twoFleets());
  const envoy = await startEnvoy(t, server, "public.default", "edge");
  const { page, assertClean } = await open(t, browser, server);
  assert.ok(await page.locator("#one-replica").isHidden());

  await rewriteReplies(page, "GetStatus", (status) => {
    status.isOneReplica = true;
  });
  await shows(page.locator("#one-replica:visible"), /only one replica's Envoys and requests.*fleetgate console --kube/);
  await lists(page.locator("#traffic-summary .good"), []);

  await rewriteReplies(page, "GetStatus", (status) => {
    status.replicas = [
      { name: "fleetgate-a", version: status.serverVersion, envoys: 1, error: "" },
      { name: "fleetgate-b", version: "", envoys: 0, error: "the pod is `Pending`" },
    ];
    for (const each of status.envoys) each.replica = "fleetgate-a";
    for (const each of status.fleets.slice(0, 1)) each.deploymentFault = "the quota is exceeded";
  });
  await lists(page.locator(".fault .chip"), ["Unreachable replica", "Not deployed"]);
  await shows(page.locator("#faults"), /fleetgate-b .*the pod is Pending .*internal\.default .*the quota is exceeded/);
  await shows(page.locator(".card", { hasText: "internal.default" }), "Not deployed");
  await page.getByText("2 replicas of fleetgate").click();
  await shows(page.locator("#replicas"), /1 unreachable fleetgate-a .*1 Envoy fleetgate-b Unreachable/);
  await page.getByText("1 Envoy connected").click();
  await shows(page.locator("#envoys-list"), "to replica fleetgate-a");
  await shows(page.locator("#traffic-summary"), "some requests are not counted");
  assert.ok(await page.locator("#one-replica").isHidden());
  await assertAccessible(page);
  await envoy.leave();
  assertClean();
});

// fleetgate gives Envoy nothing to reject, and 1,000 Envoys are too many to start, so a real one's entry is copied.
test("of 1,000 Envoys, those that reject an update come first, as one entry", async (t) => {
  const server = await serve(t, await twoFleets());
  const envoy = await startEnvoy(t, server, "public.default", "edge");
  const { page, assertClean } = await open(t, browser, server);
  await shows(page.locator("#fleets"), "1 of 1 Envoy in sync");

  const rejecting = { state: "Rejected", subscriptions: [{ type: "LDS", error: "cannot bind <b>8080</b>" }] };
  await rewriteReplies(page, "GetStatus", (status) => {
    status.envoys = status.envoys.flatMap((real) =>
      Array.from({ length: 1000 }, (_, n) => ({ ...real, id: `edge-${n}`, ...(n >= 600 && rejecting) })),
    );
  });

  await shows(page.locator(".fault"), /LDS of public\.default 400 Envoys: .* 397 more cannot bind <b>8080<\/b>/);
  await shows(page.locator(".card", { hasText: "public.default" }), "400 rejecting");
  await page.getByText("1,000 Envoys connected").click();
  await shows(page.locator("#envoys-list tr").first(), /edge-600 .*Rejected/);
  await assertBounded(page);
  await envoy.leave();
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
