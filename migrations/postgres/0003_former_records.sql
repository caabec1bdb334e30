-- Records that a keyed source no longer holds, and that a polled feed may still have. `seen` is when it last did.
-- One that is superseded has its successor's `time`, and in `told` the routes that got that, as JSON. Any other has passed its lifetime.
CREATE TABLE former_records (
    source BIGINT NOT NULL,
    record_key TEXT NOT NULL,
    digest TEXT,
    time BIGINT,
    told TEXT,
    seen BIGINT NOT NULL,
    PRIMARY KEY (source, record_key)
);
CREATE INDEX former_records_by_time ON former_records (seen);
