// The top bar, which leads to each section and counts what needs attention there.

import { h, part, patch } from "./dom.js";

const bar = part("top");
const counts = { traffic: 0, faults: 0 };

for (const jump of bar.querySelectorAll("[data-jump]")) {
  jump.addEventListener("click", () => part(jump.getAttribute("data-jump") ?? "").focus());
}

// The bar grows when it wraps or reports an outage, and whatever sticks below it must make room.
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--top", `${bar.offsetHeight}px`);
}).observe(bar);

/**
 * Puts a badge beside a section's name, and adds its count to the one in the page's title.
 * @param {keyof typeof counts} section
 * @param {{ tone: "bad" | "warn", text: string, count: number } | undefined} badge
 */
export function showBadge(section, badge) {
  patch(part(`${section}-badge`), badge && h(`span.chip.${badge.tone}`, badge.text));
  counts[section] = badge?.count ?? 0;
  const total = counts.traffic + counts.faults;
  document.title = total > 0 ? `(${total}) fleetgate` : "fleetgate";
}
