// Draws the diagram's connectors. They are measured from the nodes, so the style sheet alone decides the layout.

import { byId, part, set, svg } from "./dom.js";

// A wire meets a node at the middle of its first line.
const ANCHOR = 16;
const BEND = 6;
const MARGIN = 10;

const layer = byId("wires", SVGSVGElement);
const tree = part("tree");

new ResizeObserver(drawWires).observe(tree);
// Scrolling moves the sticky nodes relative to the others.
window.addEventListener("scroll", drawWires);

export function drawWires() {
  const origin = layer.getBoundingClientRect();
  const box = (/** @type {Element} */ node) => {
    const { x, y, width, height } = node.getBoundingClientRect();
    return new DOMRect(x - origin.x, y - origin.y, width, height);
  };
  const wires = [];
  for (const [group, sources, sinks] of /** @type {const} */ ([
    [".of-fleet", ".fleet", ".host"],
    [".of-host", ".host", ".route"],
    [".flow", ".route", ".target"],
  ])) {
    for (const scope of tree.querySelectorAll(group)) {
      for (const from of scope.querySelectorAll(sources)) {
        for (const to of scope.querySelectorAll(sinks)) {
          const shape = to.matches(".target") ? aroundRight : downLeft;
          const [a, b] = [box(from), box(to)];
          wires.push(wire(b.left > a.right ? across(a, b) : shape(a, b), to));
        }
      }
    }
  }
  layer.replaceChildren(...wires);
}

/**
 * @param {string} shape
 * @param {Element} to
 */
function wire(shape, to) {
  const path = set(svg("path"), { d: shape });
  path.classList.toggle("tunnelled", to.matches(".tunnelled"));
  return path;
}

/**
 * Returns the SVG path from a node to one in the next column.
 * @param {DOMRect} from
 * @param {DOMRect} to
 */
function across(from, to) {
  const [start, end] = [from.top + ANCHOR, to.top + ANCHOR];
  const middle = (from.right + to.left) / 2;
  const bend = Math.max(-BEND, Math.min(BEND, (end - start) / 2));
  const down = `q${BEND} 0 ${BEND} ${bend}V${end - bend}q0 ${bend} ${BEND} ${bend}`;
  return `M${from.right} ${start}H${middle - BEND}${down}H${to.left}`;
}

/**
 * Returns the SVG path to an indented node below, for a narrow window.
 * @param {DOMRect} from
 * @param {DOMRect} to
 */
function downLeft(from, to) {
  return `M${to.left - MARGIN} ${from.bottom}V${to.top + ANCHOR - BEND}q0 ${BEND} ${BEND} ${BEND}H${to.left}`;
}

/**
 * Returns the SVG path to a node below. It runs along the right side, since the host's wires are on the left.
 * @param {DOMRect} from
 * @param {DOMRect} to
 */
function aroundRight(from, to) {
  const down = `q${BEND} 0 ${BEND} ${BEND}V${to.top + ANCHOR - BEND}q0 ${BEND} ${-BEND} ${BEND}`;
  return `M${from.right} ${from.top + ANCHOR}h${MARGIN - BEND}${down}H${to.right}`;
}
