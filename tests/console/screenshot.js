// Writes docs/console.png, from the manifests in showcase/ and three real Envoys.

import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { launch, lists, open, shows } from "./browser.js";
import { fleet } from "./manifests.js";
import { serve, startEnvoy } from "./processes.js";

/** @type {(() => unknown)[]} */
const cleanUps = [];
const owner = { after: (/** @type {() => unknown} */ cleanUp) => cleanUps.unshift(cleanUp) };

try {
  const showcase = new URL("showcase/", import.meta.url);
  const files = readdirSync(showcase).map((name) => [name, readFileSync(new URL(name, showcase), "utf8")]);
  const fleets = [await fleet("public", { external: { hostname: "shop.example.com" } }), await fleet("internal")];
  const server = await serve(owner, { ...Object.fromEntries(files), "fleets.json": fleets });
  const envoys = [
    await startEnvoy(owner, server, "public.default", "public-1"),
    await startEnvoy(owner, server, "public.default", "public-2"),
    await startEnvoy(owner, server, "internal.default", "internal-1"),
  ];
  const browser = await launch();
  owner.after(() => browser.close());
  const { page, assertClean } = await open(owner, browser, server);

  await lists(page.locator(".card .state"), ["1 of 1 Envoy in sync", "2 of 2 Envoys in sync"]);
  await page.getByLabel("URL").fill("http://shop.example.com/cart/7");
  await page.keyboard.press("Enter");
  await shows(page.locator("#explanation"), "/v2/7");
  await page.getByLabel("URL").blur();
  await page.screenshot({ path: fileURLToPath(new URL("../../docs/console.png", import.meta.url)), fullPage: true });

  assertClean();
  for (const envoy of envoys) await envoy.leave();
} finally {
  for (const cleanUp of cleanUps) await cleanUp();
}
