/** Data sources, and publishing through one. */

import { address } from "../lib/address.js";
import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { form } from "../ui/actions.js";
import { editEntry, entryHeading, entryList, readEntry } from "../ui/entries.js";
import { eventEditor } from "../ui/events.js";
import { card, code, facts, link, muted } from "../ui/parts.js";

/** @import {Me, Page, Source, Visit} from "../lib/types.js" */

/** @type {import("../ui/entries.js").Kind<Source>} */
const SOURCE = {
  noun: "source",
  page: "sources",
  path: "data-sources",
  role: "publisher",
  lead: "Where events come in.",
  advice: "A source needs only an id. Give it a vocabulary to have its records checked.",
  columns: () => [
    { title: "Vocabulary", cell: vocabulary },
    { title: "Key", class: "code", cell: ({ key }) => key },
  ],
  edit: (visit, existing) =>
    editEntry(SOURCE, visit, existing, {
      own: [
        { name: "vocabulary", label: "Vocabulary", suggest: "vocabularies", hint: "Its records must fit this." },
        { name: "key", label: "Key", hint: "A field that identifies a record, to keep current state." },
      ],
    }),
};

/** @type {Page} */
export const sources = {
  path: "sources",
  title: "Sources",
  group: "Flow",
  key: "d",
  icon: "M12 11.5v1M8 8a5.7 5.7 0 0 0 0 8M16 8a5.7 5.7 0 0 1 0 8M5 5a10 10 0 0 0 0 14M19 5a10 10 0 0 1 0 14",
  render: (visit) => (visit.id ? one(visit) : entryList(SOURCE, visit)),
};

/** @param {Source} source */
function vocabulary(source) {
  return source.vocabulary ? link("vocabularies", source.vocabulary) : muted("Any event");
}

/** @param {Visit} visit */
async function one(visit) {
  const existing = await readEntry(SOURCE, visit);
  const { id, owner, publisher, key, constraint } = existing.entry;
  const actions = h("a", { class: "button", href: address("routes", "", { source: id }) }, "Routes");
  const settings = facts({
    Owner: owner,
    Publisher: publisher,
    Vocabulary: vocabulary(existing.entry),
    Key: key && h("code", {}, key),
    Constraint: constraint && code(constraint),
    Address: h("code", {}, `POST ${new URL(path`v1/data-sources/${id}/events`, document.baseURI)}`),
  });
  return [
    entryHeading(SOURCE, visit, existing, { actions }),
    card("Settings", settings),
    card(
      "Publish an event",
      owner === visit.me.sub ? publishing(id, visit.me) : muted(`Only its owner, ${owner}, publishes through it.`),
    ),
  ];
}

/**
 * @param {string} id
 * @param {Me} me
 */
function publishing(id, me) {
  const [event, outcome] = [eventEditor(me), h("div", { role: "status" })];
  async function submit() {
    fill(outcome);
    /** @type {{ids: string[], unchanged?: number}} */
    const { ids, unchanged } = await post(path`data-sources/${id}/events`, {
      content: event.content.read(),
      query: event.parameters(),
    });
    fill(
      outcome,
      h(
        "div",
        { class: "notice good" },
        h("strong", {}, `Published ${counted(ids.length, "event")}`),
        Boolean(unchanged) && h("p", {}, `${counted(unchanged ?? 0, "record")} changed nothing.`),
        ids.slice(0, 5).map((event) => h("p", {}, h("code", {}, event))),
      ),
    );
  }
  return form({ body: [event.element, outcome], action: "Publish", submit });
}
