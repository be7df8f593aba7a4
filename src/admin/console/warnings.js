// Lists the warnings that `fleetgate check` gives.

/** @import { Warning } from "./types.js" */

import { liveQuery } from "./api.js";
import { h, part, patch } from "./dom.js";
import { pagedList } from "./paging.js";
import { prose } from "./prose.js";
import { count, resourceName } from "./text.js";

const showList = pagedList({
  id: "warnings",
  noun: "warnings",
  size: 3,
  textOf: (/** @type {Warning} */ { resource, message }) => `${resource ? resourceName(resource) : ""} ${message}`,
  draw: ({ resource, message }) =>
    h("li.entry", resource && h("strong", resourceName(resource)), h("p.message", ...prose(message))),
});

const query = liveQuery("ListWarnings", {
  request: () => ({}),
  onReply({ warnings }) {
    part("warnings").hidden = warnings.length === 0;
    patch(part("warnings-summary"), h("span.state.warn", count(warnings.length, "warning")));
    showList(warnings);
  },
  onError(message) {
    part("warnings").hidden = false;
    patch(part("warnings-summary"), h("span.state.bad", "The warnings are unknown: ", ...prose(message)));
  },
});

export const refreshWarnings = query.refresh;
