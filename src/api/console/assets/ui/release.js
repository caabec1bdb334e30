/** A source's `release`: its fields in a form, what it does, and a preview of it. */

import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { form } from "./actions.js";
import { eventEditor } from "./events.js";
import { card, code, facts, link, literal, marking, prose } from "./parts.js";

/** @import {CopyPreview, Me, Release} from "../lib/types.js" */

/** @type {import("./fields.js").Field[]} */
export const RELEASE_FIELDS = [
  {
    name: "release.of",
    label: "Release of",
    suggest: "data-sources",
    hint: "To publish a reduced copy of that source, under this one's classification.",
  },
  {
    name: "release.from",
    label: "Highest label to lower",
    kind: "object",
    placeholder: "That source's",
    hint: 'Such as {"classification": "SECRET"}. What is marked higher is not released.',
  },
  {
    name: "release.select",
    label: "Released fields",
    kind: "lines",
    hint: "One on each line, such as: round(lat, 1) AS lat. Nothing else goes out.",
  },
  { name: "release.filter", label: "Released records", kind: "code", rows: 2, hint: "A filter. By default, all." },
];

/**
 * @param {Release} release
 * @param {Me} me
 */
export function releaseCard({ of, select, filter, from }, me) {
  return card(
    "Release",
    facts({
      "Copy of": link("sources", of),
      Fields: select.map((item) => h("div", {}, literal(item))),
      Records: filter ? code(filter) : "All",
      "Lowers up to": (from && marking(from, me.levels)) || "The label that its original had when it was written",
    }),
  );
}

/**
 * @param {string} id
 * @param {Me} me
 */
export function previewCard(id, me) {
  const event = eventEditor(me);
  const outcome = h("div", { class: "stack", role: "status" });
  const show = (/** @type {CopyPreview} */ { released, reason = "", data, label }) =>
    released
      ? h(
          "div",
          { class: "notice good" },
          h("strong", {}, "It would be released as ", marking(label, me.levels)),
          code(pretty(data)),
        )
      : h("div", { class: "notice warn" }, h("strong", {}, "It would not be released"), h("p", {}, prose(reason)));
  async function submit() {
    fill(outcome);
    /** @type {{records: CopyPreview[]}} */
    const { records } = await post(path`data-sources/${id}/explain`, {
      content: event.content.read(),
      query: event.parameters(),
    });
    fill(outcome, records.map(show));
  }
  return card("Preview a record", form({ body: [event.element, outcome], action: "Preview", submit }));
}
