/** Peers: the links to other gateways, how each stands, and what its two ends do not have alike. */

import { address } from "../lib/address.js";
import { call, get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, number } from "../lib/format.js";
import { ask, button, toast } from "../ui/actions.js";
import { claimFields, editEntry, entryHeading, entryList, readEntry, warningCount } from "../ui/entries.js";
import { control } from "../ui/fields.js";
import {
  badge,
  card,
  facts,
  figures,
  link,
  literal,
  marking,
  muted,
  notice,
  prose,
  region,
  time,
} from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @import {Difference, Gateway, Me, Page, Peer, Visit} from "../lib/types.js" */

/** @type {Record<Peer["state"], import("../ui/parts.js").Tone>} */
const TONES = { new: "info", up: "good", down: "bad" };

const DOCUMENTS = {
  knowledge: { noun: "knowledge document", page: "knowledge" },
  vocabulary: { noun: "vocabulary", page: "vocabularies" },
};

const READ_ONLY = [
  ...["state", "last_heard", "last_error", "queue", "backlog", "dead_letters", "gateways", "differences"],
  ...["events_sent", "events_received", "subscriptions_sent", "subscriptions_held", "bytes_sent"],
];

/** @type {import("../ui/entries.js").Kind<Peer>} */
const PEER = {
  noun: "peer",
  page: "peers",
  path: "admin/peers",
  role: "admin",
  isUnlabelled: true,
  lead: "Links to other gateways. Subscriptions spread over them, and the events that they want come back.",
  advice: prose(
    "A link needs a peer at both ends, each with the other's node id as its id. Add one here, with the other " +
      "gateway's URL and a token made there by `infod token --role peer --sub NODE --lifetime P365D`, where NODE is this " +
      "gateway's node id. Then do the same there.",
  ),
  columns: ({ me }) => [
    {
      title: "State",
      cell: (peer) => [state(peer), " ", warningCount(peer), peer.last_error && h("small", {}, prose(peer.last_error))],
    },
    { title: "Mode", class: "tight", cell: ({ mode }) => mode },
    { title: "Clearance", cell: (peer) => clearance(peer, me) },
    {
      title: "Queue",
      class: "number",
      cell: ({ backlog, dead_letters }) => counts({ queued: backlog, dead: dead_letters }),
    },
    {
      title: "Events",
      class: "number",
      cell: (peer) => counts({ sent: peer.events_sent, received: peer.events_received }),
    },
    {
      title: "Subscriptions",
      class: "number",
      cell: (peer) => counts({ sent: peer.subscriptions_sent, held: peer.subscriptions_held }),
    },
    { title: "Sent", class: "number", cell: ({ bytes_sent }) => bytes(bytes_sent) },
  ],
  edit: (visit, existing) =>
    editEntry(PEER, visit, existing, {
      idHint: "The other gateway's node id, which its Peers page shows.",
      own: [
        {
          name: "url",
          label: "URL",
          placeholder: "https://…",
          hint: "Its public URL. Without one, only the peer dials.",
        },
        {
          name: "token",
          label: "Token",
          kind: "password",
          // A browser must not fill in the token that its user signs in with, which would be sent to the peer.
          autocomplete: "new-password",
          hint: existing
            ? "It is never shown. Leave this empty to keep it, unless the URL names another server."
            : "Made there, with the role peer and this gateway's node id as sub.",
        },
        ...claimFields(visit.me, "With the next two, it caps what crosses, either way."),
        { name: "mode", label: "Mode", options: ["cloud", "mobile"] },
        {
          name: "lease",
          label: "Lease",
          placeholder: "P3D",
          wide: true,
          hint: "How long the peer keeps this gateway's subscriptions without hearing from it.",
        },
        { name: "entailments", label: "Send events with what they entail here", kind: "check", wide: true },
        {
          name: "advertisements",
          label: "Send a subscription only if a source beyond the link may match it",
          kind: "check",
          wide: true,
        },
        { name: "merge", label: "Merge subscriptions that differ in one class", kind: "check", wide: true },
      ],
      readOnly: READ_ONLY,
    }),
};

/** @type {Page} */
export const peers = {
  path: "peers",
  title: "Peers",
  group: "Flow",
  key: "f",
  role: "admin",
  icon: "M10 14a4 4 0 0 0 5.7 0l3.5-3.5a4 4 0 0 0-5.7-5.7l-1 1M14 10a4 4 0 0 0-5.7 0l-3.5 3.5a4 4 0 0 0 5.7 5.7l1-1",
  render: (visit) =>
    visit.id ? one(visit) : [entryList(PEER, visit, button("Refresh", visit.refresh)), thisGateway(visit.signal)],
};

/** @param {Peer} peer */
function state({ state }) {
  return badge(state, TONES[state]);
}

/**
 * @param {Peer} peer
 * @param {Me} me
 */
function clearance({ clearance }, { levels }) {
  return marking({ classification: clearance ?? levels[0] }, levels);
}

