/** Consumers, with their queues: backlogs, attempts and dead letters. */

import { address } from "../lib/address.js";
import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, number, whereabouts } from "../lib/format.js";
import { has, madeFor } from "../lib/session.js";
import { button, toast } from "../ui/actions.js";
import { editEntry, entryHeading, entryList, readEntry, without, withStatedCredentials } from "../ui/entries.js";
import { badge, card, code, facts, figures, link, literal, muted, notice, prose, region, time } from "../ui/parts.js";
import { paged, table } from "../ui/table.js";

/** @import {Attempt, Consumer, DeadLetter, Me, Page, Queue, Visit} from "../lib/types.js" */

const ROWS = 10;

/** @type {Record<string, import("../ui/parts.js").Tone>} */
const TONES = { posting: "good", waiting: "warn", disabled: "bad" };

/** @type {import("../ui/entries.js").Kind<Consumer>} */
const CONSUMER = {
  noun: "consumer",
  page: "consumers",
  path: "consumers",
  role: "consumer",
  lead: "Where notifications go. Each is a queue that is posted to a webhook, written to a broker, or pulled.",
  advice: "A consumer needs only an id. Give it a URL to have its notifications posted.",
  columns: (visit) => [
    { title: "Endpoint", class: "code", cell: ({ endpoint }) => whereabouts(endpoint) },
    {
      title: "Queue",
      cell: (consumer) => (seesQueue(visit.me, consumer) ? queueSummary(consumer, visit.signal) : muted("Its owner's")),
    },
  ],
  edit: (visit, existing) =>
    editEntry(CONSUMER, visit, existing, {
      own: [
        {
          name: "endpoint.url",
          label: "Webhook URL",
          wide: true,
          placeholder: "https://…",
          hint: "Without one, you pull or stream the queue. Stored headers do not follow it to another server.",
        },
        { name: "endpoint.connection", label: "Connection", hint: "Or else, to write to a message broker." },
        { name: "endpoint.topic", label: "Topic to write to" },
        {
          name: "delivery.concurrency",
          label: "Requests at once",
          kind: "count",
          placeholder: "1",
          hint: "Up to 256. Above 1, only the notifications of one key stay in order.",
        },
        {
          name: "delivery.max_attempts",
          label: "Tries on a 500",
          kind: "count",
          hint: "After these, a notification that the endpoint always fails on becomes a dead letter.",
        },
        {
          name: "location",
          label: "Location",
          kind: "place",
          wide: true,
          placeholder: "POINT(10.7 59.9)",
          hint: 'For announcements and constraints: WKT, GeoJSON, or {"lat": 59.9, "lon": 10.7}.',
        },
        {
          name: "endpoint.handshake",
          label: "Ask the endpoint's consent first, with OPTIONS",
          kind: "check",
          wide: true,
        },
        { name: "direct", label: "Owners of sources with a route here may learn the URL", kind: "check", wide: true },
        { name: "shared", label: "Others' subscriptions may deliver here", kind: "check", wide: true },
      ],
      readOnly: ["secret"],
      finish: (values) =>
        values.endpoint?.url || values.endpoint?.connection || values.endpoint?.topic
          ? { ...values, endpoint: withStatedCredentials(values.endpoint, existing?.entry.endpoint) }
          : without(values, ["endpoint"]),
    }),
};

/** @type {Page} */
export const consumers = {
  path: "consumers",
  title: "Consumers",
  group: "Flow",
  key: "c",
  icon: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 2.5h5L16 13h5",
  render: (visit) => (visit.id ? one(visit) : entryList(CONSUMER, visit)),
};

/**
 * A link's queue is the administrators'.
 * @param {Me} me
 * @param {Consumer} consumer
 */
function seesQueue(me, consumer) {
  return madeFor(consumer) ? has(me, "admin") : consumer.owner === me.sub;
}

/**
 * @param {Consumer} consumer
 * @param {AbortSignal} signal
 */
function queueSummary({ id }, signal) {
  const element = h("span", { class: "badges" }, muted("…"));
  get(path`consumers/${id}/queue`, { signal }).then(
    (/** @type {Queue} */ { state, backlog, dead_letters }) =>
      fill(
        element,
        badge(state, TONES[state]),
        backlog > 0 && badge(`${number(backlog)} queued`, "info"),
        dead_letters > 0 && badge(counted(dead_letters, "dead letter"), "bad"),
      ),
    (error) => fill(element, h("span", { class: "muted", title: error.message }, "Not available")),
  );
  return element;
}

/** @param {Visit} visit */
async function one(visit) {
  const existing = await readEntry(CONSUMER, visit);
  const { id, owner, endpoint, delivery, location, shared, direct, constraint, secret } = existing.entry;
  const node = madeFor(existing.entry);
  const actions = [
    node && has(visit.me, "admin") && h("a", { class: "button", href: address("peers", node) }, "Its peer"),
    h("a", { class: "button", href: address("routes", "", { consumer: id }) }, "Routes"),
  ];
  const settings = facts({
    Owner: owner,
    Endpoint: endpoint && [h("code", {}, whereabouts(endpoint)), " ", direct && badge("told to publishers", "info")],
    "Access tokens from": endpoint?.oauth2 && h("code", {}, endpoint.oauth2.token_url),
    "Requests at once": endpoint && String(delivery?.concurrency ?? (endpoint.connection ? 256 : 1)),
    Queue: delivery?.queue === false && "Bypassed by the events of sources without history",
    "Tries on a 500": delivery?.max_attempts?.toString(),
    Location: literal(location),
    "Open to": shared ? "Everyone's subscriptions" : "Its owner's subscriptions",
    Constraint: constraint && code(constraint),
    "Signing secret": endpoint?.url && secret && h("details", {}, h("summary", {}, "Show"), code(secret)),
  });
  return [
    entryHeading(CONSUMER, visit, existing, { actions }),
    seesQueue(visit.me, existing.entry) ? queue(existing.entry, visit.signal) : othersQueue(existing.entry, visit),
    card("Settings", settings),
  ];
}

