LOCK TABLE compatible_migrations;

-- Who has had which events, and what was made from them. `records` has many such records, packed. `time` is that of the
-- latest. The other columns say which rows a search has to unpack: `first_locator` and `last_locator` bound the times in the
-- events' ids, and `owners` has one bit set for each owner.
CREATE TABLE deliveries (
    number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time BIGINT NOT NULL,
    first_locator BIGINT NOT NULL,
    last_locator BIGINT NOT NULL,
    owners BIGINT NOT NULL,
    records BYTEA NOT NULL
);
CREATE INDEX deliveries_by_event ON deliveries (first_locator, last_locator);
CREATE INDEX deliveries_by_time ON deliveries (time, number, owners);

-- The recalls that are not finished. `due` is when those who have had the events are next looked for, and is NULL after the
-- last such round.
CREATE TABLE recalls (
    position BIGINT PRIMARY KEY,
    recall TEXT NOT NULL,
    round BIGINT NOT NULL,
    due BIGINT,
    needs_erasure BIGINT NOT NULL
);

-- The copy that a release has made of each current record of a keyed source. `event` is the position of the version that last
-- changed the copy, and `checked` is where the log stood when the row was written.
CREATE TABLE released_records (
    source BIGINT NOT NULL,
    original_key TEXT NOT NULL,
    copy_key TEXT,
    digest TEXT NOT NULL,
    event BIGINT NOT NULL,
    checked BIGINT NOT NULL,
    PRIMARY KEY (source, original_key)
);
CREATE INDEX released_records_by_copy ON released_records (source, copy_key, event);

-- The releases that have to go through their originals' current records, and how far each has got.
CREATE TABLE release_refreshes (
    source BIGINT PRIMARY KEY,
    started BIGINT NOT NULL,
    after BIGINT NOT NULL
);

-- How many records each release has failed to copy since it was written, and why it failed last.
CREATE TABLE release_failures (
    source BIGINT PRIMARY KEY,
    count BIGINT NOT NULL,
    reason TEXT NOT NULL
);
