/** The fields that describe an event, and those that choose events. */

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { contentEditor, EVENTS } from "./content.js";
import { levelOptions } from "./entries.js";
import { fields } from "./fields.js";

/** @import {Me} from "../lib/types.js" */
/** @import {Field, Values} from "./fields.js" */

/** @type {Field[]} */
export const SELECTORS = [
  { name: "filter", label: "Filter", kind: "code", rows: 2, hint: "As SQL's WHERE, on a record's fields: speed > 80" },
  {
    name: "sparql",
    label: "SPARQL",
    kind: "code",
    rows: 4,
    hint: "ASK, SELECT or CONSTRUCT, on the event and the knowledge.",
  },
  { name: "vocabulary", label: "Vocabulary", suggest: "vocabularies", placeholder: "Any" },
  { name: "topic", label: "Topic", placeholder: "Any" },
  {
    name: "area",
    label: "Area",
    kind: "place",
    placeholder: "Anywhere",
    hint: "The event's must meet it: BOX(10 59, 11 60)",
  },
  { name: "max_age", label: "Greatest age", placeholder: "Any", hint: "When it is delivered, such as PT5M." },
];

/** @type {Field} */
export const SOURCES = { name: "sources", label: "Sources", kind: "list", suggest: "data-sources", placeholder: "All" };

/** @type {Field} */
export const MODE = {
  name: "mode",
  label: "Mode",
  options: { "": "mixed", cloud: "cloud", mobile: "mobile", local: "local" },
  hint: "The links to peers that it may cross: mixed is all, and local none.",
};

/** @type {Field[]} */
export const ANNOUNCING = [
  {
    name: "announce",
    label: "Announce to the consumers in its area, in place of subscriptions",
    kind: "check",
    wide: true,
  },
  { name: "constraint", label: "Announcement's constraint", wide: true, placeholder: "consumer.Tonnes > 20" },
];

/** All of a subscription that bears on what it matches and sends, but not on where or for how long. */
const SELECTING = [
  ...["filter", "sparql", "vocabulary", "topic", "sources", "xpath", "namespaces", "producer"],
  ...["area", "max_age", "select", "join", "pattern", "within", "up_to", "constraint"],
  ...["by", "for", "clear", "throttle", "window", "every", "having", "changes", "body", "deliver_as"],
];

/**
 * The selectors that an address asks for: those of the subscription `like`, or a `sparql` of its own.
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @returns {Promise<Values | undefined>}
 */
export async function askedSelectors(query, signal) {
  const [like, sparql] = [query.get("like"), query.get("sparql")];
  if (!like) return sparql ? { sparql } : undefined;
  const subscription = await get(path`subscriptions/${like}`, { signal });
  return Object.fromEntries(Object.entries(subscription).filter(([name]) => SELECTING.includes(name)));
}

/**
 * An event, with the parameters of publishing.
 * @param {Me} me
 * @param {{type?: string, text?: string, parameters?: Values}} [value]
 * @param {Field[]} [more] Parameters that only make sense where it is published.
 */
export function eventEditor(me, value = {}, more = []) {
  const content = contentEditor({ label: "Event", formats: EVENTS, value });
  const parameters = fields(
    [
      { name: "topic", label: "Event's topic", placeholder: "coast/wind" },
      { name: "classification", label: "Classification", options: { "": "The source's", ...levelOptions(me) } },
      { name: "releasable_to", label: "Releasable to", placeholder: "NOR,SWE" },
      { name: "compartments", label: "Compartments" },
      { name: "time", label: "Time", placeholder: "Now" },
      { name: "lifetime", label: "Lifetime", placeholder: "PT1H" },
      { name: "priority", label: "Priority", placeholder: "4" },
      { name: "area", label: "Event's area", placeholder: "POINT(10.7 59.9)" },
      { name: "precision", label: "Precision", placeholder: "A number" },
      { name: "accuracy", label: "Accuracy", placeholder: "A number" },
      { name: "importance", label: "Importance", placeholder: "A number" },
      { name: "trust", label: "Trust", placeholder: "A number" },
      ...more,
    ],
    value.parameters,
  );
  const isOpen = Object.keys(value.parameters ?? {}).length > 0;
  const element = h(
    "div",
    { class: "stack" },
    content.element,
    h("details", { open: isOpen }, h("summary", {}, "Topic, label and other parameters"), parameters.element),
  );
  return { element, content, parameters: parameters.read };
}
