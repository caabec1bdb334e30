//! Gives compositions and patterns their inputs, and commits what they make.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::Readers;
use crate::compose::Fate;
use crate::metrics::Count;
use crate::model::{Key, Label, Limits, Owner, Position, Result, now};
use crate::routing::{Follower, Grief, Reading, Routed, Snapshot, Taken, Yield};
use crate::workers;

/// How long one reader works before the next has its turn.
const SLICE: Duration = Duration::from_millis(50);
/// An event may have arrived and not be committed yet, so the clock is taken to be this much behind.
const GRACE: Duration = Duration::from_millis(250);
/// All readers of one owner together may hold this many times what one may.
const OWNERS_SHARE: usize = 4;

/// What this gateway holds in memory. It is thrown away whenever a step fails to commit.
#[derive(Default)]
pub struct Following {
    followers: BTreeMap<Key, Follower>,
    /// The value of the counter of commits that its memory belongs to. Another gateway's commit makes it outdated.
    turn: Option<i64>,
    /// The readers are served in a round, which goes on after this one.
    last: Key,
    /// Where the registry stood when the followers were last held against it.
    checked: Position,
}

/// One step's work, which moves to another thread and back.
struct Work {
    followers: BTreeMap<Key, Follower>,
    snapshot: Arc<Snapshot>,
    limits: Limits,
    public_url: String,
    /// What each owner's followers hold.
    held: HashMap<Owner, usize>,
    out: Yield,
}

impl Work {
    /// Runs one follower. If it panics, it loses those inputs, so that it cannot hold up the others for ever.
    fn with(&mut self, key: Key, inputs: &[Taken], work: impl FnOnce(&mut Follower, &Reading<'_>, &mut Yield)) {
        let Self { followers, snapshot, limits, public_url, held, out } = self;
        let dropped = inputs.iter().map(|taken| (taken.position, Fate::Dropped));
        let Some(follower) = followers.get_mut(&key) else { return out.fates.extend(dropped) };
        let held = held.entry(follower.owner.clone()).or_default();
        let of_others = held.saturating_sub(follower.bytes());
        let bytes = limits.window_bytes.min(limits.window_bytes.saturating_mul(OWNERS_SHARE).saturating_sub(of_others));
        let reading = Reading { snapshot, limits, public_url, bytes, deadline: Instant::now() + SLICE };
        let outcome = catch_unwind(AssertUnwindSafe(|| work(follower, &reading, out)));
        *held = of_others + follower.bytes();
        if outcome.is_err() {
            followers.remove(&key);
            out.fates.extend(dropped);
            out.griefs.push(Grief::new(key, "it failed inside the gateway, and lost some events", &Label::default()));
        }
    }

    async fn run(mut self, work: impl FnOnce(&mut Self) + Send + 'static) -> Result<Self> {
        workers::at_once(move || {
            work(&mut self);
            Ok(self)
        })
        .await
    }

    /// Makes a follower, and gives it again what it held.
    async fn restore(mut self, key: Key, readers: &Readers<'_>) -> Result<Self> {
        self = self
            .run(move |work| {
                work.followers.extend(Follower::of(key, &work.snapshot, &work.limits).map(|follower| (key, follower)))
            })
            .await?;
        let mut after = Position::default();
        loop {
            let (inputs, has_more) = readers.replica.store.held_inputs(key, after).await?;
            after = inputs.last().map_or(after, |taken| taken.position);
            let take = move |work: &mut Self| {
                work.with(key, &inputs, |follower, reading, out| {
                    follower.take(&inputs, reading, out);
                    if !has_more {
                        follower.resume(reading, out);
                    }
                })
            };
            self = self.run(take).await?;
            if !has_more {
                return Ok(self);
            }
        }
    }
}

/// Routes what the readers have made. One that cannot be routed is left out, and its reader's owner is told.
fn route(events: &mut Vec<Routed>, snapshot: &Snapshot, limits: &Limits, griefs: &mut Vec<Grief>) {
    let mut count = 0;
    events.retain_mut(|routed| {
        let (outcome, event) = (snapshot.route_derived(routed, limits), &routed.event);
        if let (Err(error), Some(stamp)) = (&outcome, snapshot.stamp(event.kind.origin(), &event.source)) {
            griefs.push(Grief::new(stamp.key, format!("a composite was left out: {error}"), &event.label));
        }
        count += 1;
        if count > Routed::MOST_GRAPHS_KEPT {
            routed.let_go();
        }
        outcome.is_ok()
    });
}

impl Following {
    /// While no reader has an input. The next step finds out whether what is left still holds.
    pub fn rest(&mut self, snapshot: &Snapshot) {
        if std::mem::replace(&mut self.checked, snapshot.position) != snapshot.position {
            self.followers.retain(|_, follower| follower.is_current(snapshot));
        }
    }

