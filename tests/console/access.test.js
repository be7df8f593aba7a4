// The keyboard, and text that could be mistaken for markup.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertFitsWindow, explain, launch, open, shows } from "./browser.js";
import { NARROW } from "./layout.js";
import { fleet, forward, route, twoFleets } from "./manifests.js";
import { serve, startEnvoy } from "./processes.js";

const browser = await launch();
after(() => browser.close());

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
