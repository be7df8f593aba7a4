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
 * Joins the first few items of a list, and says how many are left out.
 * @param {string[]} items
 * @param {number} most
 */
export function few(items, most = 3) {
  const shown = items.slice(0, most).join(", ");
  return items.length > most ? `${shown} and ${number(items.length - most)} more` : shown;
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
