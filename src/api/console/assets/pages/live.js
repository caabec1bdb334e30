/** Live notifications, with their labels. */

import { fill, h } from "../lib/dom.js";
import { counted, exact } from "../lib/format.js";
import { pretty } from "../lib/json.js";
import { has } from "../lib/session.js";
import { watch } from "../lib/watch.js";
import { button, form } from "../ui/actions.js";
import { askedSelectors, SELECTORS, SOURCES } from "../ui/events.js";
import { fields } from "../ui/fields.js";
import { badge, code, empty, facts, heading, marking, notice, problem } from "../ui/parts.js";

/** @import {CloudEvent, Me, Page, Visit} from "../lib/types.js" */

const MAX_KEPT = 200;
const QUALITIES = /** @type {const} */ (["precision", "accuracy", "importance", "trust"]);

/** @type {Page} */
export const live = {
  path: "live",
  title: "Live",
  group: "Inspect",
  key: "l",
  role: "subscriber",
  icon: "M3 12h4l3-7 4 14 3-7h4",
  render,
};

/** @param {Visit} visit */
async function render({ me, query, signal }) {
  const top = heading(
    "Live",
    "Watch events as they come. The watch has a queue of its own, which is deleted when you leave.",
  );
  if (!has(me, "consumer"))
    return [top, empty("Watching also needs the role consumer", "Sign in with a token that has it.")];
  const asked = await askedSelectors(query, signal);
  const selectors = fields([...SELECTORS, { ...SOURCES, wide: true }], asked, "Other fields");
  const [state, notes, feed] = [
    h("span", { class: "row", role: "status" }),
    h("div", { class: "stack" }),
    h("ol", { class: "feed", "aria-label": "Notifications" }),
  ];
  const tally = h("span", { class: "muted" });
  let watching = new AbortController();
  const stopper = button("Stop", () => stop(), { hidden: true });

  /** @param {unknown} [error] */
  function stop(error) {
    watching.abort();
    stopper.hidden = true;
    fill(state, badge("stopped"));
    fill(notes, Boolean(error) && problem(error, () => controls.requestSubmit()));
  }

  async function start() {
    const chosen = selectors.read();
    stop();
    watching = new AbortController();
    const either = AbortSignal.any([signal, watching.signal]);
    const follow = async () => {
      const { warnings, batches } = await watch(me, chosen, either);
      either.throwIfAborted();
      stopper.hidden = false;
      fill(state, badge("watching", "good"));
      fill(notes, notice("warn", "Warnings", warnings));
      fill(tally, "Nothing has come yet");
      fill(feed);
      let count = 0;
      for await (const batch of batches) {
        feed.prepend(...batch.map((notification) => item(notification, me)).reverse());
        while (feed.children.length > MAX_KEPT) feed.lastElementChild?.remove();
        count += batch.length;
        fill(tally, counted(count, "notification"), count > MAX_KEPT && `; the last ${MAX_KEPT} are shown`);
      }
    };
    follow().catch((error) => either.aborted || stop(error));
  }

  const body = h(
    "details",
    { open: Boolean(asked) },
    h("summary", {}, "Choose events (by default, all that you may see)"),
    selectors.element,
  );
  const controls = form({ body, action: "Watch", submit: start, beside: [stopper, state, tally] });
  return [top, h("div", { class: "card" }, controls), notes, feed];
}

/**
 * @param {CloudEvent} notification
 * @param {Me} me
 */
function item(notification, me) {
  const { type, source, time, eventid, classification, label, topic, subject, change, data, data_base64 } =
    notification;
  const text = data === undefined ? (data_base64 ?? "") : pretty(data);
  const summary = h(
    "summary",
    {},
    h("time", { datetime: time }, exact(new Date(time))),
    marking({ ...JSON.parse(label), classification }, me.levels),
    h("strong", {}, type === "infod.event" ? source.split("/").at(-1) : type),
    change && badge(change, "info"),
    QUALITIES.map((name) => notification[name] && badge(`${name} ${notification[name]}`)),
    h("code", {}, text.slice(0, 400).replace(/\s+/g, " ")),
  );
  const more = facts({
    Event: h("code", {}, eventid),
    Source: source,
    Topic: topic,
    Key: subject,
    Suppressed: notification.suppressed?.toString(),
    Format: notification.datacontenttype,
  });
  return h("li", {}, h("details", {}, summary, h("div", { class: "stack" }, more, code(text))));
}
