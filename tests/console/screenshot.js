// Writes docs/console.png, from the manifests in showcase/ and three real Envoys. It sends requests for five minutes
// first, so that the charts have something to show.

import { readdirSync, readFileSync } from "node:fs";
import { setInterval as every } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { explain, launch, lists, open, shows } from "./browser.js";
import { fleet, portOf, service } from "./manifests.js";
import { freePort, serve, startEnvoy } from "./processes.js";
import { send, startBackend } from "./requests.js";

const SECONDS = 300;
const OUTAGE_SECONDS = 70;

/** @type {(() => unknown)[]} */
const cleanUps = [];
const owner = { after: (/** @type {() => unknown} */ cleanUp) => cleanUps.unshift(cleanUp) };

try {
  const showcase = new URL("showcase/", import.meta.url);
  const files = readdirSync(showcase).map((name) => [name, readFileSync(new URL(name, showcase), "utf8")]);
  const [edge, internal] = [
    await fleet("public", { external: { hostname: "shop.example.com" } }),
    await fleet("internal"),
  ];
  const backends = [await startBackend(owner), await startBackend(owner)];
  const server = await serve(owner, {
    ...Object.fromEntries(files),
    "fleets.json": [edge, internal],
    "services.json": ["web", "cart", "books"].flatMap((name) => service(name, backends, "shop")),
    "billing.json": service("billing", backends, "finance"),
  });
  const envoys = [
    await startEnvoy(owner, server, "public.default", "public-1"),
    await startEnvoy(owner, server, "public.default", "public-2"),
    await startEnvoy(owner, server, "internal.default", "internal-1"),
  ];
  for (const envoy of envoys) await envoy.ready();

  let second = 0;
  for await (const _ of every(1000)) {
    if (++second > SECONDS) break;
    if (second === SECONDS - OUTAGE_SECONDS)
      server.write("billing.json", service("billing", [await freePort()], "finance"));
    await send(portOf(edge), "http://shop.example.com/cart/7", Math.round(12 + 6 * Math.sin(second / 20)));
    await send(portOf(edge), "http://shop.example.com/", 8);
    await send(portOf(edge), "http://api.example.com/books/1", 2 + Math.floor(second / 30));
    await send(portOf(internal), "http://billing.corp.example/", 3);
  }

  const browser = await launch();
  owner.after(() => browser.close());
  const { page, assertClean } = await open(owner, browser, server, { viewport: { width: 1440, height: 1100 } });
  await lists(page.locator(".card .state"), ["1 of 1 Envoy in sync", "2 of 2 Envoys in sync"]);
  await shows(page.locator(".troubled"), "refused");
  await shows(page.locator("#tree"), "req/s");
  await shows(await explain(page, "http://shop.example.com/cart/7"), "/v2/7");
  await page.locator("#explain-url").blur();
  await page.screenshot({ path: fileURLToPath(new URL("../../docs/console.png", import.meta.url)), fullPage: true });

  assertClean();
  for (const envoy of envoys) await envoy.leave();
} finally {
  for (const cleanUp of cleanUps) await cleanUp();
}
