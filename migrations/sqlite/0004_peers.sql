-- This gateway among its peers. `id` is its name, unless `--node-id` gives one.
-- A keyed record's version is `epoch` plus its position, so that a new database's come after those of the one that it replaces.
CREATE TABLE node (
    one BIGINT PRIMARY KEY CHECK (one = 1),
    id TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    location TEXT
);
INSERT INTO node (one, epoch, id) VALUES (1, CAST(strftime('%s', 'now') AS INTEGER) * 1000000, lower(hex(randomblob(6))));

-- One for each peer, by its entry's key. A gateway dials only while it holds the lease.
-- `heard` is the last exchange, whoever dialled, and `failed` is when dialling began to fail.
-- `holds` is the fingerprint of this gateway's tidings by the peer's last receipt.
CREATE TABLE links (
    peer BIGINT PRIMARY KEY,
    holder TEXT NOT NULL DEFAULT '',
    leased_until BIGINT NOT NULL DEFAULT 0,
    heard BIGINT,
    holds BIGINT NOT NULL DEFAULT 0,
    is_reached BIGINT NOT NULL DEFAULT 0,
    failed BIGINT,
    failure TEXT,
    events_sent BIGINT NOT NULL DEFAULT 0,
    events_received BIGINT NOT NULL DEFAULT 0,
    subscriptions_sent BIGINT NOT NULL DEFAULT 0,
    bytes_sent BIGINT NOT NULL DEFAULT 0
);

-- The events that peers have brought, so that one which comes by a second path is dropped.
CREATE TABLE arrivals (
    id TEXT PRIMARY KEY,
    time BIGINT NOT NULL
);
CREATE INDEX arrivals_by_time ON arrivals (time);
