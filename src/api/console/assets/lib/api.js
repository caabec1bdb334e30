/** Calls of the gateway's public API. */

import { parse } from "./json.js";
import * as session from "./session.js";

/**
 * @typedef {object} Options
 * @property {Record<string, string | number | boolean | null | undefined>} [query] Empty values are left out.
 * @property {unknown} [json] The body, as JSON.
 * @property {{type: string, body: string | Blob}} [content] The body, as it is.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {boolean} [keepalive] Whether the request outlives the page.
 */

/** A refusal, or with a status of 0, no answer at all. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {string} title
   * @param {string} detail
   */
  constructor(status, title, detail) {
    super(detail);
    this.status = status;
    this.title = title;
  }
}

/**
 * A template tag for a path, whose values cannot add segments or a query to it.
 * @param {TemplateStringsArray} texts
 * @param {...string} values
 */
export function path(texts, ...values) {
  return String.raw(texts, ...values.map(encodeURIComponent));
}

/**
 * Gives a successful response, and throws a `Problem` for any other.
 * @param {string} method
 * @param {string} path Below `/v1/`.
 * @param {Options} [options]
 */
export async function send(method, path, { query = {}, json, content, headers, signal, keepalive } = {}) {
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== null && value !== "") url.searchParams.set(name, String(value));
  }
  const sent = json === undefined ? content : { type: "application/json", body: JSON.stringify(json) };
  const token = session.token();
  const request = new Request(url, {
    method,
    headers: { Authorization: `Bearer ${token}`, ...(sent && { "Content-Type": sent.type }), ...headers },
    body: sent?.body,
    cache: "no-store",
    signal,
    keepalive,
  });
  const response = await fetch(request).catch(() => {
    signal?.throwIfAborted();
    throw new Problem(
      0,
      "The gateway does not answer",
      "Check that it is running, and that this machine can reach it.",
    );
  });
  if (response.ok) return response;
  // A proxy's error is not a problem document.
  const told = await response.json().catch(() => ({}));
  const problem = new Problem(
    response.status,
    told.title ?? "Failed",
    told.detail ?? `The answer was ${response.status}.`,
  );
  if (response.status === 401 && token && token === session.token()) session.end(problem.message);
  throw problem;
}

/**
 * As `send`, and gives the answer's JSON.
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function call(method, path, options) {
  const text = await (await send(method, path, options)).text();
  return text ? parse(text) : undefined;
}

/**
 * @param {string} path
 * @param {Options} [options]
 */
export function get(path, options) {
  return call("GET", path, options);
}

/**
 * @param {string} path
 * @param {Options} [options]
 */
export function post(path, options) {
  return call("POST", path, options);
}
