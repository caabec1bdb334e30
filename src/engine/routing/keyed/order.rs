//! Ordering records and snapshots in time, although their publishers' clocks may be wrong.

use jiff::SignedDuration;

use crate::model::Timestamp;

/// How far a publisher's clock may run ahead of the gateway's, and still be taken as right.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// Whether `time` is later than the time of arrival, by more than the allowed clock skew.
pub fn is_in_future(time: Timestamp, received: Timestamp) -> bool {
    time.duration_since(received) > MAX_CLOCK_SKEW
}

/// Whether a `known` time can make something outdated that is dated `time` and arrived at `received`.
///
/// A known time in the future counts only against a time that is nearer to it than to the present. So a feed that is
/// dated ahead throughout, such as a forecast, keeps its order, while a single wrong date blocks nothing.
pub(super) fn counts_against(known: Timestamp, time: Timestamp, received: Timestamp) -> bool {
    !is_in_future(known, received) || known.duration_since(time) < time.duration_since(received)
}

/// Whether `time` is before a `known` time that [counts against it](counts_against).
pub(super) fn is_before(time: Timestamp, known: Timestamp, received: Timestamp) -> bool {
    time < known && counts_against(known, time, received)
}

/// The latest of the times. Those in the future are ignored, unless all are in the future.
pub(super) fn latest(times: impl Iterator<Item = Timestamp>, received: Timestamp) -> Option<Timestamp> {
    times.max_by_key(|time| (!is_in_future(*time, received), *time))
}

/// The time at which a batch that is published with `snapshot=true` was true.
#[derive(Clone, Copy)]
pub struct SnapshotAge {
    /// `None` if neither the request nor a record states a time. The snapshot then counts as true now.
    pub(super) time: Option<Timestamp>,
    /// Whether the time is that of the latest record, because the request states none.
    pub(super) is_derived: bool,
    pub(super) received: Timestamp,
    /// Whether the source has already had a later snapshot.
    pub(super) is_outdated: bool,
}

impl SnapshotAge {
    /// `stated` is the request's time, and `of_records` are the times that its records state. `known` is the time of
    /// the source's latest snapshot so far.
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

    /// Whether the snapshot is too old to remove a record with this time. A time that is derived from records cannot be
    /// compared with another record's time of arrival.
    pub(super) fn predates(&self, time: Timestamp, is_time_stated: bool) -> bool {
        let comparable = self.time.filter(|_| is_time_stated || !self.is_derived);
        self.is_outdated || comparable.is_some_and(|own| is_before(own, time, self.received))
    }
}
