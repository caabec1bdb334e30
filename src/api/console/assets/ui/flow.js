/** Routes as a picture: sources, subscriptions and consumers in three columns, with a line for each step. */

import { address } from "../lib/address.js";
import { h, svg } from "../lib/dom.js";
import { counted, wants } from "../lib/format.js";

/** @import {Route} from "../lib/types.js" */
/** @typedef {"source" | "subscription" | "consumer"} Part */

/** @type {Part[]} */
export const PARTS = ["source", "subscription", "consumer"];

const MAX_ROWS = 12;
const ROW_HEIGHT = 64;

/**
 * The first routes, as many as one picture can show.
 * @param {Route[]} routes
 */
export function fitting(routes) {
  const seen = PARTS.map(() => new Set());
  const over = routes.findIndex((route) => PARTS.some((part, at) => seen[at].add(route[part]).size > MAX_ROWS));
  return over < 0 ? routes : routes.slice(0, over);
}

/** @param {Route[]} routes */
export function flow(routes) {
  // In the order of their first subscriptions, which spares most crossings.
  const ids = PARTS.map((part) => [...new Set(routes.map((route) => route[part]))]);
  const height = Math.max(...ids.map((column) => column.length)) * ROW_HEIGHT;
  const middle = (/** @type {number} */ at, /** @type {Route} */ route) =>
    ((ids[at].indexOf(route[PARTS[at]]) + 0.5) * height) / ids[at].length;
  /** @type {Map<Element, Route[]>} The routes through each box and line. */
  const marks = new Map();

  /** @param {Route[] | null} chosen */
  function light(chosen) {
    const lit = new Set(chosen);
    for (const [element, through] of marks) {
      const isLit = through.some((route) => lit.has(route));
      element.classList.toggle("lit", isLit);
      element.classList.toggle("dim", Boolean(chosen) && !isLit);
    }
  }

  /** @param {number} at */
  function column(at) {
    const part = PARTS[at];
    const boxes = ids[at].map((id) => {
      const through = routes.filter((route) => route[part] === id);
      const others = (/** @type {Part} */ other) => [...new Set(through.map((route) => route[other]))];
      const caption =
        part === "subscription" ? wants(through[0]) : `${counted(others("subscription").length, "subscription")} here`;
      const title = PARTS.map((other) => others(other).join(", ")).join(" → ");
      const [on, off] = [() => light(through), () => light(null)];
      const listeners = { onmouseenter: on, onfocus: on, onmouseleave: off, onblur: off };
      const box = h(
        "a",
        { class: `box ${part}`, href: address("routes", "", { [part]: id }), title, ...listeners },
        h("strong", {}, id),
        h("small", {}, caption),
      );
      marks.set(box, through);
      return h("li", {}, box);
    });
    return h("ul", { "aria-label": `${part}s` }, boxes);
  }

  /** @param {number} at The column on their left. */
  function lines(at) {
    const curve = (/** @type {Route} */ route) => {
      const [from, to] = [middle(at, route), middle(at + 1, route)];
      return `M0 ${from}C50 ${from} 50 ${to} 100 ${to}`;
    };
    const paths = [...Map.groupBy(routes, curve)].map(([d, through]) => {
      const path = svg("path", { d });
      marks.set(path, through);
      return path;
    });
    return svg(
      "svg",
      { viewBox: `0 0 100 ${height}`, height, preserveAspectRatio: "none", "aria-hidden": "true" },
      paths,
    );
  }

  return h(
    "div",
    { class: "flow" },
    ["Sources", "", "Subscriptions", "", "Consumers"].map((title) => h("span", { "aria-hidden": "true" }, title)),
    column(0),
    lines(0),
    column(1),
    lines(1),
    column(2),
  );
}
