/** Data sources: what is wanted of one, and publishing through it. */

import { address } from "../lib/address.js";
import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { condition, counted, whereabouts } from "../lib/format.js";
import { has, madeFor, mayChange } from "../lib/session.js";
import { button, form } from "../ui/actions.js";
import { editEntry, entryHeading, entryList, readEntry, withStatedCredentials } from "../ui/entries.js";
import { ANNOUNCING, eventEditor, MODE } from "../ui/events.js";
import { inputCards } from "../ui/input.js";
import { card, code, facts, link, literal, muted } from "../ui/parts.js";
import { askToRecallMany } from "../ui/recall.js";
import { previewCard, RELEASE_FIELDS, releaseCard } from "../ui/release.js";
import { paged, table } from "../ui/table.js";

/** @import {Demand, Me, Page, Source, Visit} from "../lib/types.js" */

const ROWS = 10;
const AS_SHOWN = "As each table shows";
/** @type {import("../ui/fields.js").Field} */
const KNOWLEDGE = {
  name: "knowledge",
  label: "Knowledge",
  kind: "check",
  hint: "Its current records are facts, for rules and ontologies to map.",
};

/** @type {import("../ui/entries.js").Kind<Source>} */
const SOURCE = {
  noun: "source",
  page: "sources",
  path: "data-sources",
  role: "publisher",
  outlivesLinks: true,
  lead: "Where events come in.",
  advice: "A source needs only an id. Give it a vocabulary to have its records checked.",
  columns: () => [
    { title: "Vocabulary", cell: vocabulary },
    { title: "Key", class: "code", cell: ({ key }) => keyText(key) },
    { title: "Input", class: "code", cell: ({ input }) => whereabouts(input) },
  ],
  edit: (visit, existing) =>
    editEntry(SOURCE, visit, existing, {
      own: [
        { name: "vocabulary", label: "Vocabulary", suggest: "vocabularies", hint: "Its records must fit this." },
        {
          name: "key",
          label: "Key",
          kind: "paths",
          hint: "A field that identifies a record, to keep current state. Or several: sender, identifier",
        },
        ...(has(visit.me, "admin") ? [KNOWLEDGE] : []),
        ...(visit.me.roles.includes("releaser") ? RELEASE_FIELDS : []),
        { name: "input.connection", label: "Connection", hint: "To read from a message broker." },
        { name: "input.topic", label: "Topic to read", hint: "It may have the broker's wildcards." },
        { name: "input.url", label: "Feed URL", placeholder: "https://…", hint: "Or else, to poll a feed." },
        { name: "input.every", label: "Poll every", placeholder: "PT1M" },
        { name: "records", label: "Records", hint: "The path to the records inside a wrapper, such as entity." },
        { name: "replaces", label: "Replaces", hint: "A field that lists the keys which a record supersedes." },
        { name: "charset", label: "Charset", hint: "The encoding of files that are not UTF-8, such as windows-1252." },
        { name: "csv.delimiter", label: "CSV delimiter", options: delimiters(existing?.entry.csv?.delimiter) },
        { name: "csv.decimal", label: "CSV decimal mark", options: { "": AS_SHOWN, ".": "Point", ",": "Comma" } },
        {
          name: "csv.date_order",
          label: "CSV dates",
          options: { "": AS_SHOWN, "day-first": "Day first", "month-first": "Month first" },
        },
        {
          name: "offer",
          label: "Offer",
          kind: "code",
          rows: 2,
          hint: "A filter that describes what it can publish: pixels BETWEEN 256 AND 1024",
        },
      ],
      finish({ input, ...values }) {
        return input ? { ...values, input: withStatedCredentials(input, existing?.entry.input) } : values;
      },
    }),
};

/** @type {Page} */
export const sources = {
  path: "sources",
  title: "Sources",
  group: "Flow",
  key: "d",
  icon: "M12 11.5v1M8 8a5.7 5.7 0 0 0 0 8M16 8a5.7 5.7 0 0 1 0 8M5 5a10 10 0 0 0 0 14M19 5a10 10 0 0 1 0 14",
  render: (visit) => (visit.id ? one(visit) : entryList(SOURCE, visit)),
};

/**
 * The usual ones, and any other that the source has.
 * @param {string} [current]
 */
