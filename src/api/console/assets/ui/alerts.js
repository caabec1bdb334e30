/** A subscription's alert and the form of its notifications: their fields in a form, and how they are shown. */

import { pretty } from "../lib/json.js";
import { code, link, literal } from "./parts.js";

/** @import {Subscription} from "../lib/types.js" */

/** @type {import("./fields.js").Field[]} */
export const ALERT_FIELDS = [
  {
    name: "for",
    label: "For",
    placeholder: "At once",
    hint: "Sends once the filter has held this long, such as PT5M.",
  },
  { name: "clear", label: "Clear", placeholder: "The filter fails", hint: "What ends that alert, such as temp < 23" },
  { name: "throttle", label: "Throttle", placeholder: "None", hint: "The first at once, then none for this long." },
  { name: "changes", label: "Changes", kind: "list", placeholder: "All", hint: "Some of added, changed and removed." },
  { name: "window", label: "Window", placeholder: "None", hint: "Sends aggregates over this long, such as PT1H." },
  { name: "every", label: "Every", placeholder: "As the last ends", hint: "How often a window starts." },
  { name: "having", label: "Having", wide: true, hint: "Which windows to send, such as AVG(temp) > 25" },
  {
    name: "by",
    label: "By",
    kind: "lines",
    rows: 1,
    hint: "One expression on each line. The settings above hold for each of their values apart.",
  },
  {
    name: "select",
    label: "Select",
    kind: "lines",
    rows: 2,
    hint: "One field on each line, or EXPRESSION AS name, in place of the whole record.",
  },
  {
    name: "body",
    label: "Body",
    kind: "json",
    wide: true,
    placeholder: `{"text": "zone || ' is at ' || temp"}`,
    hint: "The data to deliver, as JSON whose strings are expressions.",
  },
  { name: "deliver_as", label: "Deliver as", suggest: "vocabularies", placeholder: "As published" },
];

/**
 * Those of the settings that a subscription has, by their labels.
 * @param {Subscription} subscription
 */
export function alertFacts({ by, clear, throttle, window, every, having, changes, body, deliver_as, ...rest }) {
  return {
    By: by && code(by.join(", ")),
    For: literal(rest.for),
    Clear: clear && code(clear),
    Throttle: literal(throttle),
    Window: literal(window),
    Every: literal(every),
    Having: having && code(having),
    Changes: changes?.join(", "),
    Body: body !== undefined && code(pretty(body)),
    "Deliver as": deliver_as && link("vocabularies", deliver_as),
  };
}
