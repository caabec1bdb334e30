/** A tree that is worked as WAI-ARIA's tree view: one stop for Tab, and the arrow keys inside. */

import { h, uniqueId } from "../lib/dom.js";
import { toast } from "./actions.js";
import { icon } from "./parts.js";

/** @import {Child} from "../lib/types.js" */

/**
 * @typedef {object} Branch
 * @property {Child} content
 * @property {() => Branch[] | Promise<Branch[]>} [children] Is asked when the branch is first opened.
 * @property {boolean} [open]
 * @property {() => void} [select]
 * @property {() => Promise<Branch[]>} [more] Makes it a stand-in for further siblings, which take its place.
 */

const ITEM = '[role="treeitem"]';

/**
 * @param {string} label
 * @param {Branch[]} branches
 */
export function tree(label, branches) {
  /** @type {WeakMap<Element, {toggle: () => unknown, activate: () => unknown}>} */
  const behaviours = new WeakMap();
  const root = h(
    "ul",
    { class: "tree", role: "tree", "aria-label": label, onkeydown: press, onfocusin: rove },
    branches.map(item),
  );
  root.querySelector(ITEM)?.setAttribute("tabindex", "0");
  return root;

  /** @param {Branch} branch */
  function item(branch) {
    const id = uniqueId();
    const twisty = h("span", { class: "twisty" }, branch.children && icon("m9 6 6 6-6 6"));
    const line = h("div", { class: "line", id }, twisty, branch.content);
    const element = h(
      "li",
      { role: "treeitem", tabindex: -1, "aria-labelledby": id, "aria-expanded": branch.children && "false" },
      line,
    );

    /** @param {() => Promise<void>} work */
    async function fetching(work) {
      if (element.ariaBusy) return;
      element.ariaBusy = "true";
      await work().catch((error) => error.name !== "AbortError" && toast(error.message, true));
      element.ariaBusy = null;
    }
    const toggle = () =>
      fetching(async () => {
        if (!branch.children) return;
        if (!line.nextSibling) element.append(h("ul", { role: "group" }, (await branch.children()).map(item)));
        element.ariaExpanded = String(element.ariaExpanded === "false");
      });
    function activate() {
      const { more, select } = branch;
      if (more) {
        return fetching(async () => {
          const siblings = (await more()).map(item);
          element.replaceWith(...siblings);
          siblings[0]?.focus();
        });
      }
      if (!select) return toggle();
      root.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
      element.ariaSelected = "true";
      return select();
    }
    line.addEventListener("click", ({ target }) => {
      const clicked = /** @type {Element} */ (target);
      if (twisty.contains(clicked)) toggle();
      else if (!clicked.closest("a") && getSelection()?.isCollapsed) activate();
    });
    behaviours.set(element, { toggle, activate });
    if (branch.open) toggle();
    return element;
  }

  /** @param {FocusEvent} event */
  function rove({ target }) {
    root.querySelector(`${ITEM}[tabindex="0"]`)?.setAttribute("tabindex", "-1");
    /** @type {Element} */ (target).closest(ITEM)?.setAttribute("tabindex", "0");
  }

  /** @param {KeyboardEvent} event */
  function press(event) {
    const at = /** @type {HTMLElement} */ (event.target);
    const behaviour = behaviours.get(at);
    if (!behaviour || event.altKey || event.ctrlKey || event.metaKey) return;
    const all = /** @type {HTMLElement[]} */ ([...root.querySelectorAll(ITEM)]);
    const visible = all.filter((element) => !element.parentElement?.closest('[aria-expanded="false"]'));
    const index = visible.indexOf(at);
    const parent = /** @type {HTMLElement | null | undefined} */ (at.parentElement?.closest(ITEM));
    /** @type {Record<string, () => unknown>} */
    const moves = {
      ArrowDown: () => visible[index + 1]?.focus(),
      ArrowUp: () => visible[index - 1]?.focus(),
      ArrowRight: () => (at.ariaExpanded === "true" ? visible[index + 1]?.focus() : behaviour.toggle()),
      ArrowLeft: () => (at.ariaExpanded === "true" ? behaviour.toggle() : parent?.focus()),
      Home: () => visible[0].focus(),
      End: () => visible.at(-1)?.focus(),
      Enter: behaviour.activate,
      " ": behaviour.activate,
    };
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    moves[event.key]();
  }
}
