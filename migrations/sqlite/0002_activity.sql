-- How many events each subscription has been sent under each label, and the last. `class` is a digest of the label.
CREATE TABLE activity (
    subscription BIGINT NOT NULL,
    class BIGINT NOT NULL,
    label TEXT NOT NULL,
    count BIGINT NOT NULL,
    event BIGINT NOT NULL,
    time BIGINT NOT NULL,
    PRIMARY KEY (subscription, class)
) WITHOUT ROWID;
