/** The dialogs that recall events. */

import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { ask, button, toast } from "./actions.js";
import { fields, instant } from "./fields.js";

/** @import {Source} from "../lib/types.js" */
/** @import {Field} from "./fields.js" */

const CONSEQUENCES =
  "All that was made from it is recalled too, and those who have had it are told. This cannot be undone.";

/** @type {Field[]} */
const REQUEST = [
  {
    name: "reason",
    label: "Reason",
    required: true,
    wide: true,
    hint: "They are told this too, so do not repeat what you take back.",
  },
  { name: "erase", label: "Erase it from the database's files too", kind: "check", wide: true },
];

/** @param {{events: number, erased?: boolean}} outcome */
function report({ events, erased }) {
  const erasure = erased === undefined ? "" : erased ? " Erased." : " The gateway goes on with the erasure.";
  toast(`Recalled ${counted(events, "event")}.${erasure}`);
}

/**
 * @param {string} id
 * @param {() => unknown} done
 */
export function askToRecall(id, done) {
  const request = fields(REQUEST);
  ask("Recall this event?", {
    body: [h("p", {}, h("code", {}, id)), h("p", {}, CONSEQUENCES), request.element],
    action: "Recall",
    isDestructive: true,
    async submit() {
      report(await post(path`events/${id}/recall`, { json: request.read() }));
      done();
    },
  });
}

/** @param {Source} source */
export function askToRecallMany({ id, key }) {
  const request = fields([
    { name: "since", label: "Since", kind: "datetime-local" },
    { name: "until", label: "Until", kind: "datetime-local" },
    ...(key ? [{ name: "key", label: "Record's key", placeholder: "Any", wide: true }] : []),
    ...REQUEST,
  ]);
  const count = h("span", { role: "status" });
  request.element.addEventListener("input", () => fill(count));
  /** @param {boolean} isDryRun */
  function send(isDryRun) {
    const { since, until, ...rest } = request.read();
    const json = { ...rest, since: instant(since), until: instant(until), dry_run: isDryRun };
    return post(path`data-sources/${id}/recall`, { json });
  }
  const countThem = async () => fill(count, `${counted((await send(true)).events, "event")} would be recalled.`);
  ask(`Recall events of ${id}?`, {
    body: [
      h("p", {}, CONSEQUENCES),
      request.element,
      h("div", { class: "row" }, button("Count them", countThem), count),
    ],
    action: "Recall",
    isDestructive: true,
    submit: async () => report(await send(false)),
  });
}
