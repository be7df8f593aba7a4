// Headless Chromium, with every page watched for errors and for requests to other origins.

/** @import { Browser, BrowserContextOptions, Locator, Page } from "playwright-core" */
/** @import { Owner, Server } from "./processes.js" */

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { DEADLINE_MS, eventually } from "./processes.js";

export function launch() {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "chromium"));
  const executablePath = process.env.CHROMIUM || onPath.find(existsSync);
  assert.ok(executablePath, "put chromium on the PATH, or set $CHROMIUM");
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
}

/**
 * Opens the console, and waits for its first search.
 * @param {Owner} owner
 * @param {Browser} browser
 * @param {Server} server
 * @param {BrowserContextOptions} options
 */
export async function open(owner, browser, server, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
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
  await page.goto(server.url);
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
