// Headless Chromium, with every page watched for errors and for requests to other origins.

/** @import { Browser, BrowserContextOptions, Locator, Page } from "playwright-core" */
/** @import { Methods } from "../../src/admin/console/types.js" */
/** @import { Owner, Server } from "./processes.js" */

import assert from "node:assert/strict";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { fitsWindow, isInView, LAPTOP } from "./layout.js";
import { DEADLINE_MS, eventually, findBrowser } from "./processes.js";

export function launch() {
  return chromium.launch({
    executablePath: findBrowser("CHROMIUM", ["chromium"]),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
}

/**
 * Opens the console, and waits for its first search.
 * @param {Owner} owner
 * @param {Browser} browser
 * @param {Server} server
 * @param {BrowserContextOptions & { fragment?: string }} options
 */
export async function open(owner, browser, server, { fragment = "", ...options } = {}) {
  const page = await browser.newPage({ viewport: LAPTOP, ...options });
  owner.after(() => page.close());
  page.setDefaultTimeout(DEADLINE_MS);
  /** @type {string[]} */
  const problems = [];
  page.on("pageerror", (error) => problems.push(`${error.stack}`));
  page.on("dialog", (dialog) => {
    problems.push(`a dialog opened: ${dialog.message()}`);
    dialog.dismiss();
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(server.url)) problems.push(`a request went to ${request.url()}`);
  });
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type())) problems.push(`${message.text()} at ${message.location().url}`);
  });
  await page.goto(server.url + fragment);
  await shows(page.locator("#routes-summary"), /route/);
  return {
    page,
    /** @param {RegExp} [provoked] Chromium logs every failed call, those that a test asks for too. */
    assertClean(provoked) {
      assert.deepEqual(
        problems.filter((problem) => !provoked?.test(problem)),
        [],
      );
    },
  };
}

/**
 * Waits until an element's visible text matches, or contains, what is expected.
 * @param {Locator} locator
 * @param {RegExp | string} expected
 */
export function shows(locator, expected) {
  return eventually(async () => {
    const text = (await locator.innerText()).replace(/\s+/g, " ");
    assert.ok(
      typeof expected === "string" ? text.includes(expected) : expected.test(text),
      `no ${expected} in: ${text}`,
    );
  });
}

/**
 * Waits until the elements have exactly these texts.
 * @param {Locator} locator
 * @param {string[]} expected
 */
export function lists(locator, expected) {
  return eventually(async () => assert.deepEqual(await locator.allTextContents(), expected));
}

/**
 * @param {Page} page
 * @param {string} url
 */
export async function explain(page, url) {
  await page.locator("#explain").getByLabel("URL").fill(url);
  await page.keyboard.press("Enter");
  return page.locator("#explanation");
}

/**
 * Edits the server's real replies to a method, for a state that only a cluster or a very large fleet can be in.
 * @template {keyof Methods} M
 * @param {Page} page
 * @param {M} method
 * @param {(reply: Methods[M]["reply"]) => void} edit
 */
export function rewriteReplies(page, method, edit) {
  return page.route(`**/${method}`, async (call) => {
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: call.request().postData() };
    // The page goes on polling while the test's server stops.
    const response = await fetch(call.request().url(), init).catch(() => undefined);
    if (!response) return call.abort();
    const json = await response.json();
    edit(json);
    await call.fulfill({ json });
  });
}

/**
 * Waits until the whole element is in the window, with nothing in front of it.
 * @param {Locator} locator
 */
export function assertInView(locator) {
  return eventually(async () => assert.ok(await locator.evaluate(isInView), `${locator} is out of view or covered`));
}

/** @param {Page} page */
export async function assertFitsWindow(page) {
  assert.ok(await page.evaluate(fitsWindow), "it scrolls sideways");
}

/** @param {Page} page */
export async function assertBounded(page) {
  const elements = await page.locator("*").count();
  assert.ok(elements < 1500, `${elements} elements`);
}

/**
 * Runs all of axe's default rules, contrast among them.
 * @param {Page} page
 */
export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  /** @type {axe.AxeResults} */
  const { violations, passes } = await page.evaluate("axe.run({ preload: false })");
  assert.deepEqual(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`),
    [],
  );
  assert.ok(passes.some(({ id }) => id === "color-contrast"));
}
