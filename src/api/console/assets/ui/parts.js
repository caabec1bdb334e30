/** Small pieces that many pages show. */

import { address } from "../lib/address.js";
import { Problem } from "../lib/api.js";
import { fill, h, svg, uniqueId } from "../lib/dom.js";
import { exact, number, relative } from "../lib/format.js";
import { compact } from "../lib/json.js";

/** @import {Child, Label} from "../lib/types.js" */
/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */

const MAX_CHARACTERS = 50_000;
const MAX_INLINE = 200;

/** @param {string} outline */
export function icon(outline) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: outline }));
}

/**
 * The top of a page.
 * @param {Child} title
 * @param {Child} lead
 * @param {...Child} actions
 */
export function heading(title, lead, ...actions) {
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), lead && h("p", { class: "muted" }, lead)),
    h("div", { class: "row" }, ...actions),
  );
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {...Child} actions
 */
export function card(title, body, ...actions) {
  const id = uniqueId();
  return h(
    "section",
    { class: "card", "aria-labelledby": id },
    h("header", {}, h("h2", { id }, title), h("div", { class: "row" }, ...actions)),
    h("div", { class: "stack" }, body),
  );
}

/**
 * @param {Child} text
 * @param {Tone} [tone]
 */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * A link to an entry's page.
 * @param {string} page
 * @param {string} id
 */
export function link(page, id) {
  return h("a", { href: address(page, id) }, id);
}

/**
 * @param {string} page
 * @param {string[]} ids
 * @param {number} [most]
 */
export function links(page, ids, most = 50) {
  const shown = ids.slice(0, most).flatMap((id, index) => [index > 0 && ", ", link(page, id)]);
  return h("span", {}, shown, ids.length > most && ` and ${number(ids.length - most)} more`);
}

/** @param {string} text */
export function muted(text) {
  return h("span", { class: "muted" }, text);
}

/** @param {string | Date} when */
export function time(when) {
  const date = new Date(when);
  return h("time", { datetime: date.toISOString(), title: exact(date) }, relative(date));
}

/**
 * The gateway's words, in which names stand between backticks.
 * @param {string} text
 */
export function prose(text) {
  return h(
    "span",
    {},
    text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part)),
  );
}

/** @param {string} text */
export function code(text) {
  const rest = text.length - MAX_CHARACTERS;
  return h(
    "pre",
    { tabindex: 0 },
    text.slice(0, MAX_CHARACTERS),
    rest > 0 && muted(`\n… and ${number(rest)} more characters`),
  );
}

/**
 * A value as code, if there is one. A long one, such as a polygon, is folded.
 * @param {unknown} value
 */
export function literal(value) {
  if (value === undefined) return null;
  const text = compact(value);
  return text.length > MAX_INLINE
    ? h("details", {}, h("summary", {}, `${text.slice(0, 40)}…`), code(text))
    : h("code", {}, text);
}

/**
 * Names and values. Those without a value are left out.
 * @param {Record<string, Child>} values
 */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: "facts" },
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {Record<string, Child>} values */
export function figures(values) {
  const figure = (/** @type {[string, Child]} */ [name, value]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, typeof value === "number" ? number(value) : value));
  return h("dl", { class: "figures" }, Object.entries(values).map(figure));
}

/**
 * A security label. Where it has several sets of affiliations or roles, a reader needs one of each.
 * @param {Label | undefined} label
 * @param {string[]} levels
 */
export function marking(label, levels) {
  const { classification, compartments = [], releasable_to, roles } = label ?? {};
  const sets = (/** @type {string[] | string[][]} */ names = []) =>
    /** @type {string[][]} */ (typeof names[0] === "string" ? [names] : names).map((set) => set.join(", "));
  const rank = levels.indexOf(classification ?? "") / (levels.length - 1);
  const badges = [
    ...(classification ? [badge(classification, rank > 0.5 ? "bad" : rank > 0 ? "warn" : "plain")] : []),
    ...compartments.map((name) => badge(name, "info")),
    ...sets(releasable_to).map((names) => badge(`REL ${names}`, "info")),
    ...sets(roles).map((names) => badge(`role ${names}`, "info")),
  ];
  return badges.length > 0 && h("span", { class: "badges" }, badges);
}

/**
 * @param {string} title
 * @param {Child} advice What to do next.
 * @param {...Child} actions
 */
export function empty(title, advice, ...actions) {
  return h(
    "div",
    { class: "empty" },
    h("strong", {}, title),
    h("p", {}, advice),
    h("div", { class: "row" }, ...actions),
  );
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {string[] | undefined} lines
 */
export function notice(tone, title, lines) {
  if (!lines?.length) return null;
  return h(
    "div",
    { class: `notice ${tone}` },
    h("strong", {}, title),
    h(
      "ul",
      {},
      lines.map((line) => h("li", {}, prose(line))),
    ),
  );
}

/**
 * @param {unknown} error
 * @param {() => unknown} [retry]
 */
export function problem(error, retry) {
  return h(
    "div",
    { class: "notice bad", role: "alert" },
    error instanceof Problem && h("strong", {}, error.title),
    h("p", {}, prose(error instanceof Error ? error.message : String(error))),
    retry && h("button", { type: "button", onclick: () => retry() }, "Try again"),
  );
}

/**
 * A part of a page that is fetched. It keeps what it has until the newest `load` is done, and shows a failure in place.
 * @param {(signal: AbortSignal) => Promise<Child>} make
 * @param {AbortSignal} signal
 */
export function region(make, signal) {
  const element = h("div", { class: "stack region" });
  let latest = new AbortController();
  async function load() {
    latest.abort();
    latest = new AbortController();
    const either = AbortSignal.any([signal, latest.signal]);
    element.ariaBusy = "true";
    const content = await make(either).catch((error) => problem(error, load));
    if (either.aborted) return;
    const hadFocus = element.contains(document.activeElement);
    fill(element, content).ariaBusy = "false";
    if (hadFocus) {
      element.tabIndex = -1;
      element.focus({ preventScroll: true });
    }
  }
  load();
  return { element, load };
}
