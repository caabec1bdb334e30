-- Times are milliseconds since 1970, and flags are 0 or 1, so that one driver reads both databases.

-- Leases are timed by the database's clock, as gateways' clocks may differ.
CREATE VIEW clock AS SELECT CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT) AS ms;

-- Its one row is locked by every commit that takes positions, which gives all of them one order.
CREATE TABLE log_head (
    one BIGINT PRIMARY KEY CHECK (one = 1),
    position BIGINT NOT NULL,
    registry_position BIGINT NOT NULL
);
INSERT INTO log_head VALUES (1, 0, 0);

-- The registry, as a log that keeps only each entry's last change. A deleted entry has no body: its
-- row tells other gateways of the deletion, and keeps the id for its owner and under its label.
CREATE TABLE entries (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    entry_key BIGINT NOT NULL,
    owner TEXT NOT NULL,
    position BIGINT NOT NULL UNIQUE,
    label TEXT NOT NULL,
    standing TEXT NOT NULL,
    media_type TEXT,
    body BYTEA,
    PRIMARY KEY (kind, id)
);

-- `payload` has a record as JSON. `original` has the bytes that it came as, where those are kept.
-- `extras` is JSON: whom it is for, what it was made from and what is attached, where any of those is unusual.
CREATE TABLE events (
    position BIGINT PRIMARY KEY,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    vocabulary TEXT,
    publisher TEXT NOT NULL,
    time BIGINT NOT NULL,
    received BIGINT NOT NULL,
    expires BIGINT,
    priority BIGINT NOT NULL,
    label TEXT NOT NULL,
    subject TEXT,
    topic TEXT,
    area TEXT,
    extras TEXT,
    media_type TEXT NOT NULL,
    payload BYTEA NOT NULL,
    original_type TEXT,
    original BYTEA
);
CREATE INDEX events_by_arrival ON events (received);
CREATE INDEX events_by_time ON events (time, position);
CREATE INDEX events_by_id ON events (id);
CREATE INDEX events_by_record ON events (source, subject) WHERE subject IS NOT NULL;

-- One for each consumer, by its entry's key. A gateway posts to an endpoint only while it holds the lease.
-- `version` is the consumer's position, `stream` the number of its latest stream, and `label` that of `dropped`.
CREATE TABLE queues (
    consumer BIGINT PRIMARY KEY,
    version BIGINT NOT NULL,
    pushes BIGINT NOT NULL,
    holder TEXT,
    leased_until BIGINT NOT NULL DEFAULT 0,
    not_before BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    disabled BIGINT NOT NULL DEFAULT 0,
    stream BIGINT NOT NULL DEFAULT 0,
    dropped BIGINT NOT NULL DEFAULT 0,
    label TEXT NOT NULL DEFAULT '{}',
    notice BIGINT
);

-- A row lives until it is delivered. It has `data` only where its subscription made some,
-- `shown` only where its data is that of another event, and `failed` only as a dead letter.
-- Rows of one `class` agree in all that bears on who may see them. `streamed` orders the batches of the latest stream.
CREATE TABLE notifications (
    position BIGINT PRIMARY KEY,
    consumer BIGINT NOT NULL,
    event BIGINT NOT NULL,
    subscription TEXT,
    subscription_key BIGINT,
    sender TEXT NOT NULL,
    class BIGINT NOT NULL,
    change TEXT,
    shown BIGINT,
    priority BIGINT NOT NULL,
    label TEXT NOT NULL,
    expires BIGINT,
    size BIGINT NOT NULL,
    queued BIGINT NOT NULL,
    streamed BIGINT,
    attempts BIGINT NOT NULL DEFAULT 0,
    leased_until BIGINT NOT NULL DEFAULT 0,
    failed BIGINT,
    reason TEXT,
    replayable BIGINT NOT NULL,
    replayed BIGINT NOT NULL DEFAULT 0,
    media_type TEXT,
    data BYTEA
);
CREATE INDEX notifications_in_order ON notifications (consumer, priority DESC, position) WHERE failed IS NULL;
CREATE INDEX dead_letters ON notifications (consumer, position) WHERE failed IS NOT NULL;
CREATE INDEX notifications_by_event ON notifications (event);
CREATE INDEX notifications_by_expiry ON notifications (expires) WHERE expires IS NOT NULL;
CREATE INDEX notifications_by_shown ON notifications (shown) WHERE shown IS NOT NULL;
CREATE INDEX notifications_streamed ON notifications (consumer) WHERE streamed IS NOT NULL;

