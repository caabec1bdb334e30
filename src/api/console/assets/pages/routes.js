/** Who gets what: the routes, whole or through one entry. */

import { address } from "../lib/address.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { searchBox } from "../ui/entries.js";
import { afterTyping } from "../ui/fields.js";
import { fitting, flow, PARTS } from "../ui/flow.js";
import { empty, figures, heading, link, muted, region } from "../ui/parts.js";
import { paged } from "../ui/table.js";

/** @import {Entry, Listed, Page, Route, Visit} from "../lib/types.js" */

const LISTS = { source: "data-sources", subscription: "subscriptions", consumer: "consumers" };
const ROUTES_AT_ONCE = 300;
const MAX_FOUND = 6;

/** @type {Page} */
export const routes = {
  path: "routes",
  title: "Who gets what",
  group: "Flow",
  key: "r",
  icon: "M3 12h4c5 0 4-6 9-6h5M7 12c5 0 4 6 9 6h5M18 3l3 3-3 3M18 15l3 3-3 3",
  render,
};

/** @param {Visit} visit */
async function render({ query, signal }) {
  const focus = PARTS.find((part) => query.get(part));
  const narrowing = focus ? { [focus]: query.get(focus) ?? "" } : {};
  const totals = (await searchAll("", 1, signal)).map(({ total = 0 }) => total);
  const search = searchBox("Find an entry to focus on");
  const found = region(async (signal) => findings(search.value.trim(), signal), signal);
  search.addEventListener("input", afterTyping(found.load));
  const picture = paged({
    signal,
    fetch: (cursor, signal) => onePicture(narrowing, cursor, signal),
    show: flow,
    none: () => (totals.includes(0) ? firstSteps(totals) : noRoutes()),
  });
  const [sources, subscriptions, consumers] = PARTS.map((part, at) =>
    h("a", { href: address(`${part}s`) }, number(totals[at])),
  );
  return [
    heading(
      "Who gets what",
      "Each way that an event can take, as far as vocabularies, labels and constraints tell in advance.",
    ),
    figures({ Sources: sources, Subscriptions: subscriptions, Consumers: consumers }),
    h(
      "div",
      { class: "stack" },
      h(
        "div",
        { class: "row toolbar", role: "search" },
        search,
        focus && h("span", {}, `Through the ${focus} `, link(`${focus}s`, narrowing[focus])),
        focus && h("a", { class: "button", href: address("routes") }, "Show all"),
      ),
      found.element,
    ),
    picture.element,
  ];
}

/**
 * A picture may end inside a page of the API, so its cursor also says how many of that page's routes are behind.
 * @param {Record<string, string | undefined>} narrowing
 * @param {string | undefined} position
 * @param {AbortSignal} signal
 * @returns {Promise<Listed<Route>>}
 */
async function onePicture(narrowing, position, signal) {
  const [cursor, behind] = position ? JSON.parse(position) : [null, 0];
  /** @type {Listed<Route>} */
  const page = await get("routes", { signal, query: { ...narrowing, cursor, limit: ROUTES_AT_ONCE } });
  const items = fitting(page.items.slice(behind));
  const end = behind + items.length;
  const next = end < page.items.length ? [cursor, end] : page.next && [page.next, 0];
  return { items, next: next && JSON.stringify(next) };
}

/**
 * @param {string} search
 * @param {number} limit
 * @param {AbortSignal} signal
 * @returns {Promise<Listed<Entry>[]>}
 */
function searchAll(search, limit, signal) {
  return Promise.all(PARTS.map((part) => get(LISTS[part], { signal, query: { search, limit, count: true } })));
}

/**
 * @param {string} search
 * @param {AbortSignal} signal
 */
async function findings(search, signal) {
  if (!search) return null;
  const lists = await searchAll(search, MAX_FOUND, signal);
  const columns = PARTS.map((part, at) => {
    const { items, total = 0 } = lists[at];
    return h(
      "div",
      {},
      h("strong", {}, `${part}s`),
      items.map(({ id }) => h("a", { href: address("routes", "", { [part]: id }) }, id)),
      total === 0 && muted("None"),
      total > items.length &&
        h(
          "a",
          { class: "muted", href: address(`${part}s`, "", { search }) },
          `and ${number(total - items.length)} more`,
        ),
    );
  });
  return h("div", { class: "card findings" }, columns);
}

/** @param {number[]} totals */
function firstSteps([sources, subscriptions, consumers]) {
  const step = (
    /** @type {number} */ count,
    /** @type {string} */ page,
    /** @type {string} */ text,
    /** @type {string} */ why,
  ) =>
    h(
      "li",
      { class: count > 0 ? "done" : "" },
      h("a", { href: address(page) }, text),
      h("small", {}, count > 0 ? "Done" : why),
    );
  return empty(
    "Nothing flows yet",
    "A route needs three things.",
    h(
      "ol",
      { class: "steps" },
      step(sources, "sources", "Open a source", "Where events come in"),
      step(consumers, "consumers", "Add a consumer", "A queue, or a webhook"),
      step(subscriptions, "subscriptions", "Subscribe", "Which events go there"),
    ),
  );
}

function noRoutes() {
  return empty(
    "No routes that you have a part in",
    "A route needs an active subscription that listens to the source, with vocabularies, labels and constraints that allow it.",
    h("a", { class: "button", href: address("subscriptions") }, "See the subscriptions' warnings"),
  );
}
