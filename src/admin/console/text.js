// Text formatting that several parts of the page share.

/** @import { Resource } from "./types.js" */

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/**
 * Formats a share. Only none is 0% and only all is 100%, so that rounding hides no error.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = part > 0 ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.1) return "<0.1%";
  if (share > 99 && share < 100) return ">99%";
  return `${rounded(share)}%`;
}

/** @param {number} perSecond */
export function rate(perSecond) {
  return `${rounded(perSecond)} req/s`;
}

/** @param {number} millis */
export function latency(millis) {
  return millis < 1000 ? `${rounded(millis)}\u00a0ms` : `${rounded(millis / 1000)}\u00a0s`;
}

/** @param {number} seconds */
export function duration(seconds) {
  return seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} minutes`;
}

/** @param {number} value */
function rounded(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: 2 });
}

/**
 * Joins the first few items of a list, and says how many are left out.
 * @param {string[]} items
 * @param {number} most
 */
export function few(items, most = 3) {
  const shown = items.slice(0, most).join(", ");
  return items.length > most ? `${shown} and ${number(items.length - most)} more` : shown;
}

/**
 * Says whether a text contains each word of a query, in any letter case.
 * @param {string} text
 * @param {string} query
 */
export function hasWords(text, query) {
  const lower = text.toLowerCase();
  return query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => lower.includes(word));
}

/** @param {Resource} resource */
export function resourceName({ kind, namespace, name }) {
  return namespace ? `${kind} ${namespace}/${name}` : `${kind} ${name}`;
}

/** @param {{ file: string, line: number }} place */
export function fileAndLine({ file, line }) {
  return line > 0 ? `${file}:${line}` : file;
}

/** @param {string | number} time */
export function moment(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}
