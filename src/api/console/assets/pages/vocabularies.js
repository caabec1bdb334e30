/** Vocabularies: the schemas of records, with upload, their fuzzy terms, and looking one up. */

import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { double, parseObject, pretty } from "../lib/json.js";
import { has } from "../lib/session.js";
import { ask, button, dialog, form } from "../ui/actions.js";
import { schemaFiles } from "../ui/archive.js";
import { contentEditor } from "../ui/content.js";
import { entryHeading, entryList, ID, profileFields, readEntry, saveEntry, without } from "../ui/entries.js";
import { fields } from "../ui/fields.js";
import { badge, card, code, link, muted, notice } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { trapezoids } from "../ui/trapezoids.js";

/** @import {Likeness, Mined, Page, Visit, Vocabulary} from "../lib/types.js" */
/** @import {Existing} from "../ui/entries.js" */

/** The types, as a vocabulary lists them, of the fields that can have terms. */
const NUMERIC = /^(any|number|decimal|double|float|integer|long|int|short|byte|\w+Integer|unsigned\w+)(\[\])?$/;

const LANGUAGES = [
  { type: "json-schema", name: "JSON Schema", endings: ["json"] },
  { type: "xsd", name: "XSD", endings: ["xsd", "xml"] },
  { type: "protobuf", name: "Protobuf", endings: ["proto"] },
  { type: "avro", name: "Avro", endings: ["avsc"] },
];

/** @type {import("../ui/entries.js").Kind<Vocabulary>} */
const VOCABULARY = {
  noun: "vocabulary",
  page: "vocabularies",
  path: "admin/vocabularies",
  openPath: "vocabularies",
  role: "admin",
  creation: "Upload",
  lead: "The schemas that communities agree on, for events and for the properties of parties.",
  advice:
    "Upload a JSON Schema, an XSD, or a Protobuf or Avro schema, as one file or as a zip of many. Records and filters are then checked against it.",
  columns: () => [
    { title: "Describes", cell: describes },
    { title: "Language", cell: ({ language }) => LANGUAGES.find(({ type }) => type === language)?.name },
    { title: "Fields", class: "number", cell: ({ fields = {} }) => number(Object.keys(fields).length) },
  ],
  edit,
};

/** @type {Page} */
export const vocabularies = {
  path: "vocabularies",
  title: "Vocabularies",
  group: "Meaning",
  key: "v",
  icon: "M9 4C6 4 7.5 12 4 12c3.5 0 2 8 5 8M15 4c3 0 1.5 8 5 8-3.5 0-2 8-5 8",
  render: (visit) =>
    visit.id
      ? one(visit)
      : entryList(
          VOCABULARY,
          visit,
          button("Look up", () => lookUp(visit)),
        ),
};

/** @param {Vocabulary} vocabulary */
function describes({ kind }) {
  return badge(kind === "property" ? "parties" : "events");
}

/** @param {Visit} visit */
async function one(visit) {
  const existing = await readEntry(VOCABULARY, visit);
  const named = Object.entries(existing.entry.fields ?? {});
  const files = Object.entries(existing.entry.files ?? {});
  const outline = table(
    "Fields",
    [
      { title: "Field", class: "code", cell: ([name]) => name },
      { title: "Type", cell: ([, type]) => type },
    ],
    named,
  );
  return [
    entryHeading(VOCABULARY, visit, existing, { status: describes(existing.entry) }),
    h(
      "div",
      { class: "halves" },
      card("Fields", named.length > 0 ? outline : muted("The schema names none.")),
      existing.entry.schema !== undefined && card("Schema", code(pretty(existing.entry.schema))),
    ),
    files.length > 0 &&
      card(
        "Files",
        files.map(([name, text]) => h("details", {}, h("summary", {}, name), code(text))),
      ),
    terms(visit, existing),
  ];
}

/**
 * @param {Visit} visit
 * @param {Existing<Vocabulary>} existing
 */
function terms(visit, existing) {
  const { kind, fields = {}, terms = {} } = existing.entry;
  const numeric = Object.keys(fields).filter((name) => NUMERIC.test(fields[name]) || Object.hasOwn(terms, name));
  const charts = Object.entries(terms).map(([field, terms]) => trapezoids(field, terms));
  const none = "None. A term, such as “cheap”, names a vague range of a numeric field.";
  return [
    (charts.length > 0 || numeric.length > 0) && card("Terms", charts.length > 0 ? charts : muted(none)),
    has(visit.me, "admin") &&
      kind === "data" &&
      numeric.length > 0 &&
      card("Mine terms", mining(visit, existing, numeric)),
  ];
}

/**
 * Proposes one field's terms, and stores them only on request.
 * @param {Visit} visit
 * @param {Existing<Vocabulary>} existing
 * @param {string[]} numeric The fields to choose from.
 */
