//! What a keyed source knows of one key, and so whether a record with it is news.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::order::{SnapshotAge, counts_against, is_before};
use super::teller::Teller;
use crate::engine::routing::{Journal, RouteKey};
use crate::model::{Content, Event, Key, Label, Position, Priority, Timestamp, now};

/// A former record is noted as seen again no more often than this.
const NOTING: SignedDuration = SignedDuration::from_mins(10);

/// A record, as far as it takes to tell whether it is news.
pub struct IncomingRecord {
    pub key: String,
    pub digest: String,
    /// If it comes from a peer. Versions alone then say what is news, and stand in place of digests.
    pub version: Option<i64>,
    /// The peer says that this version was published again.
    pub is_repeat: bool,
    pub time: Timestamp,
    pub is_time_stated: bool,
    pub received: Timestamp,
    pub expires: Option<Timestamp>,
}

/// The record that a keyed source holds for one key.
#[derive(Debug, Clone)]
pub struct CurrentRecord {
    /// That of the event which brought it.
    pub event: Position,
    pub source: Key,
    pub key: String,
    pub digest: String,
    pub time: Timestamp,
    pub is_time_stated: bool,
    pub expires: Option<Timestamp>,
    pub priority: Priority,
}

/// What one consumer of one subscription was last sent of a keyed record.
#[derive(Debug, Clone)]
pub struct SentRecord {
    /// That of the notification.
    pub position: Position,
    pub route: RouteKey,
    pub key: String,
    pub event: Position,
    /// The length of the event's content.
    pub size: usize,
    /// What the subscription made of the event, if it was not sent whole.
    pub made: Option<Content>,
    /// That under which it was sent.
    pub label: Label,
    pub priority: Priority,
}

/// A record that the source no longer holds, and that a polled feed may still have.
#[derive(Clone)]
pub struct Tombstone {
    pub source: Key,
    pub key: String,
    /// `None` until it has come, if its successor came first.
    pub digest: Option<String>,
    pub cause: TombstoneCause,
    pub last_seen: Timestamp,
}

/// Why a record is no longer held.
#[derive(Clone)]
pub enum TombstoneCause {
    /// It has passed its lifetime, or the peer that it came from has taken it back.
    Expired,
    /// By a request or by a snapshot. Only word from after this time brings it back.
    Removed(Timestamp),
    Superseded(Supersession),
}

#[derive(Clone)]
pub struct Supersession {
    /// That of the successor, if it is stated.
    pub time: Option<Timestamp>,
    /// The routes that got the record and then the successor. They also get any other that names the record.
    pub notified_routes: BTreeSet<RouteKey>,
}

/// What a record that is no news does to the current one.
#[derive(Default)]
pub(super) struct Renewal {
    /// It is a new report of the value, and not the last report again.
    pub is_row: bool,
    pub renews_lifetime: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub current: Option<CurrentRecord>,
    pub former: Option<Tombstone>,
    pub holdings: BTreeMap<RouteKey, SentRecord>,
}

impl SentRecord {
    /// Roughly what one takes in memory, beside its key and what was made.
    pub const BYTES: usize = 256;

    pub fn bytes(&self) -> usize {
        Self::BYTES + self.key.len() + self.made.as_ref().map_or(0, |made| made.bytes.len())
    }
}

impl IncomingRecord {
    pub fn is_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= self.received)
    }

    /// Of two times of arrival, the order of the commits decides: gateways' clocks differ.
    fn is_older_than(&self, current: &CurrentRecord) -> bool {
        is_before(self.time, current.time, self.received) && (self.is_time_stated || current.is_time_stated)
    }
}

impl State {
    /// The latest that has been here, of a peer's record.
    fn version(&self) -> Option<i64> {
        self.current.as_ref().map(|it| &it.digest).or_else(|| self.former.as_ref()?.digest.as_ref())?.parse().ok()
    }

    fn succession(&self) -> Option<&Supersession> {
        match (&self.current, &self.former) {
            (None, Some(Tombstone { cause: TombstoneCause::Superseded(succession), .. })) => Some(succession),
            _ => None,
        }
    }

    pub fn is_superseded(&self) -> bool {
        self.succession().is_some()
    }

    /// Whether its successor has come, and it has not.
    pub fn is_awaited(&self) -> bool {
        self.is_superseded() && self.former.as_ref().is_some_and(|it| it.digest.is_none())
    }

    /// Whether a record is no news. `batch` is the snapshot that has it, if one does.
    pub fn knows(&self, record: &IncomingRecord, batch: Option<&SnapshotAge>) -> bool {
        let stated = record.is_time_stated.then_some(record.time);
        match (&self.current, &self.former) {
            // The copy has passed its lifetime here, and word of its new one comes late.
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
            // A later snapshot has said that there is no such record. One whose time is only that of its latest record may
            // just have lost a newer record, so what it brings counts.
            (None, _) if batch.is_some_and(|it| it.is_outdated && !it.is_derived) => true,
            (None, Some(Tombstone { digest, cause: ending, .. })) => {
                let is_same = digest.as_ref() == Some(&record.digest);
                let compare = |time: Option<Timestamp>, end: Timestamp| {
                    time.filter(|time| counts_against(end, *time, record.received)).map(|time| time.cmp(&end))
                };
                match ending {
                    TombstoneCause::Expired => is_same && record.is_expired(),
                    // A snapshot says that its records hold at its own time, however old they are.
                    TombstoneCause::Removed(end) => compare(batch.map_or(stated, |it| it.time), *end)
                        .is_some_and(|order| order.is_lt() || (order.is_eq() && is_same)),
                    TombstoneCause::Superseded(Supersession { time, .. }) => {
                        match time.and_then(|end| compare(stated, end)) {
                            Some(order) => is_same || order.is_le(),
                            // With no times to go by, the first to come is the one that was superseded.
                            None => is_same || digest.is_none(),
                        }
                    }
                }
            }
            (None, None) => false,
        }
    }

