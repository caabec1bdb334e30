-- Each commit of registry changes gets a random `stamp`. A gateway whose copy of the registry has a position and a stamp
-- that are not in `registry_history` has it from another history, such as that of a primary which has failed.
ALTER TABLE log_head ADD COLUMN registry_stamp BIGINT NOT NULL DEFAULT 0;
UPDATE log_head SET registry_stamp = CAST(random() * 4e18 AS BIGINT) WHERE registry_position > 0;
CREATE TABLE registry_history (
    position BIGINT PRIMARY KEY,
    stamp BIGINT NOT NULL
);
INSERT INTO registry_history SELECT registry_position, registry_stamp FROM log_head;

-- The later migrations that gateways of an earlier format can serve. Any other one stops them.
CREATE TABLE compatible_migrations (
    version BIGINT PRIMARY KEY,
    oldest_format BIGINT NOT NULL
);
CREATE VIEW required_format AS SELECT COALESCE(MAX(COALESCE(c.oldest_format, m.version)), 13) AS version
    FROM _sqlx_migrations m LEFT JOIN compatible_migrations c ON c.version = m.version WHERE m.version > 13;

-- It changes whenever commits may have been lost: with a restart, a failover or a restore.
CREATE VIEW incarnation AS SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
    (SELECT oid FROM pg_database WHERE datname = current_database()), tableoid) AS id FROM log_head;

-- Each transaction that writes calls this first. A migration locks `compatible_migrations`, and so waits for them all.
CREATE FUNCTION check_gateway(gateway_format BIGINT, known_incarnation TEXT) RETURNS BOOLEAN LANGUAGE plpgsql AS $$
DECLARE
    required BIGINT;
    present TEXT;
BEGIN
    SELECT version, id INTO STRICT required, present FROM required_format, incarnation;
    IF required > gateway_format THEN
        RAISE 'the schema is for a later version of infod' USING ERRCODE = 'IN001';
    ELSIF present <> known_incarnation THEN
        RAISE 'the database has been restarted, restored or failed over' USING ERRCODE = 'IN002';
    END IF;
    RETURN true;
END $$;

-- The log's lock is an advisory lock. Publications share it, and take their positions from this sequence. Any other commit
-- has the lock alone, and leaves its last position in `log_head`. The log ends at the greater of the two.
CREATE SEQUENCE last_appended MINVALUE 0 START 0;

CREATE FUNCTION lock_log(OUT last_position BIGINT, OUT last_change BIGINT, OUT last_stamp BIGINT) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('log_head'::regclass::oid::int, 0);
    SELECT GREATEST(h.position, s.last_value), h.registry_position, h.registry_stamp
        INTO STRICT last_position, last_change, last_stamp FROM log_head h, last_appended s;
END $$;

-- Shares the log's lock, and locks some sources. It returns the same as `lock_log`.
CREATE FUNCTION lock_sources(sources BIGINT[], OUT last_position BIGINT, OUT last_change BIGINT, OUT last_stamp BIGINT)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared('log_head'::regclass::oid::int, 0);
    PERFORM pg_advisory_xact_lock('records'::regclass::oid::int, id)
        FROM (SELECT DISTINCT (source & 2147483647)::int AS id FROM unnest(sources) source ORDER BY id) ids;
    SELECT GREATEST(h.position, s.last_value), h.registry_position, h.registry_stamp
        INTO STRICT last_position, last_change, last_stamp FROM log_head h, last_appended s;
END $$;

-- Takes an advisory lock on the position at which the log ends, and returns that position, or NULL after about a second.
-- Only whoever has that lock may move the sequence on from there. They keep it until they commit, so these locks show which
-- commits are in flight. `last_locked` is the position in `log_head`.
CREATE FUNCTION claim_log_end(last_locked BIGINT) RETURNS BIGINT LANGUAGE plpgsql AS $$
DECLARE
    base BIGINT;
    latest BIGINT;
    is_locked BOOLEAN;
    pauses INT := 0;
