/** Listing, showing, writing and deleting, for any kind of entry. */

import { address, remember } from "../lib/address.js";
import { call, get, Problem, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, plural } from "../lib/format.js";
import { parse } from "../lib/json.js";
import { has, madeFor, mayChange } from "../lib/session.js";
import { ask, button, toast } from "./actions.js";
import { afterTyping, control, fields } from "./fields.js";
import { badge, empty, heading, link, marking, notice } from "./parts.js";
import { PAGE_LENGTH, paged, table } from "./table.js";

/** @import {Child, Entry, Me, Visit} from "../lib/types.js" */
/** @import {Field, Values} from "./fields.js" */

/**
 * @template {Entry} T
 * @typedef {object} Kind
 * @property {string} noun
 * @property {string} page The path of its page.
 * @property {string} path Its path in the API.
 * @property {string} [openPath] Where any token reads it, if not there.
 * @property {string} role Who may create one.
 * @property {string} lead What it is, in a sentence.
 * @property {Child} advice What an empty list says.
 * @property {boolean} [isUnlabelled] Whether it has no security label.
 * @property {boolean} [outlivesLinks] Whether one that was made for a link is left for an administrator to delete.
 * @property {string} [creation] The verb of the button that creates one.
 * @property {(visit: Visit) => import("./table.js").Column<T>[]} columns
 * @property {(visit: Visit, existing?: Existing<T>) => unknown} edit Opens the dialog that creates or replaces one.
 */

/**
 * @template T
 * @typedef {{entry: T, tag: string}} Existing
 */

/** @type {Field} */
export const ID = { name: "id", label: "Id", required: true, hint: "Letters, digits, dots, dashes and underscores." };

/**
 * The classifications, as a field's options.
 * @param {Me} me
 */
export function levelOptions(me) {
  return Object.fromEntries(me.levels.map((level) => [level, level]));
}

/**
 * The claims that an administrator gives a peer or a connection.
 * @param {Me} me
 * @param {string} hint What they do.
 * @returns {Field[]}
 */
export function claimFields(me, hint) {
  return [
    { name: "clearance", label: "Clearance", options: { "": "The lowest", ...levelOptions(me) }, hint },
    { name: "affiliations", label: "Affiliations", kind: "list", placeholder: "None" },
    { name: "compartments", label: "Compartments", kind: "list", placeholder: "None" },
  ];
}

/**
 * The fields that all entries have.
 * @param {Me} me
 * @returns {Field[]}
 */
export function profileFields(me) {
  return [
    { name: "name", label: "Name" },
    { name: "description", label: "Description" },
    { name: "label.classification", label: "Classification", options: { "": "None", ...levelOptions(me) } },
  ];
}

/**
 * A page that lists a kind.
 * @template {Entry} T
 * @param {Kind<T>} kind
 * @param {Visit} visit
 * @param {...Child} actions
 */
export function entryList(kind, visit, ...actions) {
  const { me, query, signal } = visit;
  const nouns = plural(kind.noun);
  const mayCreate = has(me, kind.role);
  const create = () => kind.edit(visit);
  const verb = kind.creation ?? "New";
  const search = searchBox(`Search ${nouns} by id or name`, query.get("search"));
  const mine = control({ name: "mine", label: "Only mine", kind: "check" }, query.has("mine"));
  /** @type {import("./table.js").Column<T>[]} */
  const columns = [
    {
      title: "Id",
      cell: ({ id, name, label }) => [
        link(kind.page, id),
        " ",
        marking(label, me.levels),
        name && h("small", {}, name),
      ],
    },
    ...kind.columns(visit),
    { title: "Owner", cell: ({ owner }) => owner },
  ];
  const list = paged({
    signal,
    fetch(cursor, signal) {
      const narrowing = { search: search.value.trim(), owner: mine.read() && me.sub };
      return get(kind.openPath ?? kind.path, {
        signal,
        query: { ...narrowing, cursor, limit: PAGE_LENGTH, count: true },
      });
    },
    show: (/** @type {T[]} */ items) => table(nouns, columns, items),
    none() {
      if (search.value.trim() || mine.read()) return empty(`No ${nouns} fit`, "Try a shorter search, or everyone's.");
      if (!mayCreate) return empty(`No ${nouns} that you may see`, `Adding one needs the role ${kind.role}.`);
      return empty(`No ${nouns} yet`, kind.advice, button(`Add the first ${kind.noun}`, create));
    },
  });
  const narrow = afterTyping(() => {
    if (signal.aborted) return;
    remember({ search: search.value.trim(), mine: mine.read() && "true" });
    list.restart();
  });
  return [
    heading(
      nouns[0].toUpperCase() + nouns.slice(1),
      kind.lead,
      actions,
      mayCreate && button(`${verb} ${kind.noun}`, create, { class: "primary", "aria-keyshortcuts": "n" }),
    ),
    h("div", { class: "row toolbar", role: "search", oninput: narrow }, search, mine.element),
    list.element,
  ];
}

