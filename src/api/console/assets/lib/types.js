/** The API's objects, as far as the console reads them. `/docs` has all their fields. */

/**
 * @template T
 * @typedef {{items: T[], next: string | null, total?: number}} Listed
 */

/** @typedef {number | {rawJSON: string}} Exact A number as `parse` gives it. */
/** @typedef {string | object} Place */

/**
 * @typedef {object} Me
 * @property {string} sub
 * @property {string[]} roles
 * @property {string} clearance
 * @property {string[]} affiliations
 * @property {string[]} compartments
 * @property {string[]} levels The classifications, from the lowest up.
 */

/**
 * @typedef {object} Label
 * @property {string} [classification]
 * @property {string[] | string[][]} [releasable_to]
 * @property {string[]} [compartments]
 * @property {string[] | string[][]} [roles]
 */

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} owner
 * @property {string} [name]
 * @property {string} [description]
 * @property {Label} [label]
 * @property {Place} [location]
 * @property {string} [constraint]
 * @property {string[]} [warnings]
 */

/**
 * @typedef {object} Selectors
 * @property {string} [filter]
 * @property {string} [sparql]
 * @property {string} [topic]
 * @property {string} [xpath]
 * @property {string} [pattern]
 * @property {string} [vocabulary]
 * @property {string[]} [sources]
 * @property {string[]} [select]
 * @property {Record<string, {source: string, key: string}>} [join]
 * @property {Place} [area]
 * @property {string} [max_age]
 * @property {string[]} [by]
 * @property {string} [for]
 * @property {string} [clear]
 * @property {string} [throttle]
 * @property {string} [window]
 * @property {string} [every]
 * @property {string} [having]
 * @property {string[]} [changes]
 * @property {unknown} [body]
 * @property {string} [deliver_as]
 */

/**
 * @typedef {object} SubscriptionState
 * @property {string[] | "*"} consumers
 * @property {string} status
 * @property {string} [compiled]
 * @property {string} [expires]
 * @property {string} [up_to]
 * @property {object} [qos]
 * @property {string} [mode]
 * @property {{matches: number, queued: number, dead_letters: number, last_match?: {time: string, event: string}}} [activity]
 */

/** @typedef {Entry & Selectors & SubscriptionState} Subscription */
/**
 * @typedef {Entry & Partial<Record<"vocabulary" | "publisher" | "records" | "replaces" | "offer" | "charset", string>> &
 *   {input?: Input, release?: Release, history?: boolean, knowledge?: boolean, key?: string | string[], csv?: Partial<Record<"delimiter" | "decimal" | "date_order", string>>}} Source
 */
/** @typedef {{of: string, select: string[], filter?: string, from?: Label}} Release */
/** @typedef {{released: boolean, reason?: string, data?: object, label?: Label}} CopyPreview */
/**
 * @typedef {Record<"eventid" | "source" | "owner" | "via" | "time", string> &
 *   Record<"consumer" | "subscription", string | null> & {exposed: boolean, notified?: string, label: Label,
 *   state: "delivered" | "sent" | "in_doubt" | "dead_letter" | "queued" | "recalled"}} Delivery
 */
/** @typedef {{url?: string, connection?: string, topic?: string, oauth2?: {token_url: string}}} Address */
/** @typedef {Address & {every?: string, headers?: Record<string, string>}} Input */
/**
 * @typedef {Record<"gateways" | "rejected" | "rejected_dropped", number> &
 *   {state: "starting" | "up" | "partial" | "down", lag: number | null, last_error: string | null}} InputStatus
 */
/**
 * @typedef {Record<"time" | "topic" | "reason", string> &
 *   {id: number, size: number, replayable: boolean, data?: string, data_base64?: string, label?: Label}} Rejection
 */
/**
 * @typedef {Entry & Record<"affiliations" | "compartments", string[]> & {url: string, clearance?: string, last_error: string | null,
 *   state: "connecting" | "up" | "down", users: (string | {name: string, topics: string[]})[]}} Connection
 */
/** @typedef {{concurrency?: number, max_attempts?: number, queue?: boolean}} DeliveryOptions */
/** @typedef {Entry & {endpoint?: Address, delivery?: DeliveryOptions, shared?: boolean, direct?: boolean, secret?: string}} Consumer */
/** @typedef {Entry & {kind: string, language: string, schema?: unknown, files?: Record<string, string>, fields?: Record<string, string>, terms?: Record<string, Terms>}} Vocabulary */
/** @typedef {Entry & {media_type: string, triples: number, rules: number, inconsistencies: string[]}} Knowledge */
/** @typedef {Selectors & {subscription: string, source: string, consumer: string}} Route */

