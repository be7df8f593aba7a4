// Calls the admin API.

/** @import { Methods } from "./types.js" */

/** The page says that it is waiting after this time. The call goes on, since a busy server may yet answer it. */
export const SLOW_MS = 2000;
export const NO_ANSWER = "fleetgate does not answer";
const TIMEOUT_MS = 10_000;

/** The server has found fault with the request itself, so the same request would fail again. */
class InvalidRequest extends Error {}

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
    throw new Error(NO_ANSWER);
  });
  // A proxy in between may answer with something other than JSON.
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  if (["invalid_argument", "not_found"].includes(reply?.code)) throw new InvalidRequest(reply.message);
  throw new Error(reply?.message || `unexpected answer with status ${response.status}`);
}

/**
 * Keeps the reply to a method up to date. Only the latest call's reply is handled, since replies can arrive out of
 * order.
 * @template {keyof Methods} M
 * @param {M} method
 * @param {object} query
 * @param {() => Methods[M]["request"] | undefined} query.request Returns `undefined` if there is nothing to ask.
 * @param {(reply: Methods[M]["reply"]) => void} query.onReply
 * @param {(message: string) => void} query.onError
 * @param {() => void} [query.onSlow]
 * @param {number} [query.maxAgeMs] Without this, a reply is good until the routing changes.
 */
export function liveQuery(method, { request, onReply, onError, onSlow, maxAgeMs = Infinity }) {
  let latest = 0;
  let isWaiting = false;
  let isOutdated = false;
  let dueAt = 0;

  /** Calls the method now, because the request has changed. */
  async function ask() {
    const turn = ++latest;
    const asked = request();
    isWaiting = asked !== undefined;
    isOutdated = false;
    if (asked === undefined) return;
    const slow = setTimeout(() => turn === latest && onSlow?.(), SLOW_MS);
    const reply = await call(method, asked).catch((/** @type {Error} */ error) => error);
    clearTimeout(slow);
    if (turn !== latest) return;
    isWaiting = false;
    if (reply instanceof Error) {
      dueAt = reply instanceof InvalidRequest ? Infinity : 0;
      onError(reply.message);
    } else {
      dueAt = performance.now() + maxAgeMs;
      onReply(reply);
    }
  }

  /**
   * Calls the method again if the last call was lost, or if its reply is out of date. A call that is under way is left
   * to end, so that a slow server is not asked faster than it answers.
   * @param {boolean} routingChanged
   */
  function refresh(routingChanged) {
    isOutdated ||= routingChanged;
    if (!isWaiting && (isOutdated || performance.now() >= dueAt)) ask();
  }

  return { ask, refresh };
}
