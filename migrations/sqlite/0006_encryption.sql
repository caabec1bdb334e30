-- The credentials that are cut out of `body`, encrypted. `demands.state` is encrypted whole.
ALTER TABLE entries ADD COLUMN credentials TEXT;

-- `key_id` names the key that they are encrypted under, and is NULL until a gateway has encrypted them.
-- `needs_vacuum` says that the files may still hold what they were before.
CREATE TABLE encryption (
    one BIGINT PRIMARY KEY CHECK (one = 1),
    key_id TEXT,
    needs_vacuum BIGINT NOT NULL
);
INSERT INTO encryption VALUES (1, NULL, 0);
