-- What a review has found of a queued notification. `term_label` is what the terms of its events ask for now, `barred` says that a
-- constraint which came after it objects, and `reviewed` is where the registry stood then.
ALTER TABLE notifications ADD COLUMN term_label TEXT;
ALTER TABLE notifications ADD COLUMN barred BIGINT NOT NULL DEFAULT 0;
ALTER TABLE notifications ADD COLUMN reviewed BIGINT NOT NULL DEFAULT 0;
CREATE INDEX notifications_barred ON notifications (consumer) WHERE barred = 1;

-- The reviews that a queue needs before it is next read, of its notifications up to `last`, since the registry changed at `position`.
-- `cause` is `terms`, `parties`, or `constraint` with that of a `source`.
CREATE TABLE reviews (
    consumer BIGINT NOT NULL REFERENCES queues ON DELETE CASCADE,
    cause TEXT NOT NULL,
    source TEXT NOT NULL,
    position BIGINT NOT NULL,
    last BIGINT NOT NULL,
    PRIMARY KEY (consumer, cause, source)
);
-- Terms may have been labelled since these were queued.
INSERT INTO reviews SELECT q.consumer, 'terms', '', h.registry_position, h.position FROM queues q, log_head h
    WHERE q.consumer IN (SELECT consumer FROM notifications) AND EXISTS (SELECT 1 FROM entries WHERE kind = 'knowledge');

-- The label under which a record was sent, while a term's has raised `label`.
ALTER TABLE holdings ADD COLUMN sent_label TEXT;
CREATE INDEX holdings_raised ON holdings (position) WHERE sent_label IS NOT NULL;

-- The consumers that each information object was queued for. Those of earlier ones are not known, so 0 stands for any.
CREATE TABLE recipients (
    event BIGINT NOT NULL REFERENCES attachments ON DELETE CASCADE,
    consumer BIGINT NOT NULL,
    PRIMARY KEY (event, consumer)
);
INSERT INTO recipients SELECT event, 0 FROM attachments;
