-- The time of the latest snapshot that each keyed source has had, if any stated one.
CREATE TABLE snapshot_times (
    source BIGINT PRIMARY KEY,
    time BIGINT NOT NULL
);

-- From here on, a row of `former_records` with a `time` and no `told` is a record that was removed as of that time.

-- Holdings are read by key, also for one consumer among many.
DROP INDEX holdings_by_record;
CREATE INDEX holdings_by_record ON holdings (source, record_key, consumer);
