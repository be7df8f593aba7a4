// Lists the routes that are failing or have a problem, and says which requests the figures lack.

/** @import { Reading } from "./traffic.js" */
/** @import { RouteTraffic, Status, Traffic } from "./types.js" */

import { liveQuery } from "./api.js";
import { showBadge } from "./bar.js";
import { h, keyed, part, patch } from "./dom.js";
import { drawCauses, drawFigures, drawTrouble } from "./figures.js";
import { pagedList } from "./paging.js";
import { drawHint, prose } from "./prose.js";
import { count, number, resourceName } from "./text.js";
import { MAX_AGE_MS } from "./traffic.js";
import { viewLink } from "./view.js";

// The periods of thousands of failing routes would take megabytes at every poll.
const MOST_CHARTED = 100;

const showList = pagedList({
  id: "traffic",
  noun: "troubled routes",
  size: 3,
  textOf: (/** @type {Reading} */ { route }) =>
    [nameOf(route), route.fleet, ...route.problems, ...route.causes.flatMap((it) => [it.text, it.backend])].join(" "),
  draw,
});
const showGaps = pagedList({
  id: "gaps",
  noun: "gaps",
  size: 3,
  textOf: (/** @type {string} */ gap) => gap,
  draw: (gap) => h("li", drawHint(gap)),
});

/** @type {Status | undefined} */
let status;
let troubled = 0;

const query = liveQuery("GetTraffic", {
  request: () => ({ onlyTroubled: true, withPeriods: troubled <= MOST_CHARTED }),
  onReply: show,
  onError(message) {
    patch(part("traffic-summary"), h("span.state.bad", "The traffic is unknown: ", ...prose(message)));
    if (troubled === 0) showBadge("traffic", { tone: "warn", text: "unknown", count: 0 });
  },
  onSlow: () => patch(part("traffic-summary"), h("span.state", "Waiting for fleetgate")),
  maxAgeMs: MAX_AGE_MS,
});

/**
 * @param {Status} fresh
 * @param {boolean} routingChanged
 */
export function refreshTroubled(fresh, routingChanged) {
  status = fresh;
  query.refresh(routingChanged);
}

/** @param {Traffic} traffic */
function show(traffic) {
  const { routes, gaps } = traffic;
  troubled = routes.length;
  const failing = routes.filter(({ isFailing }) => isFailing).length;
  const counts = [
    failing > 0 && count(failing, "failing route"),
    troubled > failing && `${count(troubled - failing, "route")} with a problem`,
  ];
  patch(part("traffic-summary"), counts.filter(Boolean).join(", ") || drawAllClear(gaps));
  showBadge("traffic", badgeOf(failing, gaps));
  showList(routes.map((route) => ({ route, traffic })));
  showGaps(gaps);
}

/**
 * @param {number} failing
 * @param {string[]} gaps
 * @returns {Parameters<typeof showBadge>[1]}
 */
function badgeOf(failing, gaps) {
  if (failing > 0) return { tone: "bad", text: `${number(failing)} failing`, count: failing };
  if (troubled > 0) return { tone: "warn", text: count(troubled, "problem"), count: troubled };
  return gaps.length > 0 ? { tone: "warn", text: "incomplete", count: 0 } : undefined;
}

/**
 * Says that no route is failing. That is green only if every Envoy's requests are counted.
 * @param {string[]} gaps
 */
function drawAllClear(gaps) {
  if (gaps.length > 0 || status?.replicas.some(({ error }) => error)) {
    return h("span.state.warn", "No failure is reported, but some requests are not counted");
  }
  if (status?.isOneReplica) return h("span.state", "No route is failing on this replica's Envoys");
  if (status?.envoys.length === 0) return h("span.state", "No Envoy is connected");
  return h("span.state.good", "No route is failing");
}

/** @param {RouteTraffic} route */
function nameOf({ resource }) {
  return resource ? resourceName(resource) : "Requests that match no route";
}

/** @param {Reading} reading */
function draw(reading) {
  const { route } = reading;
  const { fleet, resource, isFailing, recentFailures, recentRequests } = route;
  const name = nameOf(route);
  const subject = resource ? viewLink(name, { query: `${resource.namespace}/${resource.name}`, fleet }) : name;
  const failures = `${number(recentFailures)} of ${count(recentRequests, "request")} failed in the last minute.`;
  return keyed(
    `${fleet} ${name}`,
    h(
      isFailing ? "li.troubled.bad" : "li.troubled.warn",
      h(
        "div",
        h("p.line", drawTrouble(route), " ", h("strong", subject), " ", h("span.quiet", `on ${fleet}`)),
        isFailing && h("p", failures),
        ...route.problems.map((problem) => h("p.message", ...prose(problem))),
        drawCauses(reading),
      ),
      route.requests > 0 && drawFigures(reading),
    ),
  );
}
