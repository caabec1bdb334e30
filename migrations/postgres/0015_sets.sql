LOCK TABLE compatible_migrations;

-- The set that an entry was last applied in. `scope` is the principal whose set it is, and is empty for the sets that all
-- administrators share. `entry_key` tells the entry from a later one with the same id.
CREATE TABLE set_members (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    entry_key BIGINT NOT NULL,
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX set_members_by_set ON set_members (scope, name);