/** @param {Entry} entry */
export function warningCount({ warnings = [] }) {
  return (
    warnings.length > 0 && h("span", { title: warnings.join("\n") }, badge(counted(warnings.length, "warning"), "warn"))
  );
}

/**
 * The box that `/` goes to.
 * @param {string} label
 * @param {string | null} [value]
 */
export function searchBox(label, value) {
  return h("input", {
    type: "search",
    value,
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    spellcheck: "false",
  });
}

/**
 * The entry that a visit is about, with its version.
 * @template {Entry} T
 * @param {Kind<T>} kind
 * @param {Visit} visit
 * @returns {Promise<Existing<T>>}
 */
export async function readEntry(kind, { id = "", signal }) {
  const response = await send("GET", `${kind.openPath ?? kind.path}/${encodeURIComponent(id)}`, { signal });
  return { entry: parse(await response.text()), tag: response.headers.get("ETag") ?? "" };
}

/**
 * The top of an entry's page, with its warnings.
 * @template {Entry} T
 * @param {Kind<T>} kind
 * @param {Visit} visit
 * @param {Existing<T>} existing
 * @param {{status?: Child, actions?: Child}} [extras]
 */
export function entryHeading(kind, visit, existing, { status, actions } = {}) {
  const { id, name, description, label, warnings } = existing.entry;
  const isMine = has(visit.me, kind.role) && mayChange(visit.me, existing.entry);
  const node = madeFor(existing.entry);
  return h(
    "div",
    { class: "stack" },
    h("a", { class: "back", href: address(kind.page) }, `All ${plural(kind.noun)}`),
    heading(
      [id, " ", status, " ", marking(label, visit.me.levels)],
      [name, description].filter(Boolean).join(" — "),
      actions,
      isMine && !node && button("Edit", () => kind.edit(visit, existing), { "aria-keyshortcuts": "e" }),
      isMine &&
        (!node || kind.outlivesLinks) &&
        button("Delete", () => askToDelete(kind, existing), { class: "risky" }),
    ),
    node &&
      notice("info", "Made for a link", [`This gateway keeps it for the gateway \`${node}\`, so it cannot be edited.`]),
    notice("warn", "Warnings", warnings),
  );
}

/**
 * A box to tick for `?cascade=true`. It appears only once the gateway has named what the change would break.
 * @param {string} label
 */
export function cascadeOffer(label) {
  const box = control({ name: "cascade", kind: "check", label });
  const element = h("div");
  return {
    element,
    read: () => box.read() || undefined,
    /** @param {unknown} error */
    showAfter(error) {
      const isOffered = error instanceof Problem && error.status === 409 && error.message.includes("cascade=true");
      if (isOffered) fill(element, box.element);
    },
  };
}

/**
 * Creates an entry, but never in place of another; or replaces one, unless someone has changed it since it was read.
 * @template {Entry} T
 * @param {Kind<T>} kind
 * @param {Visit} visit
 * @param {string} id
 * @param {Existing<T> | undefined} existing
 * @param {import("../lib/api.js").Options} body
 * @param {ReturnType<typeof cascadeOffer>} [cascade]
 */
