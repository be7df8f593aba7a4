// The console in a stock Firefox. Playwright needs its own build of Firefox, so Puppeteer drives this one over WebDriver
// BiDi.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import puppeteer from "puppeteer-core";
import { fitsWindow, isInView, LAPTOP, NARROW } from "./layout.js";
import { fleet, forward, portOf, route, service, toService } from "./manifests.js";
import { DEADLINE_MS, eventually, findBrowser, freePort, serve, startEnvoy } from "./processes.js";
import { send } from "./requests.js";

const browser = await puppeteer.launch({
  browser: "firefox",
  executablePath: findBrowser("FIREFOX", ["firefox-esr", "firefox"]),
  defaultViewport: null,
  timeout: 2 * DEADLINE_MS,
  // The test uses only IP addresses, so DNS is off, which keeps Firefox's own services from connecting anywhere.
  extraPrefsFirefox: {
    "network.dns.disabled": true,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
    "app.normandy.enabled": false,
    "app.update.enabled": false,
    "extensions.update.enabled": false,
    "datareporting.policy.dataSubmissionEnabled": false,
    "toolkit.telemetry.enabled": false,
  },
});
after(() => browser.close());

const page = await browser.newPage();
await resize(LAPTOP);

/**
 * Puppeteer also sets the screen's orientation, which Firefox 140 cannot do and the console does not read.
 * @param {{ width: number, height: number }} size
 */
async function resize(size) {
  await page.setViewport(size).catch((error) => assert.match(error.message, /setScreenOrientationOverride/));
  await eventually(async () => assert.equal(await page.evaluate(() => window.innerWidth), size.width));
}

/**
 * Waits until an element's visible text matches.
 * @param {string} selector
 * @param {RegExp} expected
 */
function shows(selector, expected) {
  return eventually(async () => {
    // biome-ignore lint/performance/useDomNodeTextContent: Hidden text must not satisfy a test.
    const text = await page.$eval(selector, (element) => /** @type {HTMLElement} */ (element).innerText);
    assert.match(text.replace(/\s+/g, " "), expected);
  });
}

/** @param {string} selector */
function assertInView(selector) {
  return eventually(async () => assert.ok(await page.$eval(selector, isInView), `${selector} is out of view`));
}

test("in Firefox, the console draws traffic, explains, follows a link, and notices a hung server", async (t) => {
  const edge = await fleet("public");
  const paths = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`/item-${10 + n}`, forward(9001)]));
  const server = await serve(t, {
    "fleet.json": [edge],
    "cart.json": [
      ...service("cart", [await freePort()]),
      route("cart", "public", "cart.test", { "/": toService("cart") }),
    ],
    "items.json": [route("items", "public", "items.test", paths)],
    "lost.json": [route("lost", "gone", "lost.test", { "/": forward(9001) })],
  });
  const envoy = await startEnvoy(t, server, "public.default", "edge");
  await envoy.ready();
  assert.deepEqual(new Set(await send(portOf(edge), "http://cart.test/", 20)), new Set([503]));
  /** @type {string[]} */
  const problems = [];
  page.on("pageerror", (error) => problems.push(`${error}`));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  await page.goto(server.url);
  assert.match(await page.evaluate(() => navigator.userAgent), /Firefox/);

  await shows("nav", /Traffic 1 failing Refusals 1/);
  await shows(".troubled", /default\/cart .*refused/);
  await shows("#tree", /Failing .*100% 5xx/);
  for (const drawing of ["#tree .errors path", "#wires path"]) {
    const width = await page.$eval(drawing, (path) => path.getBoundingClientRect().width);
    assert.ok(width > 0, `${drawing} is not drawn`);
  }

  await page.type("#explain-url", "http://cart.test/\n");
  await shows(".outcome.bad", /default\/cart:80/);
  await assertInView(".outcome");

  const link = await page.$eval('a[aria-label$="/item-40"]', (element) => element.href);
  await page.type("#query", "item-12");
  await shows("#routes-summary", /^1 route for/);
  await page.goto("about:blank");
  await page.goto(link);
  await shows(".linked", /\/item-40 .*No requests/);
  await assertInView(".linked");

  server.signal("SIGSTOP");
  await shows("#outage", /does not answer/);
  await assertInView("#query");
  server.signal("SIGCONT");
  await shows("#connection", /Live/);

  await resize(NARROW);
  await eventually(async () => assert.ok(await page.evaluate(fitsWindow), "it scrolls sideways"));
  await envoy.leave();
  assert.deepEqual(problems, []);
});
