/** A document or an event, typed or taken from a file, with its media type. */

import { fill, h, uniqueId } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { control } from "./fields.js";

/** @typedef {{type: string, name: string, endings: string[], isBinary?: boolean}} Format */

/** A larger file is sent as it is, without passing through the editor. */
const MAX_EDITED_BYTES = 500_000;

/** @type {Format[]} */
export const RDF = [
  { type: "text/turtle", name: "Turtle", endings: ["ttl"] },
  { type: "application/n-triples", name: "N-Triples", endings: ["nt"] },
  { type: "application/rdf+xml", name: "RDF/XML", endings: ["rdf", "owl"] },
  { type: "application/owl+xml", name: "OWL/XML", endings: ["owx"] },
  { type: "application/ld+json", name: "JSON-LD", endings: ["jsonld"] },
];

/** @type {Format[]} */
export const EVENTS = [
  { type: "application/json", name: "JSON", endings: ["json"] },
  { type: "application/x-ndjson", name: "NDJSON", endings: ["ndjson", "jsonl"] },
  { type: "text/csv", name: "CSV", endings: ["csv"] },
  { type: "application/xml", name: "XML", endings: ["xml"] },
  { type: "application/geo+json", name: "GeoJSON", endings: ["geojson"] },
  { type: "application/protobuf", name: "Protobuf", endings: ["pb", "binpb"], isBinary: true },
  { type: "application/avro", name: "Avro", endings: ["avro"], isBinary: true },
  ...RDF,
  { type: "application/cloudevents+json", name: "CloudEvent", endings: [] },
  { type: "text/plain", name: "Plain text", endings: ["txt"] },
];

/**
 * @param {object} options
 * @param {string} options.label
 * @param {Format[]} options.formats
 * @param {{type?: string, text?: string}} [options.value]
 * @param {(stem: string) => void} [options.onFile] Is told a chosen file's name, as an id.
 * @param {(archive?: File) => Promise<string | undefined>} [options.onArchive] Takes a chosen zip file in place of the
 *   editor, and gives its format. It is called without one when another file is chosen.
 */
export function contentEditor({ label, formats, value = {}, onFile, onArchive }) {
  const options = Object.fromEntries(formats.map(({ type, name }) => [type, name]));
  const format = control({ name: "type", label: "Format", options }, value.type);
  const editor = control({ name: "text", label, kind: "code", rows: 7 }, value.text);
  const [id, note] = [uniqueId(), h("small", { role: "status" })];
  const picker = h("input", { id, type: "file", onchange: choose });
  /** @type {File | undefined} */
  let whole;

  async function choose() {
    const file = picker.files?.[0];
    const ending = file?.name.split(".").at(-1)?.toLowerCase() ?? "";
    const known = formats.find(({ endings }) => endings.includes(ending));
    const isArchive = Boolean(onArchive) && ending === "zip";
    const isEdited = file && file.size <= MAX_EDITED_BYTES && !known?.isBinary && !isArchive;
    const text = isEdited ? await utf8(file) : undefined;
    whole = text === undefined && !isArchive ? file : undefined;
    editor.element.hidden = Boolean(whole) || isArchive;
    fill(note, whole && `${counted(whole.size, "byte")}, which are sent as they are.`);
    const archived = await onArchive?.(isArchive ? file : undefined);
    if (!file) return;
    format.write(archived ?? known?.type ?? format.read());
    editor.write(text);
    onFile?.(file.name.replace(/\.[^.]*$/, "").replace(/[^\w.-]+/g, "-"));
  }

  /** @returns {{type: string, body: string | Blob}} */
  function read() {
    const body = whole ?? editor.read();
    if (!body) throw new Error(`“${label}” is empty. Type it, or choose a file.`);
    // The browser sends text in UTF-8, whatever its declaration or its source says.
    return { type: typeof body === "string" ? `${format.read()}; charset=utf-8` : format.read(), body };
  }

  async function readText(mayBeEmpty = false) {
    if (mayBeEmpty && !whole && !editor.read()) return { type: format.read(), text: "" };
    const [type, { body }] = [format.read(), read()];
    const text = typeof body === "string" ? body : await utf8(body);
    if (text === undefined) throw new Error("The file is not text in UTF-8.");
    return { type, text };
  }

  const file = h("div", { class: "field" }, h("label", { for: id }, "From a file"), picker, note);
  return { element: h("div", { class: "fields" }, format.element, file, editor.element), read, readText };
}

/**
 * Undefined for bytes that decoding would change.
 * @param {Blob} blob
 */
async function utf8(blob) {
  const bytes = await blob.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
