/** JSON that keeps its numbers: the gateway's are exact, and an edit must not round them. */

const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);

/**
 * A number that a double would change is kept as its text, where the browser can.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  return JSON.parse(text, (_, value, /** @type {{source: string} | undefined} */ context = undefined) =>
    rawJSON && context && typeof value === "number" && String(value) !== context.source
      ? rawJSON(context.source)
      : value,
  );
}

/**
 * Reads what a user has typed as a JSON object.
 * @param {string} text
 * @param {string} what The field's name, for the error.
 * @returns {Record<string, any>}
 */
export function parseObject(text, what) {
  if (!text.trim().startsWith("{")) throw new Error(`${what} must be a JSON object.`);
  try {
    return parse(text);
  } catch (cause) {
    throw new Error(`${what} is not JSON: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/**
 * Text as it is, and anything else as indented JSON.
 * @param {unknown} value
 */
export function pretty(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/**
 * Text as it is, and anything else as JSON on one line.
 * @param {unknown} value
 */
export function compact(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/**
 * A number to calculate with, of one that `parse` may have kept as its text, as it does `1.0`.
 * @param {import("./types.js").Exact} value
 */
export function double(value) {
  return Number(JSON.stringify(value));
}