/**
 * Only the gateway knows whether the owner is such a partner, and it audits a refusal, so it is asked only on request.
 * @param {Consumer} consumer
 * @param {Visit} visit
 */
function othersQueue(consumer, { me, signal }) {
  const rule = `It belongs to ${consumer.owner}. An administrator sees to it only for a partner who has no token.`;
  const element = h(
    "div",
    { class: "stack" },
    card("Queue", muted(rule), has(me, "admin") && button("See to it", open)),
  );
  async function open() {
    await get(path`consumers/${consumer.id}/queue`, { signal });
    fill(element, queue(consumer, signal));
  }
  return element;
}

/**
 * @param {Consumer} consumer
 * @param {AbortSignal} signal
 */
function queue({ id, endpoint }, signal) {
  const below = (/** @type {string} */ name) => path`consumers/${id}/${name}`;
  const pages =
    (/** @type {string} */ name) => (/** @type {string | undefined} */ cursor, /** @type {AbortSignal} */ signal) =>
      get(below(name), { signal, query: { cursor, limit: ROWS } });
  const refresh = () => Promise.all([status.load(), letters.restart(), attempts?.restart()]);

  /** @param {string[]} [ids] By default all. */
  async function replay(ids) {
    const { replayed } = await post(below("replay"), { json: { ids } });
    toast(`Queued ${counted(replayed, "dead letter")} again.`);
    await refresh();
  }
  async function ping() {
    /** @type {Attempt} */
    const { delivered, error, milliseconds } = await post(below("ping"));
    toast(delivered ? `The endpoint answered in ${milliseconds} ms.` : `The ping failed: ${error}`, !delivered);
    await refresh();
  }
  const enable = () => post(below("enable")).then(refresh);

  const replayAll = button("Replay all", () => replay(), { hidden: true });
  const status = region(async (signal) => {
    /** @type {Queue} */
    const queue = await get(below("queue"), { signal });
    replayAll.hidden = queue.dead_letters === 0;
    return queueFigures(queue, enable);
  }, signal);
  const letters = paged({
    signal,
    fetch: pages("dead-letters"),
    show: (items) => deadLetters(items, replay),
    none: () => muted("None. What cannot be delivered is kept here."),
  });
  const attempts =
    endpoint &&
    paged({ signal, fetch: pages("attempts"), show: attemptTable, none: () => muted("Nothing has been posted yet.") });
  return [
    status.element,
    card("Dead letters", letters.element, replayAll, button("Refresh", refresh)),
    attempts && card("Attempts", attempts.element, button("Send a ping", ping)),
  ];
}

/**
 * @param {Queue} queue
 * @param {() => unknown} enable
 */
function queueFigures({ state, backlog, oldest, dead_letters, dropped, next_attempt, last_error }, enable) {
  const isHeld = state === "waiting" || state === "disabled";
  return [
    figures({
      State: badge(state, TONES[state]),
      Backlog: backlog,
      Oldest: oldest ? time(oldest) : muted("None"),
      "Dead letters": dead_letters,
      Dropped: dropped,
    }),
    isHeld && notice("warn", "The queue is held", [last_error ?? "The endpoint has failed."]),
    isHeld &&
      h(
        "div",
        { class: "row" },
        button("Try the endpoint now", enable),
        next_attempt && h("span", { class: "muted" }, "The next attempt is ", time(next_attempt), "."),
      ),
  ];
}

/**
 * @param {DeadLetter[]} letters
 * @param {(ids: string[]) => unknown} replay
 */
function deadLetters(letters, replay) {
  /** @param {DeadLetter} letter */
  const event = ({ subscription, eventid }) =>
    subscription
      ? h(
          "a",
          { href: address("subscriptions", subscription, { event: eventid }), title: "Explain this event" },
          eventid,
        )
      : eventid;
  return table(
    "Dead letters",
    [
      { title: "Failed", class: "tight", cell: ({ failed }) => time(failed) },
      { title: "Event", class: "code", cell: event },
      { title: "Subscription", cell: ({ subscription }) => subscription && link("subscriptions", subscription) },
      { title: "Reason", cell: ({ reason }) => prose(reason) },
      { title: "Attempts", class: "number", cell: ({ attempts }) => attempts },
      {
        title: "Action",
        class: "tight",
        cell: ({ id, replayable }) => (replayable ? button("Replay", () => replay([id])) : muted("Cannot be replayed")),
      },
    ],
    letters,
  );
}

/** @param {Attempt[]} attempts */
function attemptTable(attempts) {
  return table(
    "Attempts",
    [
      { title: "Time", class: "tight", cell: (attempt) => time(attempt.time) },
      {
        title: "Outcome",
        class: "tight",
        cell: ({ delivered, status }) =>
          badge(`${delivered ? "delivered" : "failed"} ${status ?? ""}`, delivered ? "good" : "bad"),
      },
      { title: "Answer", cell: ({ error, response }) => [error && prose(error), response && h("small", {}, response)] },
      { title: "Notifications", class: "number", cell: ({ notifications }) => notifications },
      { title: "Took", class: "number", cell: ({ milliseconds }) => `${number(milliseconds)} ms` },
    ],
    attempts,
  );
}
