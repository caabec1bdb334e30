//! The order in time of records and snapshots, whose publishers' clocks may be wrong.

use jiff::SignedDuration;

use crate::model::Timestamp;

/// How far a publisher's clock may run ahead of the gateway's, and still be taken as right.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// Whether what arrived at `received` is dated in the future.
pub fn is_in_future(time: Timestamp, received: Timestamp) -> bool {
    time.duration_since(received) > MAX_CLOCK_SKEW
}

/// Whether a `known` time counts against what is dated `time` and arrived at `received`.
///
/// One in the future counts only against a time that lies nearer to it than to the present. So a feed that is all dated
/// ahead, as a forecast is, keeps its order, while one wrong date holds up nothing.
pub(super) fn counts_against(known: Timestamp, time: Timestamp, received: Timestamp) -> bool {
    !is_in_future(known, received) || known.duration_since(time) < time.duration_since(received)
}

pub(super) fn is_before(time: Timestamp, known: Timestamp, received: Timestamp) -> bool {
    time < known && counts_against(known, time, received)
}

/// A time in the future is passed over, unless all are.
pub(super) fn latest(times: impl Iterator<Item = Timestamp>, received: Timestamp) -> Option<Timestamp> {
    times.max_by_key(|time| (!is_in_future(*time, received), *time))
}

/// When a batch that is published with `snapshot=true` was true.
#[derive(Clone, Copy)]
pub struct SnapshotAge {
    /// `None` if nothing says so. It is then true now.
    pub(super) time: Option<Timestamp>,
    /// The time is that of its latest record, and not the request's.
    pub(super) is_derived: bool,
    pub(super) received: Timestamp,
    /// The source has had a later one.
    pub(super) is_outdated: bool,
}

impl SnapshotAge {
    /// `stated` is the request's time, `of_records` are those that its records state, and `known` is that of the
    /// source's latest snapshot so far.
    pub(super) fn new(
        stated: Option<Timestamp>,
        of_records: impl Iterator<Item = Timestamp>,
        known: Option<Timestamp>,
        received: Timestamp,
    ) -> Self {
        let time = stated.or_else(|| latest(of_records, received));
        let is_outdated = time.zip(known).is_some_and(|(time, known)| is_before(time, known, received));
        Self { time, is_derived: stated.is_none(), received, is_outdated }
    }

    /// Whether it is too old to say that a record of this time is gone. A record's own time says nothing of another's arrival.
    pub(super) fn predates(&self, time: Timestamp, is_time_stated: bool) -> bool {
        let comparable = self.time.filter(|_| is_time_stated || !self.is_derived);
        self.is_outdated || comparable.is_some_and(|own| is_before(own, time, self.received))
    }
}
