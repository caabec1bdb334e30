/** An answer of `explain`: the verdict, its reasons, and the proof as a tree. */

import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { compact } from "../lib/json.js";
import { has } from "../lib/session.js";
import { badge, icon, link, literal, notice, prose } from "./parts.js";
import { table } from "./table.js";
import { tree } from "./tree.js";

/** @import {Explanation, Me, Step} from "../lib/types.js" */
/** @import {Branch} from "./tree.js" */

const [TICK, CROSS] = ["m5 12.5 4.5 4.5L19 7.5", "M6 6l12 12M18 6 6 18"];
const OPEN_LEVELS = 6;
const MAX_ROWS = 200;

/** @type {Record<string, string>} */
const KINDS = { knowledge: "fact", rule: "derived", above: "see above" };

/**
 * @param {Explanation} explanation
 * @param {Me} me
 */
export function explanation({ matched, stage, reasons, warnings, proof, consumers = [], records, record, joined }, me) {
  const verdict = h(
    "div",
    { class: `verdict ${matched ? "good" : "bad"}`, role: "status" },
    icon(matched ? TICK : CROSS),
    h(
      "div",
      {},
      h(
        "div",
        { class: "row" },
        h("strong", {}, matched ? "It matches" : "It does not match"),
        stage && badge(`stopped at: ${stage}`, "bad"),
        records && record && badge(`record ${number(record)} of ${number(records.length)}`),
      ),
      reasons.map((reason) => h("p", {}, prose(reason))),
    ),
  );
  return h(
    "div",
    { class: "stack" },
    verdict,
    notice("warn", "Warnings", warnings),
    proof.length > 0 &&
      h(
        "div",
        { class: "proof" },
        tree(
          "Proof",
          proof.map((step) => branch(step, 1, me)),
        ),
      ),
    joined && joins(joined),
    consumers.length > 0 && recipients(consumers),
    records && batch(records),
  );
}

/**
 * @param {Step} step
 * @param {number} level
 * @param {Me} me
 * @returns {Branch}
 */
function branch({ statement, kind, holds, rule, document, because = [] }, level, me) {
  const source =
    document &&
    (has(me, "admin") ? h("a", { href: address("knowledge", document), tabindex: -1 }, document) : document);
  const content = [
    h(
      "span",
      { class: `mark ${holds ? "good" : "bad"}`, role: "img", "aria-label": holds ? "holds:" : "fails:" },
      icon(holds ? TICK : CROSS),
    ),
    h("div", { class: "step" }, h("code", {}, statement), rule && h("small", {}, "by ", prose(rule))),
    h(
      "span",
      { class: "origin" },
      source && h("small", {}, "in ", source),
      h("span", { class: "badge plain", "data-kind": kind }, KINDS[kind] ?? kind),
    ),
  ];
  const children = () => because.map((step) => branch(step, level + 1, me));
  return { content, open: level < OPEN_LEVELS, children: because.length > 0 ? children : undefined };
}

/** @param {NonNullable<Explanation["joined"]>} joined */
function joins(joined) {
  return table(
    "Joined records",
    [
      { title: "Join", cell: ([name]) => literal(name) },
      { title: "Record", cell: ([, record]) => (record ? literal(compact(record)) : "There is none") },
    ],
    Object.entries(joined),
  );
}

/** @param {NonNullable<Explanation["consumers"]>} consumers */
function recipients(consumers) {
  return [
    table(
      "Consumers",
      [
        { title: "Consumer", cell: ({ id }) => link("consumers", id) },
        {
          title: "Outcome",
          cell: ({ notified }) => (notified ? badge("notified", "good") : badge("not notified", "bad")),
        },
        { title: "Why", cell: ({ reason }) => prose(reason ?? "") },
      ],
      consumers.slice(0, MAX_ROWS),
    ),
    leftOut(consumers.length, "consumer"),
  ];
}

/** @param {NonNullable<Explanation["records"]>} records */
function batch(records) {
  return [
    table(
      "Records",
      [
        { title: "Record", class: "number", cell: ({ place }) => place },
        {
          title: "Verdict",
          cell: ({ matched, stage }) => (matched ? badge("matches", "good") : badge(`stopped at: ${stage}`, "bad")),
        },
        { title: "Why", cell: ({ reasons }) => reasons.map((reason) => h("p", {}, prose(reason))) },
      ],
      records.slice(0, MAX_ROWS).map((record, index) => ({ ...record, place: index + 1 })),
    ),
    leftOut(records.length, "record"),
  ];
}

/**
 * @param {number} count
 * @param {string} noun
 */
function leftOut(count, noun) {
  return count > MAX_ROWS && h("p", { class: "muted" }, `These are the first ${MAX_ROWS} of ${counted(count, noun)}.`);
}