    /// Says whether there may be more to do at once.
    pub async fn step(&mut self, readers: &Readers<'_>, turn: i64) -> Result<bool> {
        let store = &readers.replica.store;
        let clock = now().checked_sub(GRACE).unwrap_or_else(|_| now());
        let (inputs, has_more) = store.waiting_inputs(self.last).await?;
        let was_at_the_start = self.last == Key::default();
        self.last = inputs.last().filter(|_| has_more).map(|taken| taken.input.reader).unwrap_or_default();
        // After the inputs, so that it knows their readers.
        let snapshot = if inputs.is_empty() && self.turn == Some(turn) {
            readers.replica.cached()
        } else {
            readers.replica.fresh().await?
        };

        let mut followers = std::mem::take(&mut self.followers);
        let mut missing = BTreeSet::new();
        if self.turn.take() != Some(turn) {
            followers.clear();
            missing.extend(store.readers_with_inputs().await?);
        } else if std::mem::replace(&mut self.checked, snapshot.position) != snapshot.position {
            missing.extend(followers.extract_if(.., |_, follower| !follower.is_current(&snapshot)).map(|(key, _)| key));
        }
        missing.extend(inputs.iter().map(|taken| taken.input.reader).filter(|key| !followers.contains_key(key)));
        let mut due = Vec::new();
        for (key, follower) in &followers {
            if follower.is_due(&snapshot, clock) && !store.has_waiting(*key).await? {
                due.push(*key);
            }
        }
        if inputs.is_empty() && missing.is_empty() && due.is_empty() {
            (self.followers, self.turn) = (followers, Some(turn));
            return Ok(!was_at_the_start);
        }

        let mut held = HashMap::new();
        for follower in followers.values() {
            *held.entry(follower.owner.clone()).or_default() += follower.bytes();
        }
        let limits = readers.replica.limits;
        let public_url = readers.delivery.settings.public_url.clone();
        let mut work = Work { followers, snapshot, limits, public_url, held, out: Yield::default() };
        for key in missing {
            work = work.restore(key, readers).await?;
        }
        let take = move |work: &mut Work| {
            for inputs in inputs.chunk_by(|one, other| one.input.reader == other.input.reader) {
                work.with(inputs[0].input.reader, inputs, |follower, reading, out| follower.take(inputs, reading, out));
            }
            for key in due {
                work.with(key, &[], |follower, reading, out| follower.pass_time(clock, reading, out));
            }
        };
        let Work { followers, snapshot, out, .. } = work.run(take).await?;
        if commit(readers, turn, snapshot, out).await? {
            (self.followers, self.turn) = (followers, Some(turn + 1));
        }
        Ok(true)
    }
}

/// Says whether it was still this gateway's turn.
async fn commit(
    readers: &Readers<'_>,
    turn: i64,
    basis: Arc<Snapshot>,
    Yield { fates, events, mut griefs, late }: Yield,
) -> Result<bool> {
    let mut events = readers.replica.store.with_ancestors(events, &basis).await?;
    let limits = readers.replica.limits;
    let snapshot = Arc::clone(&basis);
    (events, griefs) = workers::at_once(move || {
        route(&mut events, &snapshot, &limits, &mut griefs);
        Ok((events, griefs))
    })
    .await?;

    let mut transaction = readers.registry.begin(None).await?;
    if !transaction.log.settle_inputs(turn, &fates).await? {
        return Ok(false);
    }
    let (snapshot, mut journal) = (Arc::clone(&transaction.before), transaction.log.journal());
    let (journal, griefs) = workers::at_once(move || {
        let is_up_to_date = snapshot.position == basis.position
            || (Arc::ptr_eq(&snapshot.knowledge, &basis.knowledge)
                && snapshot.reroute(&mut events, basis.position, &limits).is_ok());
        if !is_up_to_date {
            route(&mut events, &snapshot, &limits, &mut griefs);
        }
        events.into_iter().for_each(|routed| journal.append_routed(routed));
        Ok((journal, griefs))
    })
    .await?;
    transaction.log.write(&journal).await?;
    let mut journals = vec![journal];
    let troubles: Vec<_> = griefs.iter().map(|grief| grief.label.clone()).collect();
    // An owner is told only of each reader's first.
    let mut told = BTreeSet::new();
    for grief in griefs.into_iter().filter(|grief| told.insert(grief.reader)) {
        if let Some(journal) = transaction.report(grief)? {
            transaction.log.write(&journal).await?;
            journals.push(journal);
        }
    }
    let snapshot = transaction.commit().await?;

    journals.iter().for_each(|journal| readers.delivery.wake_for(&snapshot, journal));
    for (labels, count) in [(late, Count::Late), (troubles, Count::Troubles)] {
        for label in &labels {
            readers.delivery.settings.metrics.record(Some(label), |traffic| traffic.add(count, 1));
        }
    }
    Ok(true)
}
