// Calls the admin API.

/** @import { Methods } from "./types.js" */

const TIMEOUT_MS = 10_000;

/**
 * Calls a method. On failure, the promise rejects with an Error whose message can be shown to the user.
 * @template {keyof Methods} M
 * @param {M} method
 * @param {Methods[M]["request"]} request
 * @returns {Promise<Methods[M]["reply"]>}
 */
export async function call(method, request) {
  const response = await fetch(`fleetgate.admin.v1.Admin/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("fleetgate does not answer");
  });
  // A proxy in between may answer with something other than JSON.
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw new Error(reply?.message || `unexpected answer with status ${response.status}`);
}

/**
 * Returns a function that calls `method` and handles only its latest call's reply, since replies can arrive out of
 * order.
 * @template {keyof Methods} M
 * @param {M} method
 * @param {(reply: Methods[M]["reply"]) => void} onReply
 * @param {(message: string) => void} onError
 */
export function latestOnly(method, onReply, onError) {
  let latest = 0;
  return (/** @type {Methods[M]["request"]} */ request) => {
    const turn = ++latest;
    return call(method, request).then(
      (reply) => turn === latest && onReply(reply),
      (error) => turn === latest && onError(error.message),
    );
  };
}
