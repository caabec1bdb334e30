/** A field's fuzzy terms, as a chart and as numbers. */

import { h, svg } from "../lib/dom.js";
import { double } from "../lib/json.js";
import { muted } from "./parts.js";
import { table } from "./table.js";

/** @import {Terms} from "../lib/types.js" */
/** @import {Column} from "./table.js" */
/** @typedef {{name: string, corners: (number | null)[], series: string}} Term */

const CORNERS = ["Rises from", "Full from", "Full to", "Falls to"];
const COLOURS = 5;

/** These two are in hundredths of the chart's width. An open end runs through the margin. */
const MARGIN = 10;
const LABEL_WIDTH = 14;
const LABEL_CHARACTERS = 12;

/** From the top, in pixels. */
const [NAMES, FULL, NONE, TICKS, HEIGHT] = [14, 22, 112, 130, 136];

/**
 * @param {string} field
 * @param {Terms} terms
 * @param {Record<string, number>} [counts] How many values each term was made from.
 */
export function trapezoids(field, terms, counts) {
  const list = Object.entries(terms).map(([name, corners], index) => ({
    name,
    corners: corners.map((corner) => (corner === null ? null : double(corner))),
    series: `series-${index % COLOURS}`,
  }));
  /** @type {Column<Term>[]} */
  const columns = [
    { title: "Term", cell: ({ name, series }) => h("span", { class: `badge ${series}` }, name) },
    ...CORNERS.map(cornerColumn),
  ];
  if (counts) columns.push({ title: "Values", class: "number", cell: ({ name }) => counts[name] });
  return h(
    "figure",
    { class: "terms" },
    h("figcaption", {}, h("code", {}, field)),
    chart(field, list),
    table(`Terms of ${field}`, columns, list),
  );
}

/**
 * @param {string} title
 * @param {number} index
 * @returns {Column<Term>}
 */
function cornerColumn(title, index) {
  return { title, class: "number", cell: ({ corners }) => corners[index] ?? muted("open") };
}

/**
 * @param {string} field
 * @param {Term[]} terms
 */
function chart(field, terms) {
  const numbers = terms.flatMap(({ corners }) => corners.filter((corner) => corner !== null)).sort((a, b) => a - b);
  const [least, span] = [numbers[0], numbers[numbers.length - 1] - numbers[0]];
  const across = (/** @type {number} */ value) =>
    span > 0 ? MARGIN + ((value - least) / span) * (100 - 2 * MARGIN) : 50;
  const shapes = terms.map(({ name, corners, series }) => {
    const [a, b, c, d] = corners.map((corner, index) => (corner === null ? (index < 2 ? 0 : 100) : across(corner)));
    const [rise, fall] = [corners[0] === null ? "" : `${a},${NONE}`, corners[3] === null ? "" : `${d},${NONE}`];
    const top = `${b},${FULL} ${c},${FULL}`;
    const picture = svg(
      "g",
      { class: series },
      svg("title", {}, name),
      svg("polygon", { points: `${a},${NONE} ${top} ${d},${NONE}` }),
      svg("polyline", { points: `${rise} ${top} ${fall}`.trim() }),
    );
    return { picture, x: (b + c) / 2, text: name, series };
  });
  const ticks = numbers.map((value) => ({ x: across(value), text: String(Number(value.toPrecision(10))) }));
  return svg(
    "svg",
    { height: HEIGHT, role: "img", "aria-label": `How far each value of ${field} belongs to each term` },
    // Only the shapes are stretched, so that the text keeps its size.
    svg(
      "svg",
      { viewBox: `0 0 100 ${HEIGHT}`, preserveAspectRatio: "none" },
      svg("line", { x1: 0, x2: 100, y1: NONE, y2: NONE }),
      shapes.map(({ picture }) => picture),
    ),
    labels(shapes, NAMES),
    labels(ticks, TICKS),
  );
}

/**
 * Those that have room. The table has them all.
 * @param {{x: number, text: string, series?: string}[]} all
 * @param {number} y
 */
function labels(all, y) {
  let last = -Infinity;
  return all
    .toSorted((a, b) => a.x - b.x)
    .map(({ x, text, series }) => {
      if (x - last < LABEL_WIDTH) return null;
      last = x;
      const short = text.length > LABEL_CHARACTERS ? `${text.slice(0, LABEL_CHARACTERS - 1)}…` : text;
      return svg("text", { x: `${x}%`, y, class: series }, short);
    });
}
