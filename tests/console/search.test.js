// The search, and the links that share it.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertAccessible, assertInView, launch, lists, open, shows } from "./browser.js";
import { LAPTOP, NARROW } from "./layout.js";
import { fleet, forward, route, shop, twoFleets } from "./manifests.js";
import { serve } from "./processes.js";

const browser = await launch();
after(() => browser.close());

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

/** The 120 routes fill three pages, and the refusals push them below the first screen. */
async function manyRoutes() {
  const paths = Object.fromEntries(Array.from({ length: 120 }, (_, n) => [`/item-${100 + n}`, forward(9000 + n)]));
  return {
    "fleets.json": [await fleet("public")],
    "items.json": [route("items", "public", "items.test", paths)],
    "lost.json": [1, 2, 3, 4, 5].map((n) => route(`lost-${n}`, "gone", "lost.test", { "/": forward(9001) })),
  };
}

test("a row's link leads to that row, on whichever page it is by then", async (t) => {
  const server = await serve(t, await manyRoutes());
  const sender = await open(t, browser, server, { fragment: "#page=2" });
  await sender.page.getByRole("link", { name: "Link to GET items.test/item-180" }).click();
  await shows(sender.page.locator(".linked"), "/item-180");
  await shows(sender.page.locator("#routes-pager"), "51–100");
  const fragment = new URL(sender.page.url()).hash;
  sender.assertClean();

  const earlier = Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`/${n}`, forward(9001)]));
  server.write("earlier.json", [route("earlier", "public", "a.test", earlier)]);
  await shows(sender.page.locator("#routes-pager"), "101–150");
  for (const viewport of [LAPTOP, NARROW]) {
    const { page, assertClean } = await open(t, browser, server, { fragment, viewport });
    // The figures arrive after the rows, and make them taller.
    await shows(page.locator(".linked"), /\/item-180 .*No requests/);
    await assertInView(page.locator(".linked"));
    await page.getByRole("button", { name: "Previous routes" }).click();
    await shows(page.locator("#routes-pager"), "51–100");
    assert.equal(new URL(page.url()).hash, "#page=2");
    assertClean();
  }

  server.write("items.json", [route("items", "public", "items.test", { "/": forward(9001) })]);
  await shows(sender.page.locator("#routes-note"), "has been changed or deleted");
});

test("a shared search scrolls to its results", async (t) => {
  const server = await serve(t, await manyRoutes());
  const { page, assertClean } = await open(t, browser, server, { fragment: "#q=item-219" });
  await lists(page.locator(".route .match > code"), ["/item-219"]);
  await assertInView(page.locator(".route"));
  assertClean();
});

test("a search takes a URL or a request line, and finds the wildcard that serves a name", async (t) => {
  const tenants = route("tenants", "public", "*.example.com", { "/app/": forward(9003) });
  const server = await serve(t, { ...(await twoFleets()), "tenants.json": [tenants] });
  const { page, assertClean } = await open(t, browser, server);
  for (const [query, path] of Object.entries({
    "acme.example.com": "/app/",
    "http://billing.test/invoices/7?full=1": "/invoices/",
    "GET /cart": "/cart/",
  })) {
    await page.getByLabel("Search routes").fill(query);
    await shows(page.locator("#routes-summary"), query);
    await shows(page.locator(".route").first(), path);
  }
  assertClean();
});

test("a refused route is found, and is not drawn as served", async (t) => {
  const refused = [
    route("reports", "", "reports.test", { "/": forward(9005) }),
    route("typo", "public", "typo.test", { "/": { rout: {} } }),
    {
      apiVersion: "gateway.kusk.io/v1alpha1",
      kind: "API",
      metadata: { name: "garbled" },
      spec: { spec: "not: [yaml" },
    },
  ];
  const server = await serve(t, { ...(await twoFleets()), "refused.json": refused });
  const { page, assertClean } = await open(t, browser, server, { fragment: "#q=reports" });
  await shows(
    page.locator("#tree"),
    /No fleet .*reports\.test .*default\/reports Refused .*names no fleet.*Not served/,
  );
  await assertAccessible(page);

  await page.getByLabel("Search routes").fill("garbled");
  await shows(page.locator("#routes-note"), "API default/garbled is refused");

  await page.getByLabel("Search routes").fill("typo");
  await shows(page.locator("#tree"), /default\/typo Refused .*rout.*answers 500/);

  await page.getByLabel("Search routes").fill("shop.test/cart/");
  server.write("shop.json", [shop({ "/typo": { rout: {} } })]);
  await shows(page.locator(".route").first(), /\/cart\/ .*default\/shop Edit refused/);
  assertClean();
});
