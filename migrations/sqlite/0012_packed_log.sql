-- Events and notifications are packed, many to a row, so that a commit only appends. `src/storage/packing.rs` has the
-- encoding. The upgrade `packed_log` moves the rows of `events` and `notifications` here, and drops those two tables.

-- The `count` events from `position` to `last`. `earliest` and `latest` bound their times of arrival and the times in their ids.
-- `listed` of them are found by time through this row, and not through `event_index`.
CREATE TABLE segments (
    position INTEGER PRIMARY KEY,
    last BIGINT NOT NULL,
    count BIGINT NOT NULL,
    listed BIGINT NOT NULL,
    earliest BIGINT NOT NULL,
    latest BIGINT NOT NULL,
    headers BLOB NOT NULL,
    payloads BLOB NOT NULL
);
CREATE INDEX segments_by_time ON segments (earliest, position, latest);

-- The events whose `id` or `time` does not lead to their segment, and all keyed records.
CREATE TABLE event_index (
    position INTEGER PRIMARY KEY,
    id TEXT,
    time BIGINT,
    size BIGINT NOT NULL
);
CREATE INDEX event_index_by_id ON event_index (id) WHERE id IS NOT NULL;
CREATE INDEX event_index_by_time ON event_index (time, position) WHERE time IS NOT NULL;

-- What the latest commits have added: their notifications, which are copied to `chunks`, and their `tally`,
-- which is then added to `activity` and `topics`.
CREATE TABLE intake (
    position INTEGER PRIMARY KEY,
    entries BLOB,
    tally BLOB
);

-- The rows of `intake` up to `distributed` have been copied. Whoever changes that, or changes several queues, locks this row.
CREATE TABLE intake_head (
    one BIGINT PRIMARY KEY CHECK (one = 1),
    distributed BIGINT NOT NULL
);
INSERT INTO intake_head SELECT 1, position FROM log_head;

-- The notifications from `position` to `last` in one lane of one queue. The lanes 0 to 9 have the priorities 9 to 0, and
-- lane 10 has the dead letters. The other columns summarise `entries`, so that a statement can choose among chunks.
CREATE TABLE chunks (
    position INTEGER PRIMARY KEY,
    consumer BIGINT NOT NULL,
    lane BIGINT NOT NULL,
    last BIGINT NOT NULL,
    count BIGINT NOT NULL,
    class BIGINT NOT NULL,
    first_queued BIGINT NOT NULL,
    oldest_event BIGINT NOT NULL,
    newest_event BIGINT NOT NULL,
    first_expiry BIGINT,
    last_expiry BIGINT,
    first_failure BIGINT,
    leased_until BIGINT NOT NULL,
    has_streamed BIGINT NOT NULL,
    has_barred BIGINT NOT NULL,
    record BIGINT,
    shown_record BIGINT,
    entries BLOB NOT NULL
);
CREATE INDEX chunks_in_order ON chunks (consumer, lane, position);
CREATE INDEX chunks_by_event ON chunks (oldest_event, newest_event);
CREATE INDEX chunks_wide ON chunks (newest_event) WHERE newest_event - oldest_event > 65536;
CREATE INDEX chunks_by_class ON chunks (consumer, lane, class, position);
CREATE INDEX chunks_by_expiry ON chunks (first_expiry) WHERE first_expiry IS NOT NULL;
CREATE INDEX chunks_by_failure ON chunks (first_failure) WHERE first_failure IS NOT NULL;
CREATE INDEX chunks_streamed ON chunks (consumer) WHERE has_streamed = 1;
CREATE INDEX chunks_barred ON chunks (consumer) WHERE has_barred = 1;
CREATE INDEX chunks_by_record ON chunks (record, lane) WHERE record IS NOT NULL;
CREATE INDEX chunks_by_shown_record ON chunks (shown_record, consumer) WHERE shown_record IS NOT NULL;

-- What a subscription made for a notification, if that is too large for a chunk.
CREATE TABLE notification_data (
    position INTEGER PRIMARY KEY,
    consumer BIGINT NOT NULL,
    media_type TEXT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX notification_data_by_consumer ON notification_data (consumer);

-- Deleted subscriptions whose `activity` is deleted once the tallies in `intake` have been added to it.
CREATE TABLE ended_subscriptions (
    subscription BIGINT PRIMARY KEY
);

CREATE INDEX topics_by_event ON topics (event);

-- `attachments` must not refer to `events`, and SQLite can drop a reference only with its table.
CREATE TABLE attachments_12 (
    event INTEGER PRIMARY KEY,
    bytes BLOB NOT NULL
);
CREATE TABLE recipients_12 (
    event BIGINT NOT NULL REFERENCES attachments_12 ON DELETE CASCADE,
    consumer BIGINT NOT NULL,
    PRIMARY KEY (event, consumer)
);
INSERT INTO attachments_12 SELECT event, bytes FROM attachments;
INSERT INTO recipients_12 SELECT event, consumer FROM recipients;
DROP TABLE recipients;
DROP TABLE attachments;
ALTER TABLE attachments_12 RENAME TO attachments;
ALTER TABLE recipients_12 RENAME TO recipients;

INSERT INTO pending_upgrades VALUES ('packed_log', 12);
