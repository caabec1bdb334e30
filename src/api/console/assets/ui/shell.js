/** The frame around the pages: the navigation, who is signed in, and the page that the address names. */

import { address, current } from "../lib/address.js";
import { fill, h } from "../lib/dom.js";
import { exact } from "../lib/format.js";
import * as session from "../lib/session.js";
import { button, dialog } from "./actions.js";
import { empty, facts, heading, icon, region } from "./parts.js";
import { listenForShortcuts, showShortcuts } from "./shortcuts.js";
import { switchTheme } from "./theme.js";

/** @import {Me, Page, Visit} from "../lib/types.js" */

const ICONS = {
  theme: "M20 14.5A8 8 0 0 1 9.5 4a8 8 0 1 0 10.5 10.5Z",
  keys: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  docs: "m8 8-4 4 4 4M16 8l4 4-4 4M13.5 5l-3 14",
  out: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
};

export function brand() {
  return h("span", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "infod");
}

/**
 * @param {Page[]} pages The first is the home page.
 * @param {Me} me
 * @param {AbortSignal} signal Aborted when the session ends.
 */
export function shell(pages, me, signal) {
  const main = h("main", { tabindex: -1 });
  const offered = pages.filter(({ role }) => !role || session.has(me, role));
  const tabs = new Map(
    offered.map((page) => [page, h("a", { href: address(page.path) }, icon(page.icon), page.title)]),
  );
  const groups = [...new Set(offered.map(({ group }) => group))].map((group) =>
    h(
      "div",
      { role: "group", "aria-label": group },
      h("span", { "aria-hidden": "true" }, group),
      offered.filter((page) => page.group === group).map((page) => tabs.get(page)),
    ),
  );
  let leaving = new AbortController();

  function show() {
    leaving.abort();
    leaving = new AbortController();
    const { page: path, id } = current();
    const page = path ? pages.find((page) => page.path === path) : pages[0];
    for (const [other, tab] of tabs) tab.ariaCurrent = other === page ? "page" : null;
    document.title = [id, page?.title, "infod"].filter(Boolean).join(" · ");
    /** @type {() => Promise<void>} */
    const refresh = () => view.load();
    const view = region(
      async (signal) => render(page, { me, id, query: current().query, signal, refresh }),
      leaving.signal,
    );
    fill(main, view.element).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  function navigate() {
    for (const open of document.querySelectorAll("dialog")) open.remove();
    show();
  }
  addEventListener("hashchange", navigate, { signal });
  addEventListener("pagehide", () => leaving.abort(), { signal });
  addEventListener("pageshow", (event) => event.persisted && show(), { signal });
  signal.addEventListener("abort", () => leaving.abort());
  listenForShortcuts(offered, signal);
  queueMicrotask(show);

  return h(
    "div",
    { class: "shell" },
    button("Skip to the content", () => main.focus(), { class: "skip" }),
    h("aside", {}, brand(), h("nav", { "aria-label": "Pages" }, groups), account(me, offered)),
    main,
  );
}

/**
 * @param {Page | undefined} page
 * @param {Visit} visit
 */
function render(page, visit) {
  const home = h("a", { class: "button", href: "#/" }, "Go to the start");
  if (!page) return [heading("Not found", null), empty("The console has no such page", "Check the address.", home)];
  if (page.role && !session.has(visit.me, page.role)) {
    const advice = `Your token has ${visit.me.roles.join(", ") || "no role"}. Sign in with another, or ask an administrator.`;
    return [heading(page.title, null), empty(`This page needs the role ${page.role}`, advice, home)];
  }
  return page.render(visit);
}

/**
 * @param {Me} me
 * @param {Page[]} pages
 */
function account(me, pages) {
  const tool = (/** @type {string} */ name) => ({ class: "tool", title: name, "aria-label": name });
  return h(
    "div",
    { class: "account" },
    button([h("strong", {}, me.sub), h("small", {}, me.clearance)], () => showClaims(me), {
      class: "who",
      title: "Your claims",
    }),
    h(
      "div",
      { class: "row" },
      button(icon(ICONS.theme), switchTheme, tool("Switch between light and dark")),
      button(icon(ICONS.keys), () => showShortcuts(pages), { ...tool("Keyboard shortcuts"), "aria-keyshortcuts": "?" }),
      h("a", { ...tool("API reference"), class: "button tool", href: "docs/", target: "_blank" }, icon(ICONS.docs)),
      button(icon(ICONS.out), () => session.end(), tool("Sign out")),
    ),
  );
}

/** @param {Me} me */
function showClaims({ sub, roles, clearance, affiliations, compartments }) {
  const expiry = session.expiry();
  const claims = facts({
    Name: sub,
    Roles: roles.join(", ") || "None",
    Clearance: clearance,
    Affiliations: affiliations.join(", ") || "None",
    Compartments: compartments.join(", ") || "None",
    "Token expires": expiry && exact(expiry),
  });
  dialog("Who you are", (close) =>
    h("div", { class: "stack" }, claims, h("footer", { class: "row" }, button("Close", close))),
  );
}
