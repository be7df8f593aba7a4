// The Explain form and its answer.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertInView, explain, launch, lists, open, shows } from "./browser.js";
import { LAPTOP, NARROW } from "./layout.js";
import { fleet, forward, route, twoFleets } from "./manifests.js";
import { serve, startEnvoy } from "./processes.js";

const browser = await launch();
after(() => browser.close());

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
  await lists(result, [(await (await reply).json()).message.replaceAll("`", "")]);
  assertClean(/status of 400.*Admin\/Explain/);
});

test("an explanation lists each policy with the resource that it came from", async (t) => {
  const targetRefs = [{ kind: "EnvoyFleet", name: "public" }];
  const spec = { targetRefs, ipFilter: { allow: ["10.0.0.0/8"] }, responseHeaders: { set: { "x-a": "<b>text</b>" } } };
  const policy = { apiVersion: "fleetgate.dev/v1alpha1", kind: "RoutePolicy", metadata: { name: "platform" }, spec };
  const server = await serve(t, { ...(await twoFleets()), "policy.json": [policy] });
  const { page, assertClean } = await open(t, browser, server);
  const explanation = await explain(page, "shop.test/cart/1");
  await shows(explanation, "ip-filter allows 10.0.0.0/8 from RoutePolicy default/platform");
  await shows(explanation, "sets <b>text</b> from RoutePolicy default/platform");
  assertClean();
});

test("an answer is green only while nothing speaks against it", async (t) => {
  const server = await serve(t, await twoFleets());
  const { page, assertClean } = await open(t, browser, server);
  const answer = await explain(page, "http://shop.test/cart/7");
  await shows(answer.locator(".problem"), /no Envoy/i);
  await shows(answer.locator(".outcome.bad"), "127.0.0.1:9001");

  const envoy = await startEnvoy(t, server, "public.default", "edge");
  await shows(answer.locator(".outcome.good"), "127.0.0.1:9001");
  await lists(answer.locator(".problem"), []);

  await explain(page, "http://shop.test:7/cart/7");
  await shows(answer.locator(".problem"), /port 7/);
  await lists(answer.locator(".outcome.good"), []);
  await envoy.leave();
  assertClean();
});

test("a row's Explain button asks about that row's fleet, and leaves no fleet selected", async (t) => {
  const twin = route("twin", "internal", "shop.test", { "/cart/": forward(9006) });
  const blog = route("blog", "public", "blog.test", { "/": forward(9007) });
  const server = await serve(t, { ...(await twoFleets()), "more.json": [twin, blog] });
  const { page, assertClean } = await open(t, browser, server);

  await page.locator(".route", { hasText: "default/twin" }).getByRole("button").click();
  await shows(page.locator(".steps"), /internal\.default.*127\.0\.0\.1:9006/);
  assert.equal(await page.locator("#explain-fleet").inputValue(), "");
  await shows(await explain(page, "http://blog.test/"), /public\.default.*127\.0\.0\.1:9007/);
  assertClean();
});

test("the answer comes into view, however much stands above it", async (t) => {
  const lost = [1, 2, 3, 4, 5].map((n) => route(`lost-${n}`, "gone", "lost.test", { "/": forward(9001) }));
  const server = await serve(t, { ...(await twoFleets()), "lost.json": lost });
  const { page, assertClean } = await open(t, browser, server);
  for (const viewport of [LAPTOP, { width: 1024, height: 768 }, NARROW]) {
    await page.setViewportSize(viewport);
    await page.evaluate(() => scrollTo(0, 0));
    await shows(await explain(page, "http://shop.test/store"), "302");
    await assertInView(page.locator(".outcome"));
    await assertInView(page.locator(".steps > div").first());

    await page.getByRole("button", { name: "Explain GET billing.test/invoices/" }).click();
    await shows(page.locator(".outcome"), "127.0.0.1:9002");
    await assertInView(page.locator(".outcome"));
  }
  assertClean();
});

test("the losers beyond those that the server lists are counted too", async (t) => {
  const prefixes = Array.from({ length: 35 }, (_, depth) => [`${"/a".repeat(depth)}/`, forward(9001)]);
  const deep = route("deep", "public", "deep.test", Object.fromEntries(prefixes));
  const server = await serve(t, { "all.json": [await fleet("public"), deep] });
  const { page, assertClean } = await open(t, browser, server);
  const answer = await explain(page, `http://deep.test${"/a".repeat(40)}`);
  await shows(answer, "And 24 more");
  assert.equal(await answer.locator(".candidates li").count(), 10);
  assertClean();
});