BEGIN
    SELECT GREATEST(last_locked, last_value) INTO base FROM last_appended;
    WHILE pauses < 80 LOOP
        BEGIN
            is_locked := pg_try_advisory_xact_lock('last_appended'::regclass::oid::int, (base & 2147483647)::int);
            SELECT last_value INTO latest FROM last_appended;
            IF is_locked AND latest <= base THEN
                RETURN base;
            ELSIF is_locked THEN
                -- This releases the lock, which others would take for that of an earlier commit.
                RAISE SQLSTATE 'IN003';
            END IF;
        EXCEPTION WHEN SQLSTATE 'IN003' THEN
        END;
        IF latest > base THEN
            base := latest;
        ELSE
            pauses := pauses + 1;
            PERFORM pg_sleep(CASE WHEN pauses <= 30 THEN 0.001 ELSE 0.02 END);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

-- Takes the next `amount` positions, and returns the one before them, or NULL if the registry is not at the given version.
-- `is_checked` is the result of `check_gateway`, which must come first.
CREATE FUNCTION reserve_positions(amount BIGINT, known_change BIGINT, known_stamp BIGINT, is_checked BOOLEAN)
RETURNS BIGINT LANGUAGE plpgsql AS $$
DECLARE
    base BIGINT;
BEGIN
    PERFORM pg_advisory_xact_lock_shared('log_head'::regclass::oid::int, 0);
    SELECT position INTO base FROM log_head WHERE registry_position = known_change AND registry_stamp = known_stamp;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    base := claim_log_end(base);
    IF base IS NULL THEN
        RAISE lock_not_available;
    END IF;
    RETURN setval('last_appended', base + amount) - amount;
END $$;

-- Waits for the commits in flight that start before a position, and returns that position. It holds up no new commit.
CREATE FUNCTION wait_for_appends(up_to BIGINT) RETURNS BIGINT LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(classid::int, objid::int) FROM pg_locks
        WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND objsubid = 2 AND classid = 'last_appended'::regclass::oid
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (up_to - objid::bigint) & 2147483647 BETWEEN 1 AND 1073741823;
    RETURN up_to;
END $$;

-- Later statements see all that will ever be committed up to this position. It covers every row that is visible now.
CREATE VIEW log_watermark AS SELECT wait_for_appends(GREATEST(position,
    (SELECT MAX(position) FROM intake), (SELECT MAX(position) FROM inputs),
    (SELECT last FROM segments ORDER BY position DESC LIMIT 1))) AS position FROM log_head;

-- The rows of `intake` up to `deleted` may be gone.
ALTER TABLE intake_head ADD COLUMN deleted BIGINT NOT NULL DEFAULT 0;

-- The `routes` that are still owed current records, since the registry changed just before `position`. `phase`, `entry`
-- and `after` are the cursor. Any gateway takes the job on once it has not `moved` for a while.
CREATE TABLE catch_ups (
    position BIGINT PRIMARY KEY,
    routes BYTEA NOT NULL,
    phase BIGINT NOT NULL,
    entry BIGINT NOT NULL,
    after BIGINT NOT NULL,
    moved BIGINT NOT NULL
);
-- The condition is always true. It keeps the planner from using this index for a look-up by key.
CREATE INDEX records_by_arrival ON records (source, event) WHERE priority >= 0;

-- The deleted subscriptions and consumers that still have rows in `holdings`.
CREATE TABLE abandoned_holdings (
    entry_key BIGINT PRIMARY KEY
);
DROP INDEX holdings_by_subscription;
CREATE INDEX holdings_by_subscription ON holdings (subscription, position);
DROP INDEX holdings_by_consumer;
-- The condition is always true. It keeps the planner from using this index for a look-up by key.
CREATE INDEX holdings_by_consumer ON holdings (consumer, position) WHERE size >= 0;

-- `event_time` is the time of a record's event, which a repeat does not move. `loose_key` is the form of `record_key`
-- under which filters find it, where that differs. The table `events` is dropped only after the migrations.
ALTER TABLE records ADD COLUMN event_time BIGINT NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN loose_key TEXT;
UPDATE records SET event_time = COALESCE((SELECT e.time FROM events e WHERE e.position = records.event), time);
CREATE INDEX records_by_time ON records (event_time, event, source);
CREATE INDEX records_by_loose_key ON records (loose_key) WHERE loose_key IS NOT NULL;
INSERT INTO pending_upgrades VALUES ('loose_keys', 13);

-- Publications that have had to start again. A change of the knowledge waits for them, but not beyond `until`.
CREATE TABLE knowledge_holds (
    id BIGINT PRIMARY KEY,
    until BIGINT NOT NULL
);
