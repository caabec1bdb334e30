/** The audit log. */

import { remember } from "../lib/address.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exact, number } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { afterTyping, fields, instant } from "../ui/fields.js";
import { badge, empty, heading, muted, prose } from "../ui/parts.js";
import { PAGE_LENGTH, paged, table } from "../ui/table.js";

/** @import {AuditLine, Page, Visit} from "../lib/types.js" */

/** @type {Record<string, import("../ui/parts.js").Tone>} */
const ACTIONS = {
  created: "good",
  replaced: "info",
  deleted: "warn",
  recalled: "warn",
  refused: "bad",
  configured: "plain",
};

/** @type {import("../ui/fields.js").Field[]} */
const FILTERS = [
  { name: "target", label: "Target", placeholder: "Any part of it" },
  { name: "who", label: "Who", placeholder: "The whole name" },
  {
    name: "action",
    label: "Action",
    options: { "": "Any", ...Object.fromEntries(Object.keys(ACTIONS).map((name) => [name, name])) },
  },
  { name: "since", label: "Since", kind: "datetime-local" },
  { name: "until", label: "Until", kind: "datetime-local" },
];

/** @type {import("../ui/table.js").Column<AuditLine>[]} */
const COLUMNS = [
  { title: "Time", class: "tight", cell: ({ time }) => h("time", { datetime: time }, exact(new Date(time))) },
  { title: "Who", cell: ({ who }) => who ?? muted("—") },
  {
    title: "Action",
    class: "tight",
    cell: ({ action, status, count }) => [
      badge(`${action} ${status ?? ""}`, ACTIONS[action]),
      count > 1 && ` ×${number(count)}`,
    ],
  },
  { title: "Target", cell: ({ target }) => h("code", {}, target) },
  { title: "Why", cell: ({ why }) => (typeof why === "string" ? prose(why) : muted("Withheld by its label")) },
];

/** @type {Page} */
export const audit = {
  path: "audit",
  title: "Audit log",
  group: "Inspect",
  key: "a",
  role: "auditor",
  icon: "M12 3 5 6v6c0 4 3 7.5 7 9 4-1.5 7-5 7-9V6ZM9 12l2 2 4-4",
  render,
};

/** @param {Visit} visit */
function render({ query, signal }) {
  const given = FILTERS.map(({ name }) => [name, query.get(name) ?? undefined]);
  const filters = fields(FILTERS, Object.fromEntries(given));
  const list = paged({
    signal,
    fetch(cursor, signal) {
      const { since, until, ...rest } = filters.read();
      return get("admin/audit", {
        signal,
        query: { ...rest, since: instant(since), until: instant(until), cursor, limit: PAGE_LENGTH },
      });
    },
    show: (/** @type {AuditLine[]} */ lines) => table("Audit log", COLUMNS, lines),
    none: () => empty("No lines fit", "Clear a filter, or widen the times."),
  });
  const narrow = afterTyping(() => {
    if (signal.aborted) return;
    remember(filters.read());
    list.restart();
  });
  filters.element.querySelector("input")?.setAttribute("aria-keyshortcuts", "/");
  return [
    heading("Audit log", "Every change and every refusal, the newest first.", button("Refresh", list.restart)),
    h("div", { class: "filters", role: "search", oninput: narrow }, filters.element),
    list.element,
  ];
}