function mining(visit, existing, numeric) {
  const { entry } = existing;
  const asked = fields([
    {
      name: "field",
      label: "Field",
      options: numeric,
      hint: "Its values come from past events and from subscriptions.",
    },
    {
      name: "names",
      label: "Names",
      kind: "phrases",
      placeholder: "One for each cluster that is found",
      hint: "From the lowest up, with commas: cheap, fair, dear",
    },
  ]);
  const outcome = h("div", { class: "stack", role: "status" });
  async function submit() {
    fill(outcome);
    const { field, names } = asked.read();
    /** @type {Mined} */
    const { terms, counts, from_events, from_subscriptions, warnings } = await post(
      path`admin/vocabularies/${entry.id}/terms/${field}/mine`,
      { signal: visit.signal, json: { names } },
    );
    const isFound = Object.keys(terms).length > 0;
    const basis = `Proposed from ${counted(from_events, "value")} in events and ${number(from_subscriptions)} in subscriptions.`;
    const json = { ...entry, terms: { ...entry.terms, [field]: terms } };
    const replacing = Object.hasOwn(entry.terms ?? {}, field) ? `They replace the terms that ${field} has. ` : "";
    fill(
      outcome,
      notice("warn", isFound ? "Warnings" : "No terms were found", warnings),
      isFound &&
        form({
          body: [h("p", {}, basis), trapezoids(field, terms, counts)],
          action: "Adopt these terms",
          submit: () => saveEntry(VOCABULARY, visit, entry.id, existing, { json }),
          beside: muted(`${replacing}All who see the vocabulary will see them, however the events were labelled.`),
        }),
    );
  }
  return [form({ body: asked.element, action: "Mine", submit }), outcome];
}

/** @param {Visit} visit */
function lookUp({ signal }) {
  const asked = fields([
    { name: "name", label: "Name", placeholder: "traffic speed", hint: "What you call such a record." },
    {
      name: "fields",
      label: "Fields",
      kind: "phrases",
      placeholder: "flow, road name, time",
      hint: "What you call its fields, with commas.",
    },
  ]);
  const outcome = h("div", { role: "status" });
  async function submit() {
    fill(outcome);
    /** @type {{items: Likeness[]}} */
    const { items } = await post("lookup", { signal, json: asked.read() });
    fill(outcome, items.length > 0 ? ranking(items) : muted("No vocabulary of events that you may see is like it."));
  }
  dialog("Look up a vocabulary", (close) =>
    form({ body: [asked.element, outcome], action: "Look up", submit, beside: button("Close", close) }),
  );
}

/** @param {Likeness[]} items */
function ranking(items) {
  const pair = (/** @type {string[]} */ [ours, theirs]) => h("div", {}, ours, " → ", h("code", {}, theirs));
  return table(
    "Likeness",
    [
      { title: "Vocabulary", cell: ({ id }) => link("vocabularies", id) },
      { title: "Score", class: "number", cell: ({ score }) => double(score).toFixed(3) },
      { title: "Your field → its field", cell: ({ mapping }) => Object.entries(mapping).map(pair) },
    ],
    items,
  );
}

/**
 * @param {Visit} visit
 * @param {Existing<Vocabulary>} [existing]
 */
function edit(visit, existing) {
  const entry = existing?.entry;
  const kind = { name: "kind", label: "Describes", options: { data: "Events", property: "Parties" } };
  const values = without(entry ?? {}, ["id", "owner", "language", "schema", "fields", "imports", "warnings"]);
  const profile = fields(
    [...(entry ? [] : [{ ...ID, wide: true }]), kind, ...profileFields(visit.me)],
    values,
    "Other fields",
  );
  const archive = schemaFiles();
  const schema = contentEditor({
    label: "Schema",
    formats: LANGUAGES,
    value: entry && { type: entry.language, text: pretty(entry.schema ?? "") },
    onFile: (stem) => profile.controls.id?.write(profile.controls.id.read() ?? stem),
    onArchive: archive.choose,
  });
  async function submit() {
    /** @type {Record<string, any>} */
    const typed = { ...profile.read(), ...archive.read() };
    const { type: language, text } = await schema.readText(Boolean(typed.files));
    const isPath = Object.hasOwn(typed.files ?? {}, text);
    const isJson = text && !isPath && (language === "json-schema" || language === "avro");
    const json = { ...typed, language, schema: isJson ? parseObject(text, "The schema") : text || typed.schema };
    await saveEntry(VOCABULARY, visit, entry?.id ?? typed.id, existing, { json });
  }
  ask(entry ? `Edit ${entry.id}` : "Upload a vocabulary", {
    body: [schema.element, archive.element, profile.element],
    action: entry ? "Save" : "Upload",
    submit,
  });
}
