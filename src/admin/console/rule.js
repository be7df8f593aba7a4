// Formats a rule for the diagram and for explanations.

/** @import { Condition, Rule } from "./types.js" */

import { h, set } from "./dom.js";
import { fileAndLine } from "./text.js";

const STANDARD_METHODS = ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE"];
/** @type {Record<string, string>} */
const PATH_KINDS = { Prefix: "prefix", Segments: "and below", Regex: "regex" };

/**
 * Draws what a rule matches.
 * @param {Rule} rule
 */
export function drawMatch({ methods, path, headers, queries, resource }) {
  // A layer 4 route's rule has no path, since it matches whole connections or datagrams.
  if (!path) {
    const protocol = ["TCP", "UDP"].find((each) => resource?.kind === `${each}Route`) ?? "TLS";
    const traffic = protocol === "UDP" ? "every datagram" : "every connection";
    return h("p.match", h("span.method", protocol), " ", h("span.quiet", traffic));
  }
  const kind = PATH_KINDS[path.kind];
  const conditions = [...headers.map((each) => condition("", each)), ...queries.map((each) => condition("?", each))];
  return h(
    "p.match",
    drawMethods(methods),
    " ",
    h("code", path.text),
    kind && h("span.quiet", ` ${kind}`),
    conditions.length > 0 && h("span.conditions", " if ", h("code", conditions.join(", "))),
  );
}

/**
 * Returns the file, the line and the field in which a rule is written.
 * @param {Rule} rule
 */
export function sourceOf({ source }) {
  return source ? [fileAndLine(source), source.field].filter(Boolean).join(", ") : "";
}

/** @param {string[]} methods */
function drawMethods(methods) {
  if (methods.join() === "GET,HEAD") return set(h("span.method", "GET"), { title: "GET HEAD" });
  if (!STANDARD_METHODS.every((method) => methods.includes(method)))
    return h("span.method", methods.join(" ") || "ANY");
  return set(h("span.method", "ALL"), { title: methods.join(" ") });
}

/**
 * @param {string} prefix
 * @param {Condition} condition
 */
function condition(prefix, { name, kind, value, isNegated }) {
  const test = kind === "Present" ? "" : ` ${kind === "Regex" ? "~" : "="} ${value}`;
  return `${isNegated ? "not " : ""}${prefix}${name}${test}`;
}
