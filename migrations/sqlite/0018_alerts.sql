-- All that an alert needs of its input's content.
ALTER TABLE inputs ADD COLUMN alert_row BLOB;

-- The state of each partition of each alert, for each consumer. `reader` is the subscription.
CREATE TABLE partitions (
    reader BIGINT NOT NULL,
    consumer BIGINT NOT NULL,
    name TEXT NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (reader, consumer, name)
) WITHOUT ROWID;

-- When each keyed record must be matched again, as a filter with now() may then give another result. For the records that
-- there are already, that has yet to be worked out.
CREATE TABLE rechecks (
    source BIGINT NOT NULL,
    record_key TEXT NOT NULL,
    due BIGINT NOT NULL,
    PRIMARY KEY (source, record_key)
);
CREATE INDEX rechecks_by_time ON rechecks (due);
INSERT INTO rechecks SELECT source, record_key, 0 FROM records;
