/** The keyboard. A control takes a key by naming it in `aria-keyshortcuts`. */

import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { button, dialog } from "./actions.js";
import { control } from "./fields.js";

/** @import {Page} from "../lib/types.js" */

const OFF = "infod.shortcuts-off";

const KEYS = {
  "/": "Search",
  "j k": "Next and previous row",
  "] [": "Next and previous page",
  n: "New entry",
  e: "Edit this entry",
  "Ctrl Enter": "Submit the form",
  "?": "This list",
};

/**
 * @param {Page[]} pages
 * @param {AbortSignal} signal
 */
export function listenForShortcuts(pages, signal) {
  let isGoing = false;
  /** @param {KeyboardEvent} event */
  function press(event) {
    const { key } = event;
    const isTyping = /** @type {Element} */ (event.target).closest("input, textarea, select, dialog");
    const isModified = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (isTyping || isModified || key.length > 1 || localStorage.getItem(OFF)) return;
    const page = isGoing && pages.find((page) => page.key === key);
    const taker = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
    isGoing = key === "g";
    if (page) location.hash = address(page.path);
    else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
    else if (taker instanceof HTMLInputElement) taker.focus();
    else if (taker instanceof HTMLElement) taker.click();
    else return;
    event.preventDefault();
  }
  addEventListener("keydown", press, { signal });
}

/** @param {number} by */
function step(by) {
  const rows = [...document.querySelectorAll("main tbody tr:has(a, button)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  /** @type {HTMLElement | null | undefined} */ (rows[Math.max(at + by, 0)]?.querySelector("a, button"))?.focus();
}

/** @param {Page[]} pages */
export function showShortcuts(pages) {
  const list = (/** @type {string[][]} */ entries) =>
    h(
      "dl",
      { class: "facts" },
      entries.map(([keys, what]) => [
        h(
          "dt",
          {},
          keys.split(" ").map((key) => h("kbd", {}, key)),
        ),
        h("dd", {}, what),
      ]),
    );
  // Speech input types single letters unasked, so they can be turned off.
  const off = control({ name: "off", kind: "check", label: "Turn the single keys off" }, localStorage.getItem(OFF));
  off.element.addEventListener("change", () => localStorage.setItem(OFF, off.read() ? "true" : ""));
  dialog("Keyboard shortcuts", (close) =>
    h(
      "div",
      { class: "stack" },
      h(
        "div",
        { class: "halves" },
        list(pages.map(({ key, title }) => [`g ${key}`, title])),
        list(Object.entries(KEYS)),
      ),
      off.element,
      h("footer", { class: "row" }, button("Close", close, { autofocus: true })),
    ),
  );
}