/** @typedef {{min?: unknown, max?: unknown, values?: unknown[], above_min?: boolean, below_max?: boolean}} Extent */
/** @typedef {Selectors & {subscription: string, wants: Record<string, Extent>, qos?: object, addresses?: string[]}} Demand */

/** @typedef {Record<string, (Exact | null)[]>} Terms One field's trapezoids, by name. An open end is two nulls. */
/** @typedef {{id: string, score: Exact, mapping: Record<string, string>}} Likeness */

/**
 * @typedef {object} Mined
 * @property {Terms} terms
 * @property {Record<string, number>} counts
 * @property {number} from_events
 * @property {number} from_subscriptions
 * @property {string[]} warnings
 */

/**
 * @typedef {object} Link
 * @property {string} [url]
 * @property {string} [clearance]
 * @property {string[]} affiliations
 * @property {string[]} compartments
 * @property {string} mode
 * @property {string} [lease]
 * @property {boolean} entailments
 * @property {boolean} advertisements
 * @property {boolean} merge
 * @property {object} [delivery]
 * @property {"new" | "up" | "down"} state
 * @property {string | null} last_heard
 * @property {string | null} last_error
 * @property {string} queue A consumer's id.
 * @property {number} backlog
 * @property {number} dead_letters
 * @property {string[]} gateways The peer, and those beyond it.
 * @property {Difference[]} differences
 */

/** @typedef {Record<"events_sent" | "events_received" | "subscriptions_sent" | "subscriptions_held" | "bytes_sent", number>} Traffic */
/** @typedef {Entry & Link & Traffic} Peer */
/** @typedef {{kind: "knowledge" | "vocabulary", id: string, state: "only here" | "only there" | "differs"}} Difference */
/** @typedef {{id: string, location: string | null}} Gateway */

/**
 * @typedef {object} Queue
 * @property {string} state
 * @property {number} backlog
 * @property {number} dead_letters
 * @property {number} dropped
 * @property {string} [oldest]
 * @property {string} [next_attempt]
 * @property {string} [last_error]
 */

/**
 * @typedef {object} Attempt
 * @property {string} time
 * @property {boolean} delivered
 * @property {number} notifications
 * @property {number} milliseconds
 * @property {string} response
 * @property {number} [status]
 * @property {string} [error]
 */

/**
 * @typedef {object} DeadLetter
 * @property {string} id
 * @property {string} eventid
 * @property {string} [subscription]
 * @property {string} reason
 * @property {string} failed
 * @property {number} attempts
 * @property {boolean} replayable
 */

/**
 * @typedef {object} CloudEvent
 * @property {string} id
 * @property {string} type
 * @property {string} source
 * @property {string} time
 * @property {string} eventid
 * @property {string} classification
 * @property {string} label As JSON text.
 * @property {string} datacontenttype
 * @property {string} [topic]
 * @property {string} [subject]
 * @property {string} [change]
 * @property {number} [suppressed]
 * @property {string} [precision]
 * @property {string} [accuracy]
 * @property {string} [importance]
 * @property {string} [trust]
 * @property {unknown} [data]
 * @property {string} [data_base64]
 */

/**
 * @typedef {object} AuditLine
 * @property {string} time
 * @property {string | null} who
 * @property {string} action
 * @property {string} target
 * @property {number} [status]
 * @property {string | null} why
 * @property {number} count
 */

/**
 * @typedef {object} Step
 * @property {string} statement
 * @property {string} kind
 * @property {boolean} holds
 * @property {string} [rule]
 * @property {string} [document]
 * @property {Step[]} [because]
 */

/**
 * @typedef {object} Explanation
 * @property {Record<string, unknown>} [joined]
 * @property {boolean} matched
 * @property {string} [stage]
 * @property {string[]} reasons
 * @property {string[]} [warnings]
 * @property {Step[]} proof
 * @property {{id: string, notified: boolean, reason?: string}[]} [consumers]
 * @property {{matched: boolean, stage?: string, reasons: string[]}[]} [records]
 * @property {number} [record]
 */

/**
 * One showing of a page.
 * @typedef {object} Visit
 * @property {Me} me
 * @property {string} [id] What the address has after the page's path.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborted when the user leaves.
 * @property {() => void} refresh Shows the page anew.
 */

/**
 * @typedef {object} Page
 * @property {string} path
 * @property {string} title
 * @property {string} group Its heading in the navigation.
 * @property {string} key What follows `g` in its shortcut.
 * @property {string} icon The outline of its icon, as an SVG path in a square of 24.
 * @property {string} [role] What its user must have.
 * @property {(visit: Visit) => Child | Promise<Child>} render
 */

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {unknown[] & {[index: number]: Child}} Children An array of `Child`, which JSDoc cannot name directly. */

export {};