function delimiters(current) {
  /** @type {Record<string, string>} */
  const usual = { "": AS_SHOWN, ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Space" };
  return current && !(current in usual) ? { ...usual, [current]: current } : usual;
}

/** @param {Source["key"]} key */
function keyText(key) {
  return Array.isArray(key) ? key.join(", ") : key;
}

/** @param {Source} source */
function vocabulary(source) {
  return source.vocabulary ? link("vocabularies", source.vocabulary) : muted("Any event");
}

/** @param {Visit} visit */
async function one(visit) {
  const existing = await readEntry(SOURCE, visit);
  const { id, owner, publisher, key, records, replaces, charset, csv, offer, constraint } = existing.entry;
  const { input, history, knowledge, release } = existing.entry;
  const takesEvents = !madeFor(existing.entry) && !release;
  const isMine = mayChange(visit.me, existing.entry);
  const actions = [
    h("a", { class: "button", href: address("routes", "", { source: id }) }, "Routes"),
    isMine && button("Recall events", () => askToRecallMany(existing.entry), { class: "risky" }),
  ];
  const settings = facts({
    Owner: owner,
    Publisher: publisher,
    Vocabulary: vocabulary(existing.entry),
    Input: input && [literal(whereabouts(input)), input.every && [" every ", literal(input.every)]],
    History: history === false && "None: the broker is the log",
    Records: literal(records),
    Key: literal(keyText(key)),
    Knowledge: knowledge && "Its current records are facts",
    Replaces: literal(replaces),
    Charset: literal(charset),
    CSV: csv && literal(JSON.stringify(csv)),
    Offer: offer && code(offer),
    Constraint: constraint && code(constraint),
    Address: takesEvents && h("code", {}, `POST ${new URL(path`v1/data-sources/${id}/events`, document.baseURI)}`),
  });
  return [
    entryHeading(SOURCE, visit, existing, { actions }),
    input && inputCards(existing.entry, visit),
    card("Settings", settings),
    release && releaseCard(release, visit.me),
    release && isMine && previewCard(id, visit.me),
    isMine && demand(existing.entry, visit.signal),
    takesEvents &&
      card(
        "Publish an event",
        owner === visit.me.sub ? publishing(id, visit.me) : muted(`Only its owner, ${owner}, publishes through it.`),
      ),
  ];
}

/**
 * @param {Source} source
 * @param {AbortSignal} signal
 */
function demand({ id, offer }, signal) {
  const list = paged({
    signal,
    fetch: (cursor, signal) => get(path`data-sources/${id}/demand`, { signal, query: { cursor, limit: ROWS } }),
    show: demandTable,
    none: () => muted(`No active subscription that you may see wants ${offer ? "any of its offer" : "its events"}.`),
  });
  return card("Demand", list.element, button("Refresh", list.restart));
}

/** @param {Demand[]} items */
function demandTable(items) {
  const lines = (/** @type {string[]} */ texts) => texts.map((text) => h("div", {}, literal(text)));
  /** @param {Demand} demand */
  function wanted({ wants, filter }) {
    const conditions = Object.entries(wants).map(([field, extent]) => condition(field, extent));
    return [
      conditions.length > 0 ? lines(conditions) : muted("No field is bounded"),
      filter && h("details", {}, h("summary", {}, "Its filter"), code(filter)),
    ];
  }
  /** @param {Demand} demand */
  const wishes = ({ topic, area, max_age, qos }) =>
    facts({ Topic: literal(topic), Area: literal(area), "Greatest age": literal(max_age), Quality: literal(qos) });
  return table(
    "Demand",
    [
      { title: "Subscription", cell: ({ subscription }) => link("subscriptions", subscription) },
      { title: "Wants", cell: wanted },
      { title: "Wishes", cell: wishes },
      { title: "Addresses", cell: ({ addresses = [] }) => lines(addresses) },
    ],
    items,
  );
}

/**
 * @param {string} id
 * @param {Me} me
 */
function publishing(id, me) {
  const event = eventEditor(me, {}, has(me, "announcer") ? [MODE, ...ANNOUNCING] : [MODE]);
  const outcome = h("div", { role: "status" });
  async function submit() {
    fill(outcome);
    /** @type {{ids: string[], unchanged?: number}} */
    const { ids, unchanged } = await post(path`data-sources/${id}/events`, {
      content: event.content.read(),
      query: event.parameters(),
    });
    fill(
      outcome,
      h(
        "div",
        { class: "notice good" },
        h("strong", {}, `Published ${counted(ids.length, "event")}`),
        Boolean(unchanged) && h("p", {}, `${counted(unchanged ?? 0, "record")} changed nothing.`),
        ids
          .slice(0, 5)
          .map((event) => h("p", {}, h("a", { href: address("deliveries", event) }, h("code", {}, event)))),
      ),
    );
  }
  return form({ body: [event.element, outcome], action: "Publish", submit });
}
