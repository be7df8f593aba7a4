// Draws a route's request rate, errors and latency, and the causes of its failures.

/** @import { Reading } from "./traffic.js" */
/** @import { Cause, Period, RouteTraffic } from "./types.js" */

import { drawChart } from "./chart.js";
import { h, set } from "./dom.js";
import { prose } from "./prose.js";
import { count, duration, latency, percent, rate } from "./text.js";

const MOST_CAUSES = 5;

/** @param {Reading} reading */
export function drawFigures(reading) {
  const { route, traffic } = reading;
  const span = `in the last ${duration(traffic.windowSeconds)}`;
  if (route.requests === 0) {
    return h("p.idle.quiet", traffic.gaps.length > 0 ? `No requests were reported ${span}` : `No requests ${span}`);
  }
  const periods = periodsOf(reading);
  /**
   * @param {string} name
   * @param {(period: Period) => number} measure
   * @param {(value: number) => string} format
   * @param {number} [top] By default, the highest bar fills the chart.
   */
  const chart = (name, measure, format, top) => {
    const values = periods.map((period) => (period ? measure(period) : 0));
    const peak = Math.max(...values);
    return route.periods.length > 0 && drawChart(values, top ?? peak, `${name} ${span}, at most ${format(peak)}`);
  };
  // The last period has not ended, and would look like a drop if its requests were spread over a whole one.
  const elapsed = (/** @type {Period} */ { start }) => Math.min(traffic.periodSeconds, traffic.now - start + 1);
  const rates = chart("Request rate", (period) => period.requests / elapsed(period), rate);
  const errors = chart("Share of 5xx", errorShare, (share) => percent(share, 1), 1);
  const latencies = chart("Latency at the 99th percentile", ({ p99Millis }) => p99Millis, latency);
  const errorStyle = route.errors > 0 ? "div.errors.bad" : "div.errors";
  return h(
    "div.figures",
    h("div.rate", figure(rate(route.requestsPerSecond), "", count(route.requests, "request")), rates),
    h(errorStyle, figure(percent(route.errors, route.requests), "5xx", count(route.errors, "error")), errors),
    h("div.latency", figure(latency(route.p99Millis), "p99", `The median is ${latency(route.p50Millis)}`), latencies),
  );
}

/**
 * Draws a chip for a route that is failing or has a problem.
 * @param {RouteTraffic} route
 */
export function drawTrouble({ isFailing, problems }) {
  if (isFailing) return h("span.chip.bad", "Failing");
  return problems.length > 0 && h("span.chip.warn", "Problem");
}

/** @param {Reading} reading */
export function drawCauses({ route: { causes }, traffic: { now } }) {
  if (causes.length === 0) return false;
  const hidden = causes.length - MOST_CAUSES;
  const items = causes.slice(0, MOST_CAUSES).map((cause) => drawCause(cause, now));
  return h("ul.causes", ...items, hidden > 0 && h("li.quiet", `And ${count(hidden, "more cause")}`));
}

/**
 * @param {Cause} cause
 * @param {number} now
 */
function drawCause({ text, backend, status, requests, lastSeen }, now) {
  const facts = `${count(requests, "request")}, ${status > 0 ? `status ${status}` : "no response"}`;
  const age = now > lastSeen ? `last ${duration(now - lastSeen)} ago` : "just now";
  return h(
    "li",
    h("p.cause", ...prose(text)),
    h("p.quiet", backend && h("code", backend), backend && " · ", `${facts}, ${age}`),
  );
}

/**
 * @param {string} value
 * @param {string} label
 * @param {string} tooltip
 */
function figure(value, label, tooltip) {
  return set(h("p", h("strong", value), label && h("span.quiet", ` ${label}`)), { title: tooltip });
}

/** @param {Period} period */
function errorShare({ requests, errors }) {
  return errors > 0 ? errors / requests : 0;
}

/**
 * Returns every period of the window, with the oldest first. The server leaves out those that had no request.
 * @param {Reading} reading
 */
function periodsOf({ route, traffic: { now, windowSeconds, periodSeconds } }) {
  const length = Math.ceil(windowSeconds / periodSeconds);
  const first = now - (now % periodSeconds) - (length - 1) * periodSeconds;
  const byStart = new Map(route.periods.map((period) => [period.start, period]));
  return Array.from({ length }, (_, index) => byStart.get(first + index * periodSeconds));
}
