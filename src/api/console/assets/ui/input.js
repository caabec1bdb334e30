/** What a source reads by itself: the state of its input, and the messages that could not be read. */

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, counted } from "../lib/format.js";
import { ask, button, toast } from "./actions.js";
import { badge, card, code, figures, literal, marking, muted, notice, prose, region, time } from "./parts.js";
import { paged, table } from "./table.js";

/** @import {InputStatus, Me, Rejection, Source, Visit} from "../lib/types.js" */

const ROWS = 10;
const MAX_SHOWN_CHARACTERS = 2000;

/** @type {Record<InputStatus["state"], import("./parts.js").Tone>} */
const TONES = { starting: "info", up: "good", partial: "warn", down: "bad" };

/**
 * @param {Source} source
 * @param {Visit} visit
 */
export function inputCards({ id, owner, input }, { me, signal }) {
  const status = region(async (signal) => inputFigures(await get(path`data-sources/${id}/input`, { signal })), signal);
  if (!input?.connection || owner !== me.sub) return card("Input", status.element, button("Refresh", status.load));

  const list = paged({
    signal,
    fetch: (cursor, signal) => get(path`data-sources/${id}/rejected`, { signal, query: { cursor, limit: ROWS } }),
    show: (items) => rejections(items, me, replay),
    none: () => muted("None. A message that cannot be read is kept here."),
  });
  const refresh = () => Promise.all([status.load(), list.restart()]);

  /** @param {number[]} [ids] By default all. */
  async function replay(ids) {
    const { replayed, rejected } = await post(path`data-sources/${id}/rejected/replay`, { json: { ids } });
    toast(`Published ${counted(replayed, "message")}${rejected ? `; ${rejected} still cannot be read` : ""}.`);
    await refresh();
  }
  const askToDiscard = () =>
    ask("Discard all rejected messages?", {
      body: h("p", {}, "This cannot be undone."),
      action: "Discard",
      isDestructive: true,
      async submit() {
        await post(path`data-sources/${id}/rejected/discard`, { json: {} });
        await refresh();
      },
    });
  const actions = [button("Replay all", () => replay()), button("Discard all", askToDiscard, { class: "risky" })];
  return [card("Input", status.element, button("Refresh", refresh)), card("Rejected messages", list.element, actions)];
}

/** @param {InputStatus} status */
function inputFigures({ state, lag, gateways, rejected, rejected_dropped, last_error }) {
  return [
    figures({
      State: badge(state, TONES[state]),
      Lag: lag ?? muted("Not known"),
      Gateways: gateways,
      Rejected: rejected,
      "Dropped from that list": rejected_dropped,
    }),
    last_error && notice("bad", "Reading fails", [last_error]),
  ];
}

/**
 * @param {Rejection[]} items
 * @param {Me} me
 * @param {(ids: number[]) => unknown} replay
 */
function rejections(items, me, replay) {
  /** @param {Rejection} rejection */
  const payload = ({ size, data, data_base64 = "" }) =>
    h("details", {}, h("summary", {}, bytes(size)), code((data ?? data_base64).slice(0, MAX_SHOWN_CHARACTERS)));
  return table(
    "Rejected messages",
    [
      { title: "Time", class: "tight", cell: (rejection) => time(rejection.time) },
      { title: "Topic", cell: ({ topic, label }) => [literal(topic), " ", marking(label, me.levels)] },
      { title: "Reason", cell: ({ reason }) => prose(reason) },
      { title: "Message", cell: payload },
      {
        title: "Action",
        class: "tight",
        cell: ({ id, replayable }) => (replayable ? button("Replay", () => replay([id])) : muted("Too long to keep")),
      },
    ],
    items,
  );
}
