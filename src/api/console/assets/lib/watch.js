/**
 * Watching events as they come, through a consumer and a subscription of its own, so that no real queue is read.
 *
 * Both are deleted when the watch ends. If the browser dies first, the subscription expires, and the user's next watch
 * deletes what is left.
 */

import { call, get, path, post, send } from "./api.js";

/** @import {CloudEvent, Listed, Me, Subscription} from "./types.js" */

const PREFIX = "console-watch-";
const NAME = "A watch in the console";
const EXPIRES = "PT10M";
const RENEWAL_MILLISECONDS = 4 * 60_000;
const BACKLOG = { limit: 1000, policy: "drop_oldest" };

/**
 * Begins a watch, which lasts until the signal is aborted.
 * @param {Me} me
 * @param {object} selectors
 * @param {AbortSignal} signal
 */
export async function watch(me, selectors, signal) {
  await sweep(me, signal);
  const id = PREFIX + [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(36)).join("");
  // These are not aborted: what might have been written could not be known, and so not be deleted.
  await call("PUT", path`consumers/${id}`, { json: { name: NAME, delivery: { backlog: BACKLOG } } });
  if (signal.aborted) await remove(id);
  signal.throwIfAborted();
  signal.addEventListener("abort", () => remove(id));
  const json = { ...selectors, name: NAME, consumers: [id], expires: EXPIRES };
  /** @type {Subscription} */
  const { warnings } = await call("PUT", path`subscriptions/${id}`, { json });
  return { warnings, batches: batches(id, signal) };
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<CloudEvent[]>}
 */
async function* batches(id, signal) {
  let renewed = Date.now();
  for (;;) {
    /** @type {{items: CloudEvent[]}} */
    const { items } = await post(path`consumers/${id}/pull`, { signal, json: { max: 100, wait: "PT20S" } });
    if (items.length > 0) {
      yield items;
      await post(path`consumers/${id}/ack`, { signal, json: { ids: items.map(({ id }) => id) } });
    }
    if (Date.now() - renewed > RENEWAL_MILLISECONDS) {
      await post(path`subscriptions/${id}/renew`, { signal, json: { expires: EXPIRES } });
      renewed = Date.now();
    }
  }
}

/**
 * @param {Me} me
 * @param {AbortSignal} signal
 */
async function sweep(me, signal) {
  /** @type {Listed<Subscription>} */
  const { items } = await get("subscriptions", { signal, query: { owner: me.sub, search: PREFIX } });
  const left = items.filter(({ id, name, status }) => id.startsWith(PREFIX) && name === NAME && status === "expired");
  await Promise.all(left.map(({ id }) => remove(id)));
}

/**
 * The subscription goes with its only consumer. A failure is left to the next sweep.
 * @param {string} id
 */
function remove(id) {
  return send("DELETE", path`consumers/${id}`, { query: { cascade: true }, keepalive: true }).catch(() => {});
}
