// A real fleetgate and real Envoys, each stopped when its owner ends.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

/** @typedef {{ after(cleanUp: () => unknown): void }} Owner Usually a test's context. */
/** @typedef {Awaited<ReturnType<typeof serve>>} Server */

export const DEADLINE_MS = 30_000;

/**
 * Retries until `check` does not throw.
 * @template T
 * @param {() => T | Promise<T>} check
 */
export async function eventually(check) {
  const deadline = Date.now() + DEADLINE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await pause(20);
    }
  }
}

const givenPorts = new Set();

/** @returns {Promise<number>} */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  if (givenPorts.has(port)) return freePort();
  givenPorts.add(port);
  return port;
}

/** @param {"FLEETGATE" | "ENVOY"} variable */
function tool(variable) {
  const path = process.env[variable];
  assert.ok(path, `set $${variable} to the path of the binary`);
  return resolve(path);
}

/**
 * Finds a browser by its variable, or else on the PATH.
 * @param {"CHROMIUM" | "FIREFOX"} variable
 * @param {string[]} names
 */
export function findBrowser(variable, names) {
  const directories = (process.env.PATH ?? "").split(delimiter);
  const candidates = names.flatMap((name) => directories.map((directory) => join(directory, name)));
  const path = process.env[variable] || candidates.find(existsSync);
  assert.ok(path, `put ${names.join(" or ")} on the PATH, or set $${variable}`);
  return path;
}

/**
 * Starts a process, and waits until `readyUrl` answers.
 * @param {string} binary
 * @param {string[]} args
 * @param {string} home
 * @param {string} readyUrl
 */
async function start(binary, args, home, readyUrl) {
  const child = spawn(binary, args, { cwd: home, env: { ...process.env, XDG_STATE_HOME: join(home, "state") } });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  await once(child, "spawn");
  const closed = once(child, "close");
  const stop = async () => {
    child.kill();
    // A process that a test has suspended handles the signal only once it runs again.
    child.kill("SIGCONT");
    await closed;
  };
  try {
    await eventually(async () => child.exitCode !== null || assert.ok((await fetch(readyUrl)).ok));
    assert.equal(child.exitCode, null);
  } catch (cause) {
    await stop();
    throw new Error(`${binary} did not start:\n${output}`, { cause });
  }
  return { stop, signal: (/** @type {NodeJS.Signals} */ signal) => void child.kill(signal) };
}

/**
 * @param {Owner} owner
 * @param {Record<string, string | object[]>} files Text or documents, by file name.
 * @param {string[]} flags
 */
export async function serve(owner, files, flags = []) {
  const home = mkdtempSync(join(tmpdir(), "fleetgate-console-"));
  const [xds, admin] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const args = ["serve", "--dir", "manifests", "--xds-addr", xds, "--admin-addr", admin, ...flags];
  const server = {
    home,
    xds,
    url: `http://${admin}/`,
    /**
     * @param {string} name
     * @param {string | object[]} content
     */
    write(name, content) {
      // A file that is renamed into place is applied at once.
      writeFileSync(join(home, "draft"), typeof content === "string" ? content : JSON.stringify(content, null, 1));
      renameSync(join(home, "draft"), join(home, "manifests", name));
    },
    async start() {
      Object.assign(server, await start(tool("FLEETGATE"), args, home, `${server.url}readyz`));
    },
    async stop() {},
    /** @type {(signal: NodeJS.Signals) => void} */
    signal() {},
  };
  owner.after(async () => {
    await server.stop();
    rmSync(home, { recursive: true });
  });
  mkdirSync(join(home, "manifests"));
  for (const [name, content] of Object.entries(files)) server.write(name, content);
  await server.start();
  return server;
}

/**
 * @param {Owner} owner
 * @param {Server} server
 * @param {string} fleet
 * @param {string} id
 */
export async function startEnvoy(owner, server, fleet, id) {
  const port = await freePort();
  const admin = `http://127.0.0.1:${port}`;
  const bootstrap = execFileSync(
    tool("FLEETGATE"),
    ["bootstrap", "--fleet", fleet, "--xds", server.xds, "--admin-port", `${port}`],
    { encoding: "utf8" },
  );
  const args = ["--disable-hot-restart", "--concurrency", "1", "--service-node", id, "--config-yaml", bootstrap];
  // Not `/ready`, which an Envoy of an unknown fleet never is.
  const { stop } = await start(tool("ENVOY"), args, server.home, `${admin}/server_info`);
  owner.after(stop);
  return {
    /** Waits until it listens on its fleet's ports. */
    ready: () => eventually(async () => assert.ok((await fetch(`${admin}/ready`)).ok)),
    /** Stops it, having checked that it rejected nothing. */
    async leave() {
      const counters = await (await fetch(`${admin}/stats?filter=update_rejected`)).text();
      await stop();
      assert.match(counters, /cds\.update_rejected/);
      assert.doesNotMatch(counters, /: [1-9]/, "Envoy rejected an update");
    },
  };
}
