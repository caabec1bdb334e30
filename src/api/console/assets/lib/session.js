/** The user's token. It is kept for this tab only, and is sent nowhere but to the gateway's API. */

/** @import {Entry, Me} from "./types.js" */

const KEY = "infod.token";
const OF_PEER = "urn:infod:peer:";

/** Says `end`, with the reason as `detail`, while the token can still be used to tidy up. */
export const events = new EventTarget();

export function token() {
  return sessionStorage.getItem(KEY);
}

/** @param {string} token */
export function begin(token) {
  sessionStorage.setItem(KEY, token);
}

/** @param {string} [reason] Why, unless the user asked for it. */
export function end(reason) {
  events.dispatchEvent(new CustomEvent("end", { detail: reason }));
  sessionStorage.removeItem(KEY);
}

/** Takes the token of a link, `#token=…`, out of the address and the tab's history. */
export function takeFromAddress() {
  if (!location.hash.startsWith("#token=")) return null;
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", "#/");
  return given;
}

/** When the token says that it expires. Only the gateway checks that it is true. */
export function expiry() {
  try {
    const claims = token()?.split(".")[1] ?? "";
    const { exp } = JSON.parse(atob(claims.replaceAll("-", "+").replaceAll("_", "/")));
    const time = new Date(exp * 1000);
    return Number.isNaN(time.getTime()) ? null : time;
  } catch {
    return null;
  }
}

/**
 * This and `mayChange` only spare the user a refusal: it is the gateway that decides.
 * @param {Me} me
 * @param {string} role
 */
export function has(me, role) {
  return me.roles.includes(role) || me.roles.includes("admin");
}

/**
 * @param {Me} me
 * @param {Entry} entry
 */
export function mayChange(me, entry) {
  return entry.owner === me.sub || has(me, "admin");
}

/**
 * The other gateway's node id, if this gateway has made the entry for a link. Nobody may write such an entry.
 * @param {Entry} entry
 */
export function madeFor({ owner }) {
  return owner?.startsWith(OF_PEER) ? owner.slice(OF_PEER.length) : undefined;
}
