/** The playground: an event, a subscription, and the proof of whether they match. Nothing is stored or delivered. */

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { form } from "../ui/actions.js";
import { askedSelectors, eventEditor, SELECTORS, SOURCES } from "../ui/events.js";
import { explanation } from "../ui/explanation.js";
import { fields } from "../ui/fields.js";
import { card, empty, heading } from "../ui/parts.js";

/** @import {Me, Page, Visit} from "../lib/types.js" */
/** @import {Values} from "../ui/fields.js" */
/** @typedef {{type: string, text: string, parameters: Values, origin: Values, subscription: Values}} Trial */

/** @type {Trial} */
const EXAMPLE = {
  type: "application/json",
  text: '{"plate": "AB123", "speed": 95}',
  parameters: {},
  origin: {},
  subscription: { filter: "speed > 80 AND plate LIKE 'AB%'" },
};

/** @type {WeakMap<Me, Trial>} The last trial, which outlives a visit to another page but not the session. */
const lastTrials = new WeakMap();

/** @type {Page} */
export const playground = {
  path: "playground",
  title: "Playground",
  group: "Inspect",
  key: "p",
  role: "subscriber",
  icon: "M9 3h6M10 3v6l-5.5 10a1.3 1.3 0 0 0 1.2 2h12.6a1.3 1.3 0 0 0 1.2-2L14 9V3M7.5 15h9",
  render,
};

/**
 * Where an event must come from for these selectors to look at it.
 * @param {Values} selectors
 * @returns {Values}
 */
function originFor({ sources, vocabulary }) {
  if (sources) return { source: sources[0] };
  return vocabulary ? { vocabulary } : {};
}

/** @param {Visit} visit */
async function render({ me, query, signal }) {
  const asked = await askedSelectors(query, signal);
  const start = { ...(lastTrials.get(me) ?? EXAMPLE), ...(asked && { subscription: asked, origin: originFor(asked) }) };
  const event = eventEditor(me, start);
  const origin = fields(
    [
      { name: "source", label: "As if through the source", suggest: "data-sources", placeholder: "None" },
      { name: "vocabulary", label: "Or as a record of", suggest: "vocabularies", placeholder: "No vocabulary" },
      { name: "event", label: "Or, in place of the text, a past event's id", wide: true },
    ],
    start.origin,
  );
  const subscription = fields([...SELECTORS, { ...SOURCES, wide: true }], start.subscription, "Other fields");
  const outcome = h(
    "div",
    { class: "outcome" },
    empty(
      "No verdict yet",
      "Explain shows each step from the event and the knowledge to a match, or where a miss stopped.",
    ),
  );

  /** The event, as `explain` takes it. */
  async function readEvent() {
    const whence = origin.read();
    if (whence.event) return { event: whence.event };
    const [{ type, text }, parameters] = [await event.content.readText(), event.parameters()];
    lastTrials.set(me, { type, text, parameters, origin: whence, subscription: subscription.read() });
    return { ...whence, payload: text, media_type: type, parameters };
  }

  async function submit() {
    fill(outcome);
    const answer = await post("explain", {
      signal,
      json: { ...(await readEvent()), subscription: subscription.read() },
    });
    fill(outcome, card("Verdict", explanation(answer, me))).scrollIntoView({ block: "nearest" });
  }

  const whence = h(
    "details",
    { open: Object.keys(start.origin).length > 0 },
    h("summary", {}, "Its source or vocabulary, or a past event"),
    origin.element,
  );
  const body = h(
    "div",
    { class: "halves even" },
    card("An event", [event.element, whence]),
    card("A subscription", subscription.element),
  );
  return [
    heading("Playground", "See whether a subscription would match an event, and why. Nothing is stored or delivered."),
    form({
      body,
      action: "Explain",
      submit,
      beside: h("span", { class: "muted" }, h("kbd", {}, "Ctrl"), h("kbd", {}, "Enter")),
    }),
    outcome,
  ];
}
