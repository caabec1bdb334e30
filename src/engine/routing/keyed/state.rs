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
pub struct Sighting {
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
pub struct Current {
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
pub struct Holding {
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
pub struct Former {
    pub source: Key,
    pub key: String,
    /// `None` until it has come, if its successor came first.
    pub digest: Option<String>,
    pub ending: Ending,
    pub seen: Timestamp,
}

/// Why a record is no longer held.
#[derive(Clone)]
pub enum Ending {
    /// It has passed its lifetime, or the peer that it came from has taken it back.
    Expired,
    /// By a request or by a snapshot. Only word from after this time brings it back.
    Removed(Timestamp),
    Superseded(Succession),
}

#[derive(Clone)]
pub struct Succession {
    /// That of the successor, if it is stated.
    pub time: Option<Timestamp>,
    /// The routes that got the record and then the successor. They also get any other that names the record.
    pub told: BTreeSet<RouteKey>,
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
    pub current: Option<Current>,
    pub former: Option<Former>,
    pub holdings: BTreeMap<RouteKey, Holding>,
}

impl Holding {
    /// Roughly what one takes in memory, beside its key and what was made.
    pub const BYTES: usize = 256;

    pub fn bytes(&self) -> usize {
        Self::BYTES + self.key.len() + self.made.as_ref().map_or(0, |made| made.bytes.len())
    }
}

impl Sighting {
    pub fn is_stale(&self) -> bool {
        self.expires.is_some_and(|end| end <= self.received)
    }

    /// Of two times of arrival, the order of the commits decides: gateways' clocks differ.
    fn is_older_than(&self, current: &Current) -> bool {
        is_before(self.time, current.time, self.received) && (self.is_time_stated || current.is_time_stated)
    }
}

impl State {
    /// The latest that has been here, of a peer's record.
    fn version(&self) -> Option<i64> {
        self.current.as_ref().map(|it| &it.digest).or_else(|| self.former.as_ref()?.digest.as_ref())?.parse().ok()
    }

