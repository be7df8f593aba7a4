// The connectors of the picture. They are measured from the nodes, so the style sheet alone decides the layout.

import { byId, part } from "./dom.js";

// A wire meets a node at the middle of its first line.
const ANCHOR = 16;
const BEND = 6;
const MARGIN = 10;

const svg = byId("wires", SVGSVGElement);
const tree = part("tree");

new ResizeObserver(drawWires).observe(tree);
// Sticky nodes move against the others.
window.addEventListener("scroll", drawWires);

export function drawWires() {
  const origin = svg.getBoundingClientRect();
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
  svg.replaceChildren(...wires);
}

/**
 * @param {string} shape
 * @param {Element} to
 */
function wire(shape, to) {
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  path.setAttribute("d", shape);
  path.classList.toggle("tunnelled", to.matches(".tunnelled"));
  return path;
}

/**
 * From one column to the next.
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
 * To an indented node below, in a narrow window.
 * @param {DOMRect} from
 * @param {DOMRect} to
 */
function downLeft(from, to) {
  return `M${to.left - MARGIN} ${from.bottom}V${to.top + ANCHOR - BEND}q0 ${BEND} ${BEND} ${BEND}H${to.left}`;
}

/**
 * To a node below, by the right side, since the left has the wires from the host.
 * @param {DOMRect} from
 * @param {DOMRect} to
 */
function aroundRight(from, to) {
  const down = `q${BEND} 0 ${BEND} ${BEND}V${to.top + ANCHOR - BEND}q0 ${BEND} ${-BEND} ${BEND}`;
  return `M${from.right} ${from.top + ANCHOR}h${MARGIN - BEND}${down}H${to.right}`;
}
