/** Numbers, times and lists in words. */

import { compact } from "./json.js";

const RELATIVE = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["year", 31_536_000],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en");
}

/** @param {number} count */
export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.max(
    0,
    units.findLastIndex((_, power) => count >= 1024 ** power),
  );
  return `${(count / 1024 ** power).toLocaleString("en", { maximumFractionDigits: 1 })} ${units[power]}`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${count === 1 ? noun : plural(noun)}`;
}

/** @param {string} noun */
export function plural(noun) {
  return `${noun.replace(/y$/, "ie")}s`;
}

/** @param {Date} time */
export function relative(time) {
  const seconds = (time.getTime() - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? ["second", 1];
  return RELATIVE.format(Math.round(seconds / length), unit);
}

/**
 * In the user's time zone, to the second.
 * @param {Date} time
 */
export function exact(time) {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}

/**
 * What a subscription asks for, on one line.
 * @param {import("./types.js").Selectors} selectors
 */
export function wants({ vocabulary, topic, filter, sparql, xpath, pattern, area, ...alert }) {
  const query = sparql?.replace(/^(\s*(#.*|PREFIX\s+\S*\s*<[^>]*>|BASE\s*<[^>]*>))*/i, "");
  const parts = [
    vocabulary && `a record of ${vocabulary}`,
    topic && `topic ${topic}`,
    filter,
    query,
    xpath,
    pattern,
    area && `in ${compact(area)}`,
    alert.for && `for ${alert.for}`,
    alert.window && `in windows of ${alert.window}`,
    alert.throttle && `once in ${alert.throttle}`,
  ];
  return parts.filter(Boolean).join(" · ").replace(/\s+/g, " ").trim().slice(0, 300) || "any event";
}

/**
 * The values of a field that are wanted, as a condition.
 * @param {string} field
 * @param {import("./types.js").Extent} extent
 */
export function condition(field, { min, max, values, above_min, below_max }) {
  const literal = (/** @type {unknown} */ value) =>
    typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : compact(value);
  if (values)
    return values.length === 1 ? `${field} = ${literal(values[0])}` : `${field} IN (${values.map(literal).join(", ")})`;
  const upper = max === undefined ? "" : ` ${below_max ? "<" : "≤"} ${literal(max)}`;
  if (min === undefined) return upper ? field + upper : `any ${field}`;
  return upper
    ? `${literal(min)} ${above_min ? "<" : "≤"} ${field}${upper}`
    : `${field} ${above_min ? ">" : "≥"} ${literal(min)}`;
}

/**
 * Where an input reads, or an endpoint is.
 * @param {import("./types.js").Address} [address]
 */
export function whereabouts(address) {
  return address?.connection ? `${address.topic} on ${address.connection}` : address?.url;
}
