LOCK TABLE compatible_migrations;

-- The changes of a knowledge document since its text in `entries` was written, as N-Triples. `document` is its entry's key.
CREATE TABLE knowledge_patches (
    position BIGINT PRIMARY KEY,
    document BIGINT NOT NULL,
    deleted TEXT NOT NULL,
    inserted TEXT NOT NULL
);
CREATE INDEX knowledge_patches_by_document ON knowledge_patches (document);

-- The changes of the keyed sources that gateways hold in memory. There is a row without `removed_key` for each source that
-- a commit has changed, and one with it for each record that is gone. New records are found in `records`. `is_new` says
-- that gateways begin to hold the source here, so that earlier changes may be missing.
CREATE TABLE table_changes (
    position BIGINT NOT NULL,
    source BIGINT NOT NULL,
    is_new BIGINT NOT NULL,
    removed_key TEXT
);
CREATE INDEX table_changes_by_position ON table_changes (position);
