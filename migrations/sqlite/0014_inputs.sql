-- Which gateway reads each `shard` of a source's input, and how that is going. `cursor` is a feed's memory of its last
-- answer. Each gateway has a row `@NAME` that says whether it is able to read, and one `#NAME` while it reads a topic
-- that the broker divides by itself.
CREATE TABLE input_readers (
    source BIGINT NOT NULL,
    shard TEXT NOT NULL,
    holder TEXT NOT NULL,
    leased_until BIGINT NOT NULL,
    is_up BIGINT NOT NULL DEFAULT 0,
    lag BIGINT,
    error TEXT,
    label TEXT NOT NULL DEFAULT '{}',
    cursor TEXT,
    PRIMARY KEY (source, shard)
);

-- The offset of the next message of each partition that a source reads. It commits with the events.
CREATE TABLE input_positions (
    source BIGINT NOT NULL,
    part TEXT NOT NULL,
    next BIGINT NOT NULL,
    is_lower_bound BIGINT NOT NULL,
    PRIMARY KEY (source, part)
);

-- The messages that a source could not read. `size` is the length of the payload as it came, and `bytes` is what the row
-- takes. `envelope` has the topic, the key and the headers, as JSON.
CREATE TABLE rejected_messages (
    source BIGINT NOT NULL,
    number BIGINT NOT NULL,
    time BIGINT NOT NULL,
    label TEXT NOT NULL,
    size BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    reason TEXT NOT NULL,
    envelope TEXT NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (source, number)
);

-- How many of a source's messages have been rejected, and how many of those were dropped to keep its list bounded.
CREATE TABLE rejection_counts (
    source BIGINT NOT NULL,
    label TEXT NOT NULL,
    total BIGINT NOT NULL,
    dropped BIGINT NOT NULL,
    PRIMARY KEY (source, label)
);
