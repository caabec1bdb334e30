/** Subscriptions: what each asks for, what it has matched, and why. */

import { address, remember } from "../lib/address.js";
import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number, wants } from "../lib/format.js";
import { madeFor, mayChange } from "../lib/session.js";
import { button, form, toast } from "../ui/actions.js";
import { ALERT_FIELDS, alertFacts } from "../ui/alerts.js";
import { editEntry, entryHeading, entryList, readEntry, warningCount } from "../ui/entries.js";
import { eventEditor, MODE, SELECTORS, SOURCES } from "../ui/events.js";
import { explanation } from "../ui/explanation.js";
import { control } from "../ui/fields.js";
import { badge, card, code, facts, figures, link, links, literal, muted, time } from "../ui/parts.js";

/** @import {Page, Subscription, Visit} from "../lib/types.js" */

/** @type {import("../ui/entries.js").Kind<Subscription>} */
const SUBSCRIPTION = {
  noun: "subscription",
  page: "subscriptions",
  path: "subscriptions",
  role: "subscriber",
  lead: "Which events go to which consumers.",
  advice: "A subscription names a consumer, and chooses events by a filter or a query.",
  columns: () => [
    { title: "Status", class: "tight", cell: (entry) => [status(entry), " ", warningCount(entry)] },
    { title: "Wants", class: "code", cell: wants },
    { title: "Consumers", cell: (entry) => recipients(entry, 2) },
    { title: "Matches", class: "number", cell: ({ activity }) => activity && number(activity.matches) },
    { title: "Last match", class: "tight", cell: ({ activity }) => activity && lastMatch(activity) },
  ],
  edit: (visit, existing) =>
    editEntry(SUBSCRIPTION, visit, existing, {
      own: [
        {
          name: "consumers",
          label: "Consumers",
          kind: "list",
          suggest: "consumers",
          required: true,
          hint: "Ids, or * for all that are open to you.",
        },
        SOURCES,
        ...SELECTORS,
        {
          name: "join",
          label: "Join",
          kind: "object",
          wide: true,
          placeholder: '{"sp": {"source": "setpoints", "key": "zone"}}',
          hint: "Keyed sources whose current records the filter reads, here as sp.field.",
        },
        ...ALERT_FIELDS,
        { name: "expires", label: "Expires", placeholder: "Never", hint: "A time, or a duration such as P1D." },
        { name: "constraint", label: "Constraint", hint: "A filter over the other parties and the event." },
        {
          name: "qos",
          label: "Quality of service",
          kind: "object",
          placeholder: '{"rate": 2}',
          hint: "Wishes that are passed on to publishers, as JSON.",
        },
        MODE,
      ],
      readOnly: ["status", "compiled", "activity", "replaying"],
      finish: (values) => (values.consumers?.join() === "*" ? { ...values, consumers: "*" } : values),
    }),
};

/** @type {Page} */
export const subscriptions = {
  path: "subscriptions",
  title: "Subscriptions",
  group: "Flow",
  key: "s",
  icon: "M4 5h16l-6 7.5V19l-4 1.5v-8Z",
  render: (visit) => (visit.id ? one(visit) : entryList(SUBSCRIPTION, visit)),
};

/** @param {Subscription} subscription */
function status({ status }) {
  return badge(status, status === "active" ? "good" : status === "paused" ? "warn" : "plain");
}

/**
 * @param {Subscription} subscription
 * @param {number} [most]
 */
function recipients({ consumers }, most) {
  return consumers === "*" ? "All that are open to it" : links("consumers", consumers, most);
}

/** @param {NonNullable<Subscription["activity"]>} activity */
function lastMatch({ last_match }) {
  return last_match ? time(last_match.time) : muted("Never");
}

