/** Who has had an event, what a principal has had, and recalling an event. */

import { address } from "../lib/address.js";
import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exact } from "../lib/format.js";
import { has } from "../lib/session.js";
import { button, form } from "../ui/actions.js";
import { fields, instant } from "../ui/fields.js";
import { badge, card, empty, heading, marking, muted } from "../ui/parts.js";
import { askToRecall } from "../ui/recall.js";
import { PAGE_LENGTH, paged, table } from "../ui/table.js";

/** @import {Delivery, Me, Page, Visit} from "../lib/types.js" */

/** @type {Record<Delivery["state"], [string, import("../ui/parts.js").Tone]>} */
const STATES = {
  delivered: ["Delivered", "info"],
  sent: ["Sent, not acknowledged", "warn"],
  in_doubt: ["Perhaps sent", "warn"],
  dead_letter: ["Dead letter", "bad"],
  queued: ["Queued", "plain"],
  recalled: ["Recalled before it left", "good"],
};

/** @type {Page} */
export const deliveries = {
  path: "deliveries",
  title: "Deliveries",
  group: "Inspect",
  key: "w",
  icon: "M9 14 4 9l5-5M4 9h10a6 6 0 0 1 0 12h-3",
  render: (visit) => (visit.id ? ofEvent(visit.id, visit) : search(visit)),
};

/**
 * @param {Me} me
 * @param {string} [own] The event that the list is about.
 * @returns {import("../ui/table.js").Column<Delivery>[]}
 */
function columns(me, own) {
  const at = (/** @type {string} */ time) => h("time", { datetime: time }, exact(new Date(time)));
  const event = (/** @type {Delivery} */ { eventid, source, label }) => [
    eventid === own ? "This one" : h("a", { href: address("deliveries", eventid) }, own ? "Made from it" : eventid),
    " ",
    marking(label, me.levels),
    h("small", {}, source),
  ];
  const state = (/** @type {Delivery} */ { state, exposed, notified }) => [
    badge(...STATES[state]),
    state === "dead_letter" && h("small", {}, exposed ? "It was sent" : "It never left"),
    notified && h("small", {}, "Told of the recall"),
  ];
  return [
    { title: "Event", cell: event },
    { title: "Who", cell: ({ owner, consumer }) => [owner, consumer && h("small", {}, consumer)] },
    { title: "Via", cell: ({ via, subscription }) => [via, subscription && h("small", {}, subscription)] },
    { title: "State", cell: state },
    { title: "Since", class: "tight", cell: ({ time }) => at(time) },
  ];
}

/**
 * @param {string} id
 * @param {Visit} visit
 */
function ofEvent(id, { me, signal, refresh }) {
  const list = () =>
    paged({
      signal,
      fetch: (cursor, signal) => get(path`events/${id}/deliveries`, { signal, query: { cursor, limit: PAGE_LENGTH } }),
      show: (/** @type {Delivery[]} */ items) => table("Deliveries", columns(me, id), items),
      none: () => empty("Nobody has had it", "That is, as far as your claims let you see."),
    }).element;
  return [
    h("a", { class: "back", href: address("deliveries") }, "Another event"),
    heading(
      "Who has had this event",
      h("code", {}, id),
      button("Refresh", refresh),
      (has(me, "publisher") || has(me, "subscriber")) &&
        button("Recall", () => askToRecall(id, refresh), { class: "risky" }),
    ),
    has(me, "auditor") ? list() : muted("Seeing who has had it needs the role auditor."),
  ];
}

/** @param {Visit} visit */
function search(visit) {
  const event = fields([{ name: "id", label: "Event's id", required: true, wide: true }]);
  const open = () => (location.hash = address("deliveries", event.read().id));
  return [
    heading("Deliveries", "Who has had an event, and taking it back."),
    card("An event", form({ body: event.element, action: "Open", submit: open })),
    has(visit.me, "auditor") && card("A principal", ofPrincipal(visit)),
  ];
}

/** @param {Visit} visit */
function ofPrincipal({ me, query, signal }) {
  const given = Object.fromEntries(query);
  const conditions = fields(
    [
      { name: "owner", label: "Principal", required: true, wide: true },
      { name: "since", label: "Since", kind: "datetime-local" },
      { name: "until", label: "Until", kind: "datetime-local" },
    ],
    given,
  );
  const wanted = { owner: given.owner, since: instant(given.since), until: instant(given.until), limit: PAGE_LENGTH };
  const list =
    given.owner &&
    paged({
      signal,
      fetch: (cursor, signal) => get("deliveries", { signal, query: { ...wanted, cursor } }),
      show: (/** @type {Delivery[]} */ items) => table("Deliveries", columns(me), items),
      none: () => empty("They have had nothing", "That is, in these times, and as far as your claims let you see."),
    });
  function submit() {
    const next = address("deliveries", "", conditions.read());
    if (list && next === location.hash) return list.restart();
    location.hash = next;
  }
  return [form({ body: conditions.element, action: "List", submit }), list && list.element];
}