-- The latest requests to each endpoint.
CREATE TABLE attempts (
    number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer BIGINT NOT NULL,
    time BIGINT NOT NULL,
    id TEXT NOT NULL,
    notifications BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    status BIGINT,
    error TEXT,
    response TEXT NOT NULL,
    milliseconds BIGINT NOT NULL,
    label TEXT NOT NULL
);
CREATE INDEX attempts_by_consumer ON attempts (consumer, delivered, number);

-- The answers to requests with an idempotency key.
CREATE TABLE receipts (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    answer TEXT NOT NULL,
    time BIGINT NOT NULL
);
CREATE INDEX receipts_by_time ON receipts (time);

-- The current records of keyed sources. Sources, subscriptions and consumers are given by their entries' keys.
CREATE TABLE records (
    event BIGINT PRIMARY KEY,
    source BIGINT NOT NULL,
    record_key TEXT NOT NULL,
    digest TEXT NOT NULL,
    time BIGINT NOT NULL,
    is_time_stated BIGINT NOT NULL,
    expires BIGINT,
    priority BIGINT NOT NULL,
    UNIQUE (source, record_key)
);
CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL;

-- What each route was last sent of each keyed record.
CREATE TABLE holdings (
    position BIGINT PRIMARY KEY,
    source BIGINT NOT NULL,
    record_key TEXT NOT NULL,
    subscription BIGINT NOT NULL,
    consumer BIGINT NOT NULL,
    event BIGINT NOT NULL,
    size BIGINT NOT NULL,
    label TEXT NOT NULL,
    priority BIGINT NOT NULL,
    media_type TEXT,
    data BYTEA
);
CREATE INDEX holdings_by_record ON holdings (source, record_key);
CREATE INDEX holdings_by_subscription ON holdings (subscription);
CREATE INDEX holdings_by_consumer ON holdings (consumer);
CREATE INDEX holdings_by_event ON holdings (event);

-- The last result of each standing query that its consumer was told of, and the registry's position then.
CREATE TABLE results (
    query BIGINT PRIMARY KEY,
    position BIGINT NOT NULL,
    solutions BYTEA NOT NULL,
    label TEXT NOT NULL,
    failure TEXT
);

-- Changes of the registry, and refusals. `label` is that of `why`.
CREATE TABLE audit (
    number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time BIGINT NOT NULL,
    who TEXT,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    status BIGINT,
    why TEXT NOT NULL,
    label TEXT NOT NULL,
    count BIGINT NOT NULL
);
CREATE INDEX audit_by_time ON audit (time);

-- The last event on each topic. Rows of one `class` have the same source, vocabulary and label.
CREATE TABLE topics (
    topic TEXT NOT NULL,
    class TEXT NOT NULL,
    event BIGINT NOT NULL,
    PRIMARY KEY (topic, class)
);

-- The gateway's own subscription to each demand-based publisher, by its source's key.
CREATE TABLE demands (
    source BIGINT PRIMARY KEY,
    not_before BIGINT NOT NULL,
    state TEXT NOT NULL
);

-- Those of UsernameTokens, for as long as they could be sent again.
CREATE TABLE nonces (
    name TEXT PRIMARY KEY,
    expires BIGINT NOT NULL
);

-- The payloads of information objects.
CREATE TABLE attachments (
    event BIGINT PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    bytes BYTEA NOT NULL
);

-- The events that compositions and patterns have yet to take (`state` 0), hold (1), or only look back at (2).
-- `reader` is the key of the composition or of the subscription.
CREATE TABLE inputs (
    position BIGINT PRIMARY KEY,
    reader BIGINT NOT NULL,
    run BIGINT NOT NULL,
    consumer BIGINT NOT NULL,
    event BIGINT NOT NULL,
    label TEXT NOT NULL,
    allowance BIGINT NOT NULL,
    is_past BIGINT NOT NULL,
    state BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX inputs_by_reader ON inputs (reader, position);
CREATE INDEX inputs_waiting ON inputs (reader, position) WHERE state = 0;
CREATE INDEX inputs_by_event ON inputs (event);

-- The gateway that takes the inputs. `turn` rises with each of its commits, so one whose memory is outdated cannot commit.
CREATE TABLE reading (
    one BIGINT PRIMARY KEY CHECK (one = 1),
    holder TEXT NOT NULL,
    leased_until BIGINT NOT NULL,
    turn BIGINT NOT NULL
);
INSERT INTO reading VALUES (1, '', 0, 0);

-- How far each subscription that starts in the past has got, and when it last moved. `written` is where it asked for that.
-- A pattern reads what came before that by time, and has a `time` meanwhile.
CREATE TABLE replays (
    subscription BIGINT PRIMARY KEY,
    since BIGINT NOT NULL,
    written BIGINT NOT NULL,
    time BIGINT,
    position BIGINT NOT NULL,
    moved BIGINT NOT NULL
);
