/** Connections: the message brokers that sources read from and consumers write to. */

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, toast } from "../ui/actions.js";
import { claimFields, editEntry, entryHeading, entryList, readEntry, warningCount } from "../ui/entries.js";
import { badge, card, facts, literal, marking, muted, notice, prose } from "../ui/parts.js";

/** @import {Connection, Page, Visit} from "../lib/types.js" */

/** @type {Record<Connection["state"], import("../ui/parts.js").Tone>} */
const TONES = { connecting: "info", up: "good", down: "bad" };

/** @type {import("../ui/entries.js").Kind<Connection>} */
const CONNECTION = {
  noun: "connection",
  page: "connections",
  path: "admin/connections",
  role: "admin",
  isUnlabelled: true,
  lead: "Kafka, NATS JetStream and MQTT brokers, which sources read from and consumers write to.",
  advice: "A connection needs a broker's URL, and the names of those who may use it.",
  columns: () => [
    {
      title: "State",
      cell: (it) => [state(it), " ", warningCount(it), it.last_error && h("small", {}, prose(it.last_error))],
    },
    { title: "URL", class: "code", cell: ({ url }) => url },
    { title: "Users", cell: users },
  ],
  edit(visit, existing) {
    const hasPrefixes = existing?.entry.users.some((user) => typeof user !== "string");
    /** @type {import("../ui/fields.js").Field[]} Users with prefixes are edited as JSON. */
    const names = hasPrefixes ? [] : [{ name: "users", label: "Users", kind: "phrases", wide: true }];
    editEntry(CONNECTION, visit, existing, {
      own: [
        { name: "url", label: "URL", required: true, wide: true, placeholder: "mqtt+tls://broker.example" },
        ...names,
        { name: "credentials.username", label: "User name at the broker" },
        {
          name: "credentials.password",
          label: "Password",
          kind: "password",
          autocomplete: "new-password",
          hint: existing
            ? "Credentials are never shown. Give none to keep them, or all to replace them."
            : 'For a token or a certificate, write "credentials" under Other fields.',
        },
        ...claimFields(visit.me, "With the next two, it caps what leaves over the connection."),
      ],
      readOnly: ["state", "last_error"],
    });
  },
};

/** @type {Page} */
export const connections = {
  path: "connections",
  title: "Connections",
  group: "Flow",
  key: "b",
  role: "admin",
  icon: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  render: (visit) => (visit.id ? one(visit) : entryList(CONNECTION, visit, button("Refresh", visit.refresh))),
};

/** @param {Connection} connection */
function state({ state }) {
  return badge(state, TONES[state]);
}

/** @param {Connection} connection */
function users({ users }) {
  const names = users.map((user) => (typeof user === "string" ? user : `${user.name} (${user.topics.join(", ")})`));
  return names.join(", ") || muted("Nobody");
}

/** @param {Visit} visit */
async function one(visit) {
  const existing = await readEntry(CONNECTION, visit);
  const { id, owner, url, clearance, affiliations, compartments, last_error } = existing.entry;
  async function test() {
    /** @type {{error?: string, milliseconds: number}} */
    const { error, milliseconds } = await post(path`admin/connections/${id}/test`);
    toast(error ? `The test failed: ${error}` : `The broker answered in ${milliseconds} ms.`, Boolean(error));
    visit.refresh();
  }
  const settings = facts({
    Owner: owner,
    URL: literal(url),
    Users: users(existing.entry),
    Clearance: marking({ classification: clearance ?? visit.me.levels[0] }, visit.me.levels),
    Affiliations: affiliations.join(", "),
    Compartments: compartments.join(", "),
  });
  return [
    entryHeading(CONNECTION, visit, existing, { status: state(existing.entry), actions: button("Test", test) }),
    last_error && notice("bad", "Connecting fails", [last_error]),
    card("Settings", settings),
  ];
}