/** @param {Record<string, number>} values */
function counts(values) {
  return Object.entries(values).map(([name, value]) => h("div", {}, number(value), " ", muted(name)));
}

/** @param {AbortSignal} signal */
function thisGateway(signal) {
  const { element, load } = region(async (signal) => {
    /** @type {Gateway} */
    const { id, location } = await get("admin/node", { signal });
    return card(
      "This gateway",
      facts({ "Node id": literal(id), Location: location ? literal(location) : muted("Nowhere") }),
      button("Set the location", () => askForLocation(location, load)),
    );
  }, signal);
  return element;
}

/**
 * @param {Gateway["location"]} location
 * @param {() => unknown} refresh
 */
function askForLocation(location, refresh) {
  const place = control(
    {
      name: "location",
      label: "Location",
      kind: "place",
      placeholder: "Nowhere",
      hint: "Such as POINT(10.7 59.9). Mobile peers are told it, and hand over what they carry for this place.",
    },
    location,
  );
  ask("Where is this gateway?", {
    body: place.element,
    action: "Save",
    async submit() {
      await call("PUT", "admin/node", { json: { location: place.read() } });
      toast("Saved the location.");
      refresh();
    },
  });
}

/** @param {Visit} visit */
async function one(visit) {
  const existing = await readEntry(PEER, visit);
  const peer = existing.entry;
  const actions = [
    h("a", { class: "button", href: address("consumers", peer.queue) }, "Queue and dead letters"),
    button("Refresh", visit.refresh),
  ];
  return [
    entryHeading(PEER, visit, existing, { status: state(peer), actions }),
    peer.last_error
      ? notice("bad", "Dialling fails", [peer.last_error])
      : peer.state === "new" &&
        notice("info", "Nothing has been exchanged yet", [
          "The other gateway needs a peer with this gateway's node id, and at least one end needs a URL and a token.",
        ]),
    figures({
      Backlog: peer.backlog,
      "Dead letters": peer.dead_letters,
      "Events sent": peer.events_sent,
      "Events received": peer.events_received,
      "Subscriptions sent": peer.subscriptions_sent,
      "Subscriptions held": peer.subscriptions_held,
      "Bytes sent": bytes(peer.bytes_sent),
    }),
    card("Link", settings(peer, visit.me)),
    card("Differences", differences(peer, visit)),
  ];
}

/**
 * @param {Peer} peer
 * @param {Me} me
 */
function settings(peer, me) {
  const beyond = peer.gateways.filter((node) => node !== peer.id);
  return facts({
    Owner: peer.owner,
    URL: literal(peer.url) ?? muted("None, so only the peer dials"),
    "Last heard": peer.last_heard ? time(peer.last_heard) : muted("Never"),
    "Gateways beyond it": beyond.join(", ") || muted("None"),
    Mode: peer.mode,
    Clearance: clearance(peer, me),
    Affiliations: peer.affiliations.join(", "),
    Compartments: peer.compartments.join(", "),
    Lease: literal(peer.lease),
    Entailments: peer.entailments && "Events leave with what they entail here",
    Advertisements: peer.advertisements && "A subscription is sent only if a source beyond the link may match it",
    Merge: peer.merge && "Subscriptions that differ in one class are sent as one",
    Delivery: literal(peer.delivery),
  });
}

/**
 * @param {Peer} peer
 * @param {Visit} visit
 */
function differences(peer, { refresh }) {
  if (peer.differences.length === 0)
    return muted(
      peer.state === "new"
        ? "Knowledge and vocabularies are compared once the link is up."
        : "None in the knowledge, or in the data vocabularies that you and the link may see.",
    );

  /** @param {Difference} difference */
  async function bring({ kind, id }) {
    await post(path`admin/peers/${peer.id}/import`, { json: { [kind]: id } });
    toast(`Imported the ${DOCUMENTS[kind].noun} \`${id}\`.`);
    refresh();
  }
  /** @param {Difference} difference */
  function askToReplace(difference) {
    ask(`Replace the ${DOCUMENTS[difference.kind].noun} ${difference.id}?`, {
      body: h("p", {}, `The one at ${peer.id} takes the place of the one here. This cannot be undone.`),
      action: "Replace",
      isDestructive: true,
      submit: () => bring(difference),
    });
  }
  /** @param {Difference} difference */
  function action(difference) {
    if (difference.state === "only here") return null;
    if (!peer.url) return muted("Importing needs the peer's URL");
    return button("Import", () => (difference.state === "differs" ? askToReplace : bring)(difference));
  }
  return table(
    "Differences",
    [
      { title: "Id", cell: ({ kind, id, state }) => (state === "only there" ? id : link(DOCUMENTS[kind].page, id)) },
      { title: "Kind", cell: ({ kind }) => DOCUMENTS[kind].noun },
      { title: "State", cell: ({ state }) => badge(state, state === "differs" ? "warn" : "plain") },
      { title: "Action", class: "tight", cell: action },
    ],
    peer.differences,
  );
}
