/** Tables, and lists that come a page at a time. */

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { region } from "./parts.js";

/** @import {Child, Listed} from "../lib/types.js" */

/**
 * @template T
 * @typedef {{title: string, cell: (item: T) => Child, class?: "number" | "code" | "tight"}} Column
 */

export const PAGE_LENGTH = 50;

/**
 * @template T
 * @param {string} label
 * @param {Column<T>[]} columns
 * @param {T[]} items
 */
export function table(label, columns, items) {
  const row = (/** @type {T} */ item) =>
    h(
      "tr",
      {},
      columns.map((column) => h("td", { class: column.class }, column.cell(item))),
    );
  const titles = columns.map((column) => h("th", { scope: "col", class: column.class }, column.title));
  return h(
    "div",
    { class: "table" },
    h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, items.map(row))),
  );
}

/**
 * Holds one page at a time, however long the list is.
 * @template T
 * @param {object} list
 * @param {(cursor: string | undefined, signal: AbortSignal) => Promise<Listed<T>>} list.fetch
 * @param {(items: T[]) => Child} list.show
 * @param {() => Child} list.none What an empty list shows.
 * @param {AbortSignal} list.signal
 */
export function paged({ fetch, show, none, signal }) {
  /** @type {{cursor?: string, before: number}[]} The way to the page that is shown. */
  let trail = [{ before: 0 }];
  const { element, load } = region(async (signal) => {
    const here = trail;
    const { cursor, before } = here[here.length - 1];
    const { items, next, total } = await fetch(cursor, signal);
    if (items.length === 0 && here.length === 1 && !next) return none();
    const range = `${number(before + 1)}–${number(before + items.length)}${total ? ` of ${number(total)}` : ""}`;
    const onward = next ? [...here, { cursor: next, before: before + items.length }] : [];
    const pager = h(
      "div",
      { class: "pager" },
      h("span", { role: "status" }, items.length ? range : "Nothing on this page"),
      turner("Previous", "[", here.slice(0, -1)),
      turner("Next", "]", onward),
    );
    return [items.length > 0 && show(items), (next || here.length > 1) && pager];
  }, signal);

  /**
   * @param {string} text
   * @param {string} key
   * @param {typeof trail} to
   */
  function turner(text, key, to) {
    async function turn() {
      trail = to;
      await load();
      if (element.getBoundingClientRect().top < 0) element.scrollIntoView();
    }
    return h("button", { type: "button", disabled: to.length === 0, "aria-keyshortcuts": key, onclick: turn }, text);
  }

  function restart() {
    trail = [{ before: 0 }];
    return load();
  }
  return { element, load, restart };
}
