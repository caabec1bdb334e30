//! The state of one key of a keyed source, and the rules for whether an incoming record is a change.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::emitter::ChangeEmitter;
use super::order::{SnapshotAge, counts_against, is_before};
use crate::engine::routing::journal::{CurrentRecord, Journal, SentRecord, Supersession, Tombstone, TombstoneCause};
use crate::engine::routing::routes::RouteKey;
use crate::model::{Event, Key, Position, Priority, Timestamp, now};

/// A tombstone's `last_seen` is written no more often than this.
const LAST_SEEN_INTERVAL: SignedDuration = SignedDuration::from_mins(10);

/// The parts of a published record that decide whether it is a change.
pub struct IncomingRecord {
    pub key: String,
    pub digest: String,
    /// Set if the record comes from a peer. The version alone then decides what is a change, and is stored in place of
    /// the digest.
    pub version: Option<i64>,
    /// Whether the peer says that this version was published again.
    pub is_repeat: bool,
    pub time: Timestamp,
    pub is_time_stated: bool,
    pub received: Timestamp,
    pub expires: Option<Timestamp>,
}

/// The effect of a record that is not a change.
#[derive(Default)]
pub(super) struct Renewal {
    /// Whether the record is a new report of the same value, rather than a duplicate of the last report. Only a new
    /// report is a row for patterns.
    pub is_row: bool,
    pub renews_lifetime: bool,
}

/// All that is known about one key. The tombstone counts only while there is no current record.
#[derive(Default)]
pub(super) struct KeyState {
    pub current: Option<CurrentRecord>,
    pub tombstone: Option<Tombstone>,
    pub sent_records: BTreeMap<RouteKey, SentRecord>,
}

impl IncomingRecord {
    /// Whether the record was past its lifetime when it arrived.
    pub fn is_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= self.received)
    }

    /// Whether the record is older than the current one. If neither states a time, the order of the commits decides,
    /// because gateways' clocks differ.
    fn is_older_than(&self, current: &CurrentRecord) -> bool {
        is_before(self.time, current.time, self.received) && (self.is_time_stated || current.is_time_stated)
    }
}

impl KeyState {
    /// For a peer's record, the latest version that has arrived here.
    fn version(&self) -> Option<i64> {
        self.current.as_ref().map(|it| &it.digest).or_else(|| self.tombstone.as_ref()?.digest.as_ref())?.parse().ok()
    }

    fn supersession(&self) -> Option<&Supersession> {
        match (&self.current, &self.tombstone) {
            (None, Some(Tombstone { cause: TombstoneCause::Superseded(supersession), .. })) => Some(supersession),
            _ => None,
        }
    }

    pub fn is_superseded(&self) -> bool {
        self.supersession().is_some()
    }

    /// Whether the record's successor has arrived, but the record itself has not.
    pub fn is_superseded_before_arrival(&self) -> bool {
        self.is_superseded() && self.tombstone.as_ref().is_some_and(|it| it.digest.is_none())
    }

    /// Whether a record is no change: it is a duplicate, is outdated, or has been removed or superseded. `batch` is
    /// given if the record is part of a snapshot.
    pub fn is_known(&self, record: &IncomingRecord, batch: Option<&SnapshotAge>) -> bool {
        let stated = record.is_time_stated.then_some(record.time);
        match (&self.current, &self.tombstone) {
            // The copy has expired here, and the repeat that extends its lifetime arrives late.
            (None, Some(Tombstone { cause: TombstoneCause::Expired, .. }))
                if record.is_repeat && !record.is_expired() =>
            {
                record.version < self.version()
            }
            _ if record.version.is_some() => record.version <= self.version(),
            (Some(current), _) => {
                let revives = current.expires.is_some_and(|end| end <= record.received) && !record.is_expired();
                record.is_older_than(current) || (record.digest == current.digest && !revives)
            }
            // A later snapshot has said that there is no such record. This does not apply if the batch's time is
            // derived from its records. Such a batch may only look old because it has lost its newest record.
            (None, _) if batch.is_some_and(|it| it.is_outdated && !it.is_derived) => true,
            (None, Some(Tombstone { digest, cause, .. })) => {
                let is_same = digest.as_ref() == Some(&record.digest);
                let compare = |time: Option<Timestamp>, end: Timestamp| {
                    time.filter(|time| counts_against(end, *time, record.received)).map(|time| time.cmp(&end))
                };
                match cause {
                    TombstoneCause::Expired => is_same && record.is_expired(),
                    // A snapshot says that its records hold at its own time, however old they are.
                    TombstoneCause::Removed(end) => compare(batch.map_or(stated, |it| it.time), *end)
                        .is_some_and(|order| order.is_lt() || (order.is_eq() && is_same)),
                    TombstoneCause::Superseded(Supersession { time, .. }) => {
                        match time.and_then(|end| compare(stated, end)) {
                            Some(order) => is_same || order.is_le(),
                            // Without times to compare, the first record to arrive is taken to be the superseded one.
                            None => is_same || digest.is_none(),
                        }
                    }
                }
            }
            (None, None) => false,
        }
    }

