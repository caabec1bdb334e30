/** Knowledge documents: ontologies, background facts and rules, with upload. */

import { call, get, path, Problem, send } from "../lib/api.js";
import { number } from "../lib/format.js";
import { decode } from "../lib/text.js";
import { ask, button, toast } from "../ui/actions.js";
import { contentEditor, RDF } from "../ui/content.js";
import { cascadeOffer, entryHeading, entryList, ID, levelOptions, saveEntry, warningCount } from "../ui/entries.js";
import { control, fields } from "../ui/fields.js";
import { card, code, figures, muted, notice } from "../ui/parts.js";

/** @import {Knowledge, Listed, Page, Visit} from "../lib/types.js" */
/** @typedef {Knowledge & {text?: string}} Document */

const FORMATS = [...RDF, { type: "application/sparql-query", name: "CONSTRUCT rule", endings: ["rq", "sparql"] }];
const MAX_SHOWN_BYTES = 500_000;
const CASCADE = "Save it all the same, and have keyed sources refuse the records that it labels";

/** @type {import("../ui/entries.js").Kind<Document>} */
const DOCUMENT = {
  noun: "document",
  page: "knowledge",
  path: "admin/knowledge",
  role: "admin",
  creation: "Upload",
  lead: "The knowledge that events are understood by: ontologies, background facts and rules.",
  advice: "Upload an ontology, and a subscription to a class also gets the events of its subclasses.",
  columns: () => [
    { title: "Format", cell: (document) => [format(document), " ", warningCount(document)] },
    { title: "Triples", class: "number", cell: ({ triples }) => number(triples) },
    { title: "Rules", class: "number", cell: ({ rules }) => number(rules) },
  ],
  edit,
};

/** @type {Page} */
export const knowledge = {
  path: "knowledge",
  title: "Knowledge",
  group: "Meaning",
  key: "k",
  role: "admin",
  icon: "M12 6c-2-1.5-5-2-8-1.5v14c3-.5 6 0 8 1.5 2-1.5 5-2 8-1.5v-14c-3-.5-6 0-8 1.5Zm0 0v14",
  render: (visit) => (visit.id ? one(visit) : entryList(DOCUMENT, visit)),
};

/** @param {Knowledge} document */
function format({ media_type }) {
  return FORMATS.find(({ type }) => media_type.startsWith(type))?.name ?? media_type;
}

/** @param {Visit} visit */
async function one(visit) {
  const { id = "", signal } = visit;
  const response = await send("GET", path`admin/knowledge/${id}`, { signal });
  const isSmall = Number(response.headers.get("Content-Length")) <= MAX_SHOWN_BYTES;
  const text = isSmall ? await textOf(response) : undefined;
  if (!isSmall) await response.body?.cancel();
  const entry = { ...(await report(id, signal)), text };
  const actions = !entry.media_type.includes("sparql") && button("Patch", () => patch(id, visit));
  return [
    entryHeading(DOCUMENT, visit, { entry, tag: response.headers.get("ETag") ?? "" }, { actions }),
    notice("bad", "The knowledge is inconsistent", entry.inconsistencies),
    figures({ Format: format(entry), Triples: entry.triples, Rules: entry.rules }),
    card("Text", text === undefined ? muted("It is too large to show here.") : code(text)),
  ];
}

/**
 * `Response.text` takes everything for UTF-8, and saving that would spoil a document in another encoding.
 * @param {Response} response
 */
async function textOf(response) {
  return decode(new Uint8Array(await response.arrayBuffer()), response.headers.get("Content-Type") ?? "");
}

/**
 * A document's own address gives its text, so its figures are looked up in the list.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {string} [cursor]
 * @returns {Promise<Knowledge>}
 */
async function report(id, signal, cursor) {
  /** @type {Listed<Knowledge>} */
  const { items, next } = await get(DOCUMENT.path, { signal, query: { search: id, cursor } });
  const found = items.find((document) => document.id === id);
  if (found) return found;
  if (next) return report(id, signal, next);
  throw new Problem(404, "Not Found", `The document \`${id}\` has just been deleted.`);
}

/**
 * @param {Visit} visit
 * @param {import("../ui/entries.js").Existing<Document>} [existing]
 */
function edit(visit, existing) {
  const entry = existing?.entry;
  const id = control(ID, entry?.id);
  const content = contentEditor({
    label: "Document",
    formats: FORMATS,
    value: entry && { type: entry.media_type.split(";")[0], text: entry.text },
    onFile: (stem) => id.write(id.read() ?? stem),
  });
  const label = fields(
    [
      {
        name: "classification",
        label: "Classification",
        options: { "": "None", ...levelOptions(visit.me) },
        hint: "It serves only those who pass its label.",
      },
      { name: "compartments", label: "Compartments", kind: "list", placeholder: "None" },
    ],
    entry?.label,
    "The rest of its label",
  );
  const cascade = cascadeOffer(CASCADE);
  ask(entry ? `Edit ${entry.id}` : "Upload a document", {
    body: [content.element, !entry && id.element, label.element, cascade.element],
    action: entry ? "Save" : "Upload",
    submit: () =>
      saveEntry(
        DOCUMENT,
        visit,
        id.read(),
        existing,
        { content: content.read(), query: { label: JSON.stringify(label.read()) } },
        cascade,
      ),
  });
}

/**
 * @param {string} id
 * @param {Visit} visit
 */
function patch(id, visit) {
  const update = control({
    name: "update",
    label: "SPARQL Update",
    kind: "code",
    rows: 8,
    required: true,
    hint: "INSERT DATA, DELETE DATA or DELETE/INSERT WHERE. The document is then kept as Turtle, without comments.",
  });
  const cascade = cascadeOffer(CASCADE);
  async function submit() {
    const content = { type: "application/sparql-update", body: update.read() };
    await call("PATCH", path`admin/knowledge/${id}`, { content, query: { cascade: cascade.read() } }).catch((error) => {
      cascade.showAfter(error);
      throw error;
    });
    toast(`Patched \`${id}\`.`);
    visit.refresh();
  }
  ask(`Patch ${id}`, { body: [update.element, cascade.element], action: "Apply", submit });
}