/** @param {Visit} visit */
async function one(visit) {
  const existing = await readEntry(SUBSCRIPTION, visit);
  const { entry } = existing;
  const { id, activity, compiled } = entry;
  const isMine = mayChange(visit.me, entry);
  const [change, verb, done] =
    entry.status === "paused" ? ["resume", "Resume", "Resumed"] : ["pause", "Pause", "Paused"];
  async function toggle() {
    await post(path`subscriptions/${id}/${change}`);
    toast(`${done} \`${id}\`.`);
    visit.refresh();
  }
  const actions = [
    h("a", { class: "button", href: address("routes", "", { subscription: id }) }, "Routes"),
    h("a", { class: "button", href: address("playground", "", { like: id }) }, "Try in the playground"),
    h("a", { class: "button", href: address("live", "", { like: id }) }, "Watch"),
    isMine && !madeFor(entry) && entry.status !== "expired" && button(verb, toggle),
  ];
  return [
    entryHeading(SUBSCRIPTION, visit, existing, { status: status(entry), actions }),
    activity &&
      figures({
        Matches: activity.matches,
        "Last match": lastMatch(activity),
        Queued: activity.queued,
        "Dead letters": activity.dead_letters,
      }),
    card("What it wants", [
      settings(entry),
      compiled && compiled !== entry.sparql && h("details", {}, h("summary", {}, "Compiled SPARQL"), code(compiled)),
    ]),
    isMine && card("Why, or why not?", explaining(entry, visit)),
  ];
}

/** @param {Subscription} subscription */
function settings(subscription) {
  const { owner, sources, vocabulary, topic, filter, sparql, xpath, pattern, select, constraint, up_to, expires } =
    subscription;
  return facts({
    Owner: owner,
    Sources: sources ? links("sources", sources) : "All",
    Consumers: recipients(subscription),
    Vocabulary: vocabulary && link("vocabularies", vocabulary),
    Topic: literal(topic),
    Area: literal(subscription.area),
    "Greatest age": literal(subscription.max_age),
    Filter: filter && code(filter),
    SPARQL: sparql && code(sparql),
    XPath: xpath && code(xpath),
    Pattern: pattern && code(pattern),
    Join:
      subscription.join &&
      Object.entries(subscription.join).map(([name, { source, key }]) =>
        h("div", {}, literal(name), " is the record of ", link("sources", source), " under ", literal(key)),
      ),
    Select: select && code(select.join(", ")),
    ...alertFacts(subscription),
    Constraint: constraint && code(constraint),
    "Quality of service": literal(subscription.qos),
    Mode: subscription.mode,
    "Up to": up_to,
    Expires: expires && time(expires),
  });
}

/**
 * Explains a past event, or one that is typed and not published.
 * @param {Subscription} subscription
 * @param {Visit} visit
 */
function explaining({ id, sources, activity }, { me, query, signal }) {
  const route = path`subscriptions/${id}/explain`;
  const outcome = h("div");
  const past = control(
    {
      name: "event",
      label: "A past event's id",
      required: true,
      hint: "As its publisher was told, or a notification's eventid.",
    },
    query.get("event") ?? activity?.last_match?.event,
  );
  async function explainPast() {
    fill(outcome);
    remember({ event: past.read() });
    fill(outcome, explanation(await get(route, { signal, query: { event: past.read() } }), me));
  }
  const source = control(
    { name: "source", label: "Through the source", suggest: "data-sources", required: true },
    sources?.[0],
  );
  const event = eventEditor(me);
  async function explainTyped() {
    fill(outcome);
    const options = { signal, content: event.content.read(), query: { ...event.parameters(), source: source.read() } };
    fill(outcome, explanation(await post(route, options), me));
  }
  const pastForm = form({ body: past.element, action: "Explain", submit: explainPast });
  // A form cannot be submitted before it is in the document.
  if (query.has("event")) requestAnimationFrame(() => pastForm.isConnected && pastForm.requestSubmit());
  const typedForm = form({
    body: [source.element, event.element],
    action: "Explain without publishing",
    submit: explainTyped,
  });
  return [pastForm, h("details", {}, h("summary", {}, "Or an event that you type"), typedForm), outcome];
}