    /// Applies a record that [is known](Self::is_known). If it equals the current record, it updates that record's time
    /// and lifetime.
    pub fn renew(&mut self, record: &IncomingRecord, journal: &mut Journal) -> Renewal {
        let IncomingRecord { time, is_time_stated, expires, received, .. } = *record;
        let is_of_this_version = record.version.is_none() || (record.is_repeat && record.version == self.version());
        match (&mut self.current, &self.tombstone) {
            (Some(current), _) if is_of_this_version && !record.is_older_than(current) => {
                let has_moved = is_time_stated && time != current.time;
                let renewal =
                    Renewal { is_row: has_moved || !is_time_stated, renews_lifetime: expires != current.expires };
                if has_moved || renewal.renews_lifetime {
                    *current = CurrentRecord { time, is_time_stated, expires, ..current.clone() };
                    journal.records.delete(current.event);
                    journal.records.inserted.insert(current.event, current.clone());
                }
                return renewal;
            }
            _ if record.version.is_some() => {}
            (None, Some(tombstone))
                if tombstone.digest.is_none() || received.duration_since(tombstone.last_seen) > LAST_SEEN_INTERVAL =>
            {
                let digest = tombstone.digest.clone().or_else(|| Some(record.digest.clone()));
                self.set_tombstone(Tombstone { digest, last_seen: received, ..tombstone.clone() }, journal);
            }
            _ => {}
        }
        Renewal::default()
    }

    fn set_tombstone(&mut self, tombstone: Tombstone, journal: &mut Journal) {
        journal.tombstones.insert((tombstone.source, tombstone.key.clone()), tombstone.clone());
        self.tombstone = Some(tombstone);
    }

    /// Makes a changed record the current one. If it has already expired, it leaves a tombstone instead.
    pub fn set_current(
        &mut self,
        source: Key,
        record: &IncomingRecord,
        event: Position,
        priority: Priority,
        journal: &mut Journal,
    ) {
        let IncomingRecord { time, is_time_stated, expires, received, .. } = *record;
        let key = record.key.clone();
        let digest = record.digest.clone();
        if let Some(earlier) = self.current.take() {
            journal.end_record(&earlier);
        }
        if record.is_expired() {
            return self.set_tombstone(
                Tombstone { source, key, digest: Some(digest), cause: TombstoneCause::Expired, last_seen: received },
                journal,
            );
        }
        let current =
            CurrentRecord { event, source, key, digest, event_time: time, time, is_time_stated, expires, priority };
        journal.records.inserted.insert(event, current.clone());
        self.current = Some(current);
    }

    /// Removes the current record. If that has expired, it leaves a tombstone.
    pub fn remove_current(&mut self, journal: &mut Journal) -> Option<CurrentRecord> {
        let current = self.current.take()?;
        let last_seen = now();
        journal.end_record(&current);
        if current.expires.is_some_and(|end| end <= last_seen) {
            let CurrentRecord { source, key, digest, .. } = current.clone();
            self.set_tombstone(
                Tombstone { source, key, digest: Some(digest), cause: TombstoneCause::Expired, last_seen },
                journal,
            );
        }
        Some(current)
    }

    /// Leaves a tombstone for a record that was just removed, so that nothing dated up to `time` brings it back.
    pub fn record_removal(
        &mut self,
        CurrentRecord { source, key, digest, expires, .. }: CurrentRecord,
        time: Timestamp,
        journal: &mut Journal,
    ) {
        let last_seen = now();
        if expires.is_none_or(|end| end > last_seen) {
            self.set_tombstone(
                Tombstone { source, key, digest: Some(digest), cause: TombstoneCause::Removed(time), last_seen },
                journal,
            );
        }
    }

    /// Like [`Self::remove_current`], for a peer's record. An earlier version that arrives later by another path is
    /// then no change. If `version` is the current one, the record is only withdrawn, and may arrive again.
    pub fn remove_versions_before(
        &mut self,
        (source, key): (Key, String),
        version: i64,
        journal: &mut Journal,
    ) -> Option<CurrentRecord> {
        match self.version().cmp(&Some(version)) {
            Ordering::Greater => return None,
            Ordering::Equal => return self.remove_current(journal),
            Ordering::Less => {}
        }
        let current = self.remove_current(journal);
        let digest = Some(version.saturating_sub(1).to_string());
        self.set_tombstone(
            Tombstone { source, key, digest, cause: TombstoneCause::Expired, last_seen: now() },
            journal,
        );
        current
    }

    /// Logs the event that removes the record, and notifies the routes that were sent the record.
    pub fn emit_removal(&mut self, removal: Event, emitter: &mut ChangeEmitter<'_>) {
        let label = removal.label.clone();
        let position = emitter.journal.append(removal, []);
        self.sent_records.retain(|_, sent| !emitter.withdraw(sent, position, &label));
    }

    /// The routes that must be notified of a record which supersedes this one.
    pub fn routes_to_notify(&self) -> impl Iterator<Item = RouteKey> {
        self.sent_records.keys().chain(self.supersession().into_iter().flat_map(|it| &it.notified_routes)).copied()
    }

    /// Replaces the record with a tombstone. `notified_routes` are those of its routes that were sent the successor.
    pub fn supersede(
        &mut self,
        (source, key): (Key, String),
        by: &IncomingRecord,
        notified_routes: BTreeSet<RouteKey>,
        journal: &mut Journal,
    ) {
        let digest = self.remove_current(journal).map(|it| it.digest).or_else(|| self.tombstone.take()?.digest);
        let digest = by.version.map(|version| version.to_string()).or(digest);
        let cause =
            TombstoneCause::Superseded(Supersession { time: by.is_time_stated.then_some(by.time), notified_routes });
        self.set_tombstone(Tombstone { source, key, digest, cause, last_seen: by.received }, journal);
    }
}
