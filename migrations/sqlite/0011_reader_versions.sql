-- An input is read under the definition that its reader had when it was accepted: `version` is that entry's position.
-- An input with `retracts` takes the one at that position out of its window, as its keyed record is no longer current.
ALTER TABLE inputs RENAME COLUMN run TO version;
ALTER TABLE inputs ADD COLUMN retracts BIGINT;

-- Windows held keyed records that had been replaced or removed. A composition's inputs have no consumer.
DELETE FROM inputs WHERE consumer = 0 AND state > 0
    AND event IN (SELECT position FROM events WHERE subject IS NOT NULL)
    AND event NOT IN (SELECT event FROM records);

-- The former definitions of compositions, patterns and replays that have yet to read what was accepted before `until`,
-- which is the position of the change. The columns from `kind` on are the entry's row as it was.
CREATE TABLE retired_readers (
    until BIGINT PRIMARY KEY,
    time BIGINT NOT NULL,
    is_replaying BIGINT NOT NULL,
    keeps_state BIGINT NOT NULL,
    keeps_cursor BIGINT NOT NULL,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    entry_key BIGINT NOT NULL,
    owner TEXT NOT NULL,
    position BIGINT NOT NULL,
    label TEXT NOT NULL,
    standing TEXT NOT NULL,
    media_type TEXT,
    body BLOB
);
CREATE INDEX retired_readers_in_order ON retired_readers (entry_key, until);