    /// Notes a record that it [knows](Self::knows). An equal one sets the lifetime anew.
    pub fn renew(&mut self, record: &IncomingRecord, journal: &mut Journal) -> Renewal {
        let IncomingRecord { time, is_time_stated, expires, received, .. } = *record;
        let is_of_this_version = record.version.is_none() || (record.is_repeat && record.version == self.version());
        match (&mut self.current, &self.former) {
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
            (None, Some(former)) if former.digest.is_none() || received.duration_since(former.last_seen) > NOTING => {
                let digest = former.digest.clone().or_else(|| Some(record.digest.clone()));
                self.remember(Tombstone { digest, last_seen: received, ..former.clone() }, journal);
            }
            _ => {}
        }
        Renewal::default()
    }

    fn remember(&mut self, former: Tombstone, journal: &mut Journal) {
        journal.tombstones.insert((former.source, former.key.clone()), former.clone());
        self.former = Some(former);
    }

    /// Makes a record that is news the current one, unless it is past its lifetime already.
    pub fn take_in(
        &mut self,
        source: Key,
        record: &IncomingRecord,
        (event, priority): (Position, Priority),
        journal: &mut Journal,
    ) {
        let IncomingRecord { time, is_time_stated, expires, received, .. } = *record;
        let key = record.key.clone();
        let digest = record.digest.clone();
        if let Some(earlier) = self.current.take() {
            journal.end_record(earlier.event);
        }
        if record.is_expired() {
            return self.remember(
                Tombstone { source, key, digest: Some(digest), cause: TombstoneCause::Expired, last_seen: received },
                journal,
            );
        }
        let current = CurrentRecord { event, source, key, digest, time, is_time_stated, expires, priority };
        journal.records.inserted.insert(event, current.clone());
        self.current = Some(current);
    }

    /// Takes out the current record.
    pub fn give_up(&mut self, journal: &mut Journal) -> Option<CurrentRecord> {
        let current = self.current.take()?;
        let seen = now();
        journal.end_record(current.event);
        if current.expires.is_some_and(|end| end <= seen) {
            let CurrentRecord { source, key, digest, .. } = current.clone();
            self.remember(
                Tombstone { source, key, digest: Some(digest), cause: TombstoneCause::Expired, last_seen: seen },
                journal,
            );
        }
        Some(current)
    }

    /// Remembers a record that was just given up, so that nothing from up to `time` brings it back.
    pub fn note_removal(
        &mut self,
        CurrentRecord { source, key, digest, expires, .. }: CurrentRecord,
        time: Timestamp,
        journal: &mut Journal,
    ) {
        let seen = now();
        if expires.is_none_or(|end| end > seen) {
            self.remember(
                Tombstone { source, key, digest: Some(digest), cause: TombstoneCause::Removed(time), last_seen: seen },
                journal,
            );
        }
    }

    /// As [`Self::give_up`], for a peer's record. An earlier version that comes later, by another path, is then no news.
    /// The current version itself is taken back, and may come again.
    pub fn give_up_before(
        &mut self,
        (source, key): (Key, String),
        version: i64,
        journal: &mut Journal,
    ) -> Option<CurrentRecord> {
        match self.version().cmp(&Some(version)) {
            Ordering::Greater => return None,
            Ordering::Equal => return self.give_up(journal),
            Ordering::Less => {}
        }
        let current = self.give_up(journal);
        let digest = Some(version.saturating_sub(1).to_string());
        self.remember(Tombstone { source, key, digest, cause: TombstoneCause::Expired, last_seen: now() }, journal);
        current
    }

    /// Tells those who hold the record of the event that removes it.
    pub fn tell_of(&mut self, removal: Event, teller: &mut Teller<'_>) {
        let label = removal.label.clone();
        let position = teller.journal.append(removal, []);
        self.holdings.retain(|_, holding| !teller.withdraw(holding, position, &label));
    }

    /// The routes that a record which supersedes this one is sent to.
    pub fn audience(&self) -> impl Iterator<Item = RouteKey> {
        self.holdings.keys().chain(self.succession().into_iter().flat_map(|it| &it.notified_routes)).copied()
    }

    /// Makes it a former record. `told` are those of its routes that were sent the successor.
    pub fn supersede(
        &mut self,
        (source, key): (Key, String),
        by: &IncomingRecord,
        told: BTreeSet<RouteKey>,
        journal: &mut Journal,
    ) {
        let digest = self.give_up(journal).map(|it| it.digest).or_else(|| self.former.take()?.digest);
        let digest = by.version.map(|version| version.to_string()).or(digest);
        let ending = TombstoneCause::Superseded(Supersession {
            time: by.is_time_stated.then_some(by.time),
            notified_routes: told,
        });
        self.remember(Tombstone { source, key, digest, cause: ending, last_seen: by.received }, journal);
    }
}
