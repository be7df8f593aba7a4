// Draws a small bar chart in SVG.

import { set, svg } from "./dom.js";

const HEIGHT = 20;
const BAR_WIDTH = 0.8;
// A single error among thousands of requests must still be seen.
const SHORTEST_BAR = 1.5;

/**
 * @param {number[]} values
 * @param {number} top The value of a bar of full height.
 * @param {string} description It is the chart's tooltip, and its name for a screen reader.
 */
export function drawChart(values, top, description) {
  const bars = values.map((value, index) => {
    if (value === 0) return "";
    const height = Math.max(SHORTEST_BAR, (HEIGHT * value) / top).toFixed(1);
    return `M${index} ${HEIGHT}v-${height}h${BAR_WIDTH}v${height}z`;
  });
  const chart = svg("svg", svg("title", description), set(svg("path"), { d: bars.join("") }));
  const viewBox = `0 0 ${values.length} ${HEIGHT}`;
  return set(chart, { class: "chart", role: "img", viewBox, preserveAspectRatio: "none" });
}
