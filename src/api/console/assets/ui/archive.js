/** The files of a schema, taken from a zip archive, with a choice of the main one. */

import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { decode } from "../lib/text.js";
import { unpack, zipEntries } from "../lib/zip.js";
import { control } from "./fields.js";
import { notice } from "./parts.js";

/** The language of each file ending. JSON comes last, as beside other schemas it is examples. */
const ENDINGS = { xsd: "xsd", proto: "protobuf", avsc: "avro", json: "json-schema" };

/** @param {File} archive */
async function schemasIn(archive) {
  const entries = await zipEntries(archive);
  for (const [ending, language] of Object.entries(ENDINGS)) {
    const schemas = entries.filter(({ path }) => path.toLowerCase().endsWith(`.${ending}`));
    if (schemas.length === 0) continue;
    // Protobuf's imports are relative to the top of its files, and an archive often has a folder round them.
    const top = schemas[0].path.replace(/[^/]*$/, "").replace(/\/.*/s, "/");
    const texts = (await unpack(schemas)).map(([path, bytes]) => [path, textOf(path, bytes)]);
    const isWrapper = texts.every(([path, text]) => path.startsWith(top) && !text.includes(`"${top}`));
    return {
      language,
      files: Object.fromEntries(texts.map(([path, text]) => [path.slice(isWrapper ? top.length : 0), text])),
    };
  }
  throw new Error("The archive has no .xsd, .json, .proto or .avsc file.");
}

/**
 * @param {string} path
 * @param {Uint8Array} bytes
 */
function textOf(path, bytes) {
  try {
    return decode(bytes);
  } catch {
    throw new Error(`“${path}” is not text in UTF-8, and declares no other encoding.`);
  }
}

export function schemaFiles() {
  const element = h("div", { class: "fields", role: "status" });
  /** @type {() => {files: Record<string, string>, schema?: string} | undefined} */
  let read = () => undefined;

  /**
   * Returns the language of the archive's files.
   * @param {File} [archive]
   */
  async function choose(archive) {
    read = () => undefined;
    fill(element);
    if (!archive) return undefined;
    try {
      const { language, files } = await schemasIn(archive);
      const paths = Object.keys(files).sort();
      const options = { "": "The one that no other names", ...Object.fromEntries(paths.map((path) => [path, path])) };
      const hint = `The archive has ${counted(paths.length, "schema file")}.`;
      const main = control({ name: "schema", label: "Main file", options, hint, wide: true });
      read = () => ({ files, schema: main.read() });
      fill(element, main.element);
      return language;
    } catch (error) {
      read = () => {
        throw error;
      };
      fill(element, notice("bad", "The archive cannot be read", [/** @type {Error} */ (error).message]));
      return undefined;
    }
  }
  return { element, choose, read: () => read() };
}