export async function saveEntry(kind, visit, id, existing, body, cascade) {
  /** @type {Record<string, string>} */
  const headers = existing ? { "If-Match": existing.tag } : { "If-None-Match": "*" };
  const options = { ...body, headers, query: { ...body.query, cascade: cascade?.read() } };
  await call("PUT", `${kind.path}/${encodeURIComponent(id)}`, options).catch((error) => {
    cascade?.showAfter(error);
    throw error;
  });
  toast(`Saved the ${kind.noun} \`${id}\`.`);
  if (existing) visit.refresh();
  else location.hash = address(kind.page, id);
}

/**
 * The dialog of an entry that is written as JSON.
 * @template {Entry} T
 * @param {Kind<T>} kind
 * @param {Visit} visit
 * @param {Existing<T> | undefined} existing
 * @param {object} options
 * @param {Field[]} options.own The fields of this kind.
 * @param {string} [options.idHint] What the id must be, if it cannot be chosen freely.
 * @param {string[]} [options.readOnly] What the gateway adds, and is not sent back.
 * @param {(values: Values) => Values} [options.finish] Turns what was typed into the entry.
 */
export function editEntry(
  kind,
  visit,
  existing,
  { own, idHint = ID.hint, readOnly = [], finish = (values) => values },
) {
  const [name, description, label] = profileFields(visit.me);
  const profile = kind.isUnlabelled ? [{ ...description, wide: true }] : [description, label];
  const values = without(existing?.entry ?? {}, ["id", "owner", "warnings", ...readOnly]);
  const list = existing
    ? [...own, { ...name, wide: true }, ...profile]
    : [{ ...ID, hint: idHint }, name, ...own, ...profile];
  const { element, read } = fields(list, values, "Other fields");
  const cascade = cascadeOffer("Save it all the same, and pause the subscriptions that it breaks");
  ask(existing ? `Edit ${existing.entry.id}` : `New ${kind.noun}`, {
    body: [element, cascade.element],
    action: existing ? "Save" : "Create",
    async submit() {
      const json = finish(read());
      await saveEntry(kind, visit, existing?.entry.id ?? json.id, existing, { json }, cascade);
    },
  });
}

/**
 * What to send of a credential that a dialog was filled with. One that was not changed is left out, so that the gateway
 * keeps it for the same server and sends it to no other. One that was deleted is stated as `empty`.
 * @param {unknown} typed
 * @param {unknown} stored
 * @param {object} [empty]
 */
function statedCredential(typed, stored, empty) {
  return JSON.stringify(typed) === JSON.stringify(stored) ? undefined : (typed ?? empty);
}

/**
 * An endpoint or an input without the credentials that are unchanged, so that they do not follow it to another server.
 * @param {Record<string, any>} typed
 * @param {Record<string, any>} [stored]
 */
export function withStatedCredentials(typed, stored) {
  const { headers, oauth2, soap } = typed;
  return {
    ...typed,
    headers: statedCredential(headers, stored?.headers, {}),
    oauth2: oauth2 && {
      ...oauth2,
      client_secret: statedCredential(oauth2.client_secret, stored?.oauth2?.client_secret),
    },
    soap: soap && {
      ...soap,
      reference_parameters: statedCredential(soap.reference_parameters, stored?.soap?.reference_parameters, []),
    },
  };
}

/**
 * @param {object} values
 * @param {string[]} names
 * @returns {Values}
 */
export function without(values, names) {
  return Object.fromEntries(Object.entries(values).filter(([name]) => !names.includes(name)));
}

/**
 * @template {Entry} T
 * @param {Kind<T>} kind
 * @param {Existing<T>} existing
 */
function askToDelete(kind, { entry: { id }, tag }) {
  const cascade = cascadeOffer("Take it out of what names it, and delete what cannot do without it");
  ask(`Delete the ${kind.noun} ${id}?`, {
    body: [h("p", {}, "This cannot be undone."), cascade.element],
    action: "Delete",
    isDestructive: true,
    async submit() {
      const options = { query: { cascade: cascade.read() }, headers: { "If-Match": tag } };
      await send("DELETE", `${kind.path}/${encodeURIComponent(id)}`, options).catch((error) => {
        cascade.showAfter(error);
        throw error;
      });
      toast(`Deleted the ${kind.noun} \`${id}\`.`);
      location.hash = address(kind.page);
    },
  });
}
