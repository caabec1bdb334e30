-- Each commit of registry changes gets a random `stamp`. A gateway whose copy of the registry has a position and a stamp
-- that are not in `registry_history` has it from another history, such as from before a restore.
ALTER TABLE log_head ADD COLUMN registry_stamp INTEGER NOT NULL DEFAULT 0;
UPDATE log_head SET registry_stamp = random() WHERE registry_position > 0;
CREATE TABLE registry_history (
    position INTEGER PRIMARY KEY,
    stamp INTEGER NOT NULL
);
INSERT INTO registry_history SELECT registry_position, registry_stamp FROM log_head;

-- The later migrations that gateways of an earlier format can serve. Any other one stops them.
CREATE TABLE compatible_migrations (
    version INTEGER PRIMARY KEY,
    oldest_format INTEGER NOT NULL
);
CREATE VIEW required_format AS SELECT COALESCE(MAX(COALESCE(c.oldest_format, m.version)), 13) AS version
    FROM _sqlx_migrations m LEFT JOIN compatible_migrations c ON c.version = m.version WHERE m.version > 13;

-- Later statements see all that will ever be committed up to this position. It covers every row that is visible now.
CREATE VIEW log_watermark AS SELECT MAX(position, COALESCE((SELECT MAX(position) FROM intake), 0)) AS position FROM log_head;

-- The rows of `intake` up to `deleted` may be gone.
ALTER TABLE intake_head ADD COLUMN deleted INTEGER NOT NULL DEFAULT 0;

-- The `routes` that are still owed current records, since the registry changed just before `position`. `phase`, `entry`
-- and `after` are the cursor. Any gateway takes the job on once it has not `moved` for a while.
CREATE TABLE catch_ups (
    position INTEGER PRIMARY KEY,
    routes BLOB NOT NULL,
    phase INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    after INTEGER NOT NULL,
    moved INTEGER NOT NULL
);
-- The condition is always true. It keeps the planner from using this index for a look-up by key.
CREATE INDEX records_by_arrival ON records (source, event) WHERE priority >= 0;

-- The deleted subscriptions and consumers that still have rows in `holdings`.
CREATE TABLE abandoned_holdings (
    entry_key INTEGER PRIMARY KEY
);
DROP INDEX holdings_by_subscription;
CREATE INDEX holdings_by_subscription ON holdings (subscription, position);
DROP INDEX holdings_by_consumer;
-- The condition is always true. It keeps the planner from using this index for a look-up by key.
CREATE INDEX holdings_by_consumer ON holdings (consumer, position) WHERE size >= 0;

-- `event_time` is the time of a record's event, which a repeat does not move. `loose_key` is the form of `record_key`
-- under which filters find it, where that differs. The table `events` is dropped only after the migrations.
ALTER TABLE records ADD COLUMN event_time INTEGER NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN loose_key TEXT;
UPDATE records SET event_time = COALESCE((SELECT e.time FROM events e WHERE e.position = records.event), time);
CREATE INDEX records_by_time ON records (event_time, event, source);
CREATE INDEX records_by_loose_key ON records (loose_key) WHERE loose_key IS NOT NULL;
INSERT INTO pending_upgrades VALUES ('loose_keys', 13);

-- Publications that have had to start again. A change of the knowledge waits for them, but not beyond `until`.
CREATE TABLE knowledge_holds (
    id INTEGER PRIMARY KEY,
    until INTEGER NOT NULL
);
