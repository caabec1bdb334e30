/** The controls of a form, made from a list of fields, and read back as an object for the API. */

import { get } from "../lib/api.js";
import { fill, h, uniqueId } from "../lib/dom.js";
import { compact, parse, parseObject, pretty } from "../lib/json.js";

/** @import {Entry, Listed} from "../lib/types.js" */
/** @typedef {Record<string, any>} Values */

/**
 * @typedef {object} Field
 * @property {string} name Its key in the object, or `outer.inner`.
 * @property {string} label
 * @property {"list" | "phrases" | "lines" | "paths" | "object" | "json" | "place" | "count" | "code" | "check" | "password" | "datetime-local"} [kind]
 *   By default a line of text. A `list` is split at commas and spaces, and `phrases` only at commas. `paths` are split at
 *   commas outside double quotes, and a single one is read as text. An `object` is typed as JSON, and a `place` may be.
 *   `json` is any JSON. `lines` has one item on each line.
 * @property {string[] | Record<string, string>} [options] The values to choose from, perhaps each with its text.
 * @property {string} [suggest] The path of a list whose ids are offered.
 * @property {string} [hint]
 * @property {string} [placeholder]
 * @property {string} [autocomplete] By default `off`.
 * @property {number} [rows]
 * @property {boolean} [required]
 * @property {boolean} [wide]
 */

/** @typedef {{element: HTMLElement, read: () => any, write: (value: any) => void}} Control */

const TYPING_PAUSE = 200;

/** @type {Record<string, string | undefined>} */
const INPUT_TYPES = { count: "number", check: "checkbox", password: "password", "datetime-local": "datetime-local" };

/**
 * A listener that waits for a pause in typing.
 * @param {() => unknown} work
 */
export function afterTyping(work) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, TYPING_PAUSE);
  };
}

/**
 * What a field of the kind `datetime-local` holds, as the API takes it.
 * @param {string | undefined} local
 */
export function instant(local) {
  return local && new Date(local).toISOString();
}

/**
 * @param {Field[]} list
 * @param {Values} [values]
 * @param {string} [others] The label of a box of JSON for all that has no field here, so that an edit loses nothing.
 */
export function fields(list, values = {}, others) {
  const rest = parse(JSON.stringify(values));
  const controls = Object.fromEntries(list.map((field) => [field.name, control(field, take(rest, field.name))]));
  const hasRest = Object.keys(rest).length > 0;
  const box = others ? control({ name: "", label: "As JSON", kind: "code" }, hasRest ? pretty(rest) : "") : null;
  const element = h(
    "div",
    { class: "fields" },
    Object.values(controls).map(({ element }) => element),
    box && h("details", { class: "wide", open: hasRest }, h("summary", {}, others), box.element),
  );
  function read() {
    const result = parseObject(box?.read() ?? "{}", `“${others}”`);
    for (const [name, { read }] of Object.entries(controls)) put(result, name, read());
    return result;
  }
  return { element, controls, read };
}

/**
 * @param {Field} field
 * @param {any} [value]
 * @returns {Control} What is empty is read as undefined.
 */
export function control(field, value) {
  const [id, hintId] = [uniqueId(), uniqueId()];
  const { kind, required, placeholder, options, hint } = field;
  const isTall = kind === "code" || kind === "lines";
  const shared = {
    id,
    required,
    placeholder,
    spellcheck: "false",
    autocomplete: field.autocomplete ?? "off",
    "aria-describedby": hint && hintId,
  };
  const choices = Array.isArray(options) ? options.map((text) => [text, text]) : Object.entries(options ?? {});
  const input = options
    ? h(
        "select",
        shared,
        choices.map(([value, text]) => h("option", { value }, text)),
      )
    : isTall
      ? h("textarea", { ...shared, rows: field.rows ?? 3 })
      : h("input", { ...shared, type: INPUT_TYPES[kind ?? ""] });
  const box = /** @type {HTMLInputElement} */ (input);

  /** @param {any} value */
  function write(value) {
    if (kind === "check") box.checked = Boolean(value);
    // An input drops line breaks, which would join two coordinates.
    else if (kind === "object" || kind === "place") input.value = compact(value ?? "").replace(/[\r\n]+/g, " ");
    else if (kind === "json") input.value = value === undefined ? "" : JSON.stringify(value);
    else if (kind === "lines") input.value = (value ?? []).join("\n");
    else if (kind === "paths") input.value = [value ?? []].flat().map(quotedPath).join(", ");
    else input.value = Array.isArray(value) ? value.join(", ") : (value ?? choices[0]?.[0] ?? "");
  }
  function read() {
    if (kind === "check") return box.checked || undefined;
    // An option may be a tab or a space.
    const text = options ? input.value : input.value.trim();
    if (!text) return undefined;
    if (kind === "count") return Number(text);
    if (kind === "list") return text.split(/[\s,]+/).filter(Boolean);
    if (kind === "phrases") return text.split(/\s*,\s*/).filter(Boolean);
    if (kind === "lines") return text.split(/\s*\n\s*/);
    if (kind === "paths") {
      const paths = (text.match(/("[^"]*"|[^,])+/g) ?? []).map((path) => path.trim()).filter(Boolean);
      return paths.length > 1 ? paths : paths[0];
    }
    if (kind === "json") return parseObject(`{"value": ${text}}`, `“${field.label}”`).value;
    if (kind === "object" || (kind === "place" && text.startsWith("{"))) return parseObject(text, `“${field.label}”`);
    return kind === "code" ? input.value : text;
  }
  write(value);
  const element = h(
    "div",
    { class: `field ${kind ?? ""} ${field.wide || isTall ? "wide" : ""}` },
    h("label", { for: id }, field.label),
    input,
    field.suggest && suggestions(box, field.suggest),
    hint && h("small", { id: hintId }, hint),
  );
  return { element, read, write };
}

/**
 * Puts a path's names in quotes if one has a comma.
 * @param {string} path
 */
function quotedPath(path) {
  return path.includes(",") && !path.includes('"') ? `"${path.replaceAll(".", '"."')}"` : path;
}

/**
 * Offers ids for the last word of an input.
 * @param {HTMLInputElement} input
 * @param {string} path
 */
function suggestions(input, path) {
  const list = h("datalist", { id: uniqueId() });
  async function update() {
    const typed = input.value;
    const search = typed.split(/[\s,]/).at(-1) ?? "";
    // The field works without suggestions, and submitting it tells of any trouble.
    /** @type {Listed<Entry> | null} */
    const page = await get(path, { query: { search, limit: 20 } }).catch(() => null);
    if (!page || typed !== input.value) return;
    const before = typed.slice(0, typed.length - search.length);
    fill(
      list,
      page.items.map(({ id, name }) => h("option", { value: before + id }, name)),
    );
  }
  input.setAttribute("list", list.id);
  input.addEventListener("focus", update);
  input.addEventListener("input", afterTyping(update));
  return list;
}

/**
 * Removes a value, and the object around it if that leaves it empty.
 * @param {Values} values
 * @param {string} name
 * @returns {unknown}
 */
function take(values, name) {
  const [outer, inner] = name.split(".");
  const value = inner ? take(values[outer] ?? {}, inner) : values[outer];
  if (!inner || Object.keys(values[outer] ?? {}).length === 0) delete values[outer];
  return value;
}

/**
 * @param {Values} values
 * @param {string} name
 * @param {unknown} value
 */
function put(values, name, value) {
  const [outer, inner] = name.split(".");
  if (value !== undefined) values[outer] = inner ? { ...values[outer], [inner]: value } : value;
}