    fn succession(&self) -> Option<&Succession> {
        match (&self.current, &self.former) {
            (None, Some(Former { ending: Ending::Superseded(succession), .. })) => Some(succession),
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
    pub fn knows(&self, record: &Sighting, batch: Option<&SnapshotAge>) -> bool {
        let stated = record.is_time_stated.then_some(record.time);
        match (&self.current, &self.former) {
            // The copy has passed its lifetime here, and word of its new one comes late.
            (None, Some(Former { ending: Ending::Expired, .. })) if record.is_repeat && !record.is_stale() => {
                record.version < self.version()
            }
            _ if record.version.is_some() => record.version <= self.version(),
            (Some(current), _) => {
                let revives = current.expires.is_some_and(|end| end <= record.received) && !record.is_stale();
                record.is_older_than(current) || (record.digest == current.digest && !revives)
            }
            // A later snapshot has said that there is no such record. One whose time is only that of its latest record may
            // just have lost a newer record, so what it brings counts.
            (None, _) if batch.is_some_and(|it| it.is_outdated && !it.is_derived) => true,
            (None, Some(Former { digest, ending, .. })) => {
                let is_same = digest.as_ref() == Some(&record.digest);
                let compare = |time: Option<Timestamp>, end: Timestamp| {
                    time.filter(|time| counts_against(end, *time, record.received)).map(|time| time.cmp(&end))
                };
                match ending {
                    Ending::Expired => is_same && record.is_stale(),
                    // A snapshot says that its records hold at its own time, however old they are.
                    Ending::Removed(end) => compare(batch.map_or(stated, |it| it.time), *end)
                        .is_some_and(|order| order.is_lt() || (order.is_eq() && is_same)),
                    Ending::Superseded(Succession { time, .. }) => match time.and_then(|end| compare(stated, end)) {
                        Some(order) => is_same || order.is_le(),
                        // With no times to go by, the first to come is the one that was superseded.
                        None => is_same || digest.is_none(),
                    },
                }
            }
            (None, None) => false,
        }
    }

    /// Notes a record that it [knows](Self::knows). An equal one sets the lifetime anew.
    pub fn renew(&mut self, record: &Sighting, journal: &mut Journal) -> Renewal {
        let Sighting { time, is_time_stated, expires, received, .. } = *record;
        let is_of_this_version = record.version.is_none() || (record.is_repeat && record.version == self.version());
        match (&mut self.current, &self.former) {
            (Some(current), _) if is_of_this_version && !record.is_older_than(current) => {
                let has_moved = is_time_stated && time != current.time;
                let renewal =
                    Renewal { is_row: has_moved || !is_time_stated, renews_lifetime: expires != current.expires };
                if has_moved || renewal.renews_lifetime {
                    *current = Current { time, is_time_stated, expires, ..current.clone() };
                    journal.records.delete(current.event);
                    journal.records.inserted.insert(current.event, current.clone());
                }
                return renewal;
            }
            _ if record.version.is_some() => {}
            (None, Some(former)) if former.digest.is_none() || received.duration_since(former.seen) > NOTING => {
                let digest = former.digest.clone().or_else(|| Some(record.digest.clone()));
                self.remember(Former { digest, seen: received, ..former.clone() }, journal);
            }
            _ => {}
        }
        Renewal::default()
    }

    fn remember(&mut self, former: Former, journal: &mut Journal) {
        journal.former.insert((former.source, former.key.clone()), former.clone());
        self.former = Some(former);
    }

    /// Makes a record that is news the current one, unless it is past its lifetime already.
    pub fn take_in(
        &mut self,
        source: Key,
        record: &Sighting,
        (event, priority): (Position, Priority),
        journal: &mut Journal,
    ) {
        let Sighting { time, is_time_stated, expires, received, .. } = *record;
        let key = record.key.clone();
        let digest = record.digest.clone();
        if let Some(earlier) = self.current.take() {
            journal.end_record(earlier.event);
        }
        if record.is_stale() {
            return self.remember(
                Former { source, key, digest: Some(digest), ending: Ending::Expired, seen: received },
                journal,
            );
        }
        let current = Current { event, source, key, digest, time, is_time_stated, expires, priority };
        journal.records.inserted.insert(event, current.clone());
        self.current = Some(current);
    }

    /// Takes out the current record.
    pub fn give_up(&mut self, journal: &mut Journal) -> Option<Current> {
        let current = self.current.take()?;
        let seen = now();
        journal.end_record(current.event);
        if current.expires.is_some_and(|end| end <= seen) {
            let Current { source, key, digest, .. } = current.clone();
            self.remember(Former { source, key, digest: Some(digest), ending: Ending::Expired, seen }, journal);
        }
        Some(current)
    }

    /// Remembers a record that was just given up, so that nothing from up to `time` brings it back.
    pub fn note_removal(
        &mut self,
        Current { source, key, digest, expires, .. }: Current,
        time: Timestamp,
        journal: &mut Journal,
    ) {
        let seen = now();
        if expires.is_none_or(|end| end > seen) {
            self.remember(Former { source, key, digest: Some(digest), ending: Ending::Removed(time), seen }, journal);
        }
    }

    /// As [`Self::give_up`], for a peer's record. An earlier version that comes later, by another path, is then no news.
    /// The current version itself is taken back, and may come again.
    pub fn give_up_before(
        &mut self,
        (source, key): (Key, String),
        version: i64,
        journal: &mut Journal,
    ) -> Option<Current> {
        match self.version().cmp(&Some(version)) {
            Ordering::Greater => return None,
            Ordering::Equal => return self.give_up(journal),
            Ordering::Less => {}
        }
        let current = self.give_up(journal);
        let digest = Some(version.saturating_sub(1).to_string());
        self.remember(Former { source, key, digest, ending: Ending::Expired, seen: now() }, journal);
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
        self.holdings.keys().chain(self.succession().into_iter().flat_map(|it| &it.told)).copied()
    }

    /// Makes it a former record. `told` are those of its routes that were sent the successor.
    pub fn supersede(
        &mut self,
        (source, key): (Key, String),
        by: &Sighting,
        told: BTreeSet<RouteKey>,
        journal: &mut Journal,
    ) {
        let digest = self.give_up(journal).map(|it| it.digest).or_else(|| self.former.take()?.digest);
        let digest = by.version.map(|version| version.to_string()).or(digest);
        let ending = Ending::Superseded(Succession { time: by.is_time_stated.then_some(by.time), told });
        self.remember(Former { source, key, digest, ending, seen: by.received }, journal);
    }
}
