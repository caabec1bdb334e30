/** Vocabularies: the schemas of records, with upload. */

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { parseObject, pretty } from "../lib/json.js";
import { ask } from "../ui/actions.js";
import { contentEditor } from "../ui/content.js";
import { entryHeading, entryList, ID, profileFields, readEntry, saveEntry, without } from "../ui/entries.js";
import { fields } from "../ui/fields.js";
import { badge, card, code, muted } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import {Page, Visit, Vocabulary} from "../lib/types.js" */

const LANGUAGES = [
  { type: "json-schema", name: "JSON Schema", endings: ["json"] },
  { type: "xsd", name: "XSD", endings: ["xsd", "xml"] },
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
  advice: "Upload a JSON Schema or an XSD. Records are then checked against it, and so are the names in filters.",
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
  render: (visit) => (visit.id ? one(visit) : entryList(VOCABULARY, visit)),
};

/** @param {Vocabulary} vocabulary */
function describes({ kind }) {
  return badge(kind === "property" ? "parties" : "events");
}

/** @param {Visit} visit */
async function one(visit) {
  const existing = await readEntry(VOCABULARY, visit);
  const named = Object.entries(existing.entry.fields ?? {});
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
      card("Schema", code(pretty(existing.entry.schema))),
    ),
  ];
}

/**
 * @param {Visit} visit
 * @param {import("../ui/entries.js").Existing<Vocabulary>} [existing]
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
  const schema = contentEditor({
    label: "Schema",
    formats: LANGUAGES,
    value: entry && { type: entry.language, text: pretty(entry.schema) },
    onFile: (stem) => profile.controls.id?.write(profile.controls.id.read() ?? stem),
  });
  async function submit() {
    const { type: language, text } = await schema.readText();
    const typed = profile.read();
    const json = { ...typed, language, schema: language === "xsd" ? text : parseObject(text, "The schema") };
    await saveEntry(VOCABULARY, visit, entry?.id ?? typed.id, existing, { json });
  }
  ask(entry ? `Edit ${entry.id}` : "Upload a vocabulary", {
    body: [schema.element, profile.element],
    action: entry ? "Save" : "Upload",
    submit,
  });
}
