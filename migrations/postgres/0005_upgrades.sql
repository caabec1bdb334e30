-- The steps in `src/store/upgrade` that migrations have asked for, and that have yet to run.
CREATE TABLE pending_upgrades (
    name TEXT PRIMARY KEY,
    migration BIGINT NOT NULL
);
