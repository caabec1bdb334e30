//! Gives compositions and patterns their inputs, and commits what they make.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::{Definitions, StreamRunner};
use crate::broker::commit::{EventBatch, LogTransaction, RecordKeys};
use crate::engine::patterns::InputState;
use crate::engine::routing::{
    FanOutBudget, Retirement, RoutedEvent, Snapshot, StoredInput, StreamContext, StreamFault, StreamOutput,
    StreamProcessor,
};
use crate::model::{Error, EventKind, Key, Label, Limits, Owner, Position, Result, now};
use crate::runtime::metrics::Count;
use crate::runtime::workers;

/// How long one reader works before the next has its turn.
const SLICE: Duration = Duration::from_millis(50);
/// An event may have arrived and not be committed yet, so the clock is taken to be this much behind.
const GRACE: Duration = Duration::from_millis(250);
/// All readers of one owner together may hold this many times what one may.
const OWNERS_SHARE: usize = 4;

/// What this gateway holds in memory. It is thrown away whenever a step fails to commit.
#[derive(Default)]
pub struct Following {
    followers: BTreeMap<Key, StreamProcessor>,
    /// The value of the counter of commits that its memory belongs to. Another gateway's commit makes it outdated.
    turn: Option<i64>,
    /// The readers are served in a round, which goes on after this one.
    last: Key,
}

/// One step's work, which moves to another thread and back.
struct Work {
    followers: BTreeMap<Key, StreamProcessor>,
    snapshot: Arc<Snapshot>,
    limits: Limits,
    public_url: String,
    out: StreamOutput,
}

impl Work {
    /// Runs one follower. If it panics, it loses those inputs, so that it cannot hold up the others for ever.
    fn with(
        &mut self,
        key: Key,
        inputs: &[StoredInput],
        work: impl FnOnce(&mut StreamProcessor, &StreamContext<'_>, &mut StreamOutput),
    ) {
        let Self { followers, snapshot, limits, public_url, out } = self;
        let dropped = inputs.iter().map(|taken| (taken.position, InputState::Dropped));
        let Some(follower) = followers.get_mut(&key) else { return out.fates.extend(dropped) };
        let reading = StreamContext { snapshot, limits, public_url, deadline: Instant::now() + SLICE };
        let outcome = catch_unwind(AssertUnwindSafe(|| work(follower, &reading, out)));
        if outcome.is_err() {
            followers.remove(&key);
            out.fates.extend(dropped);
            out.faults.push(StreamFault::new(
                key,
                "it failed inside the gateway, and lost some events",
                &Label::default(),
            ));
        }
    }

    /// Gives up the most secret of what an owner's followers hold, from the largest first, until they fit their share.
    fn enforce_share(&mut self, owner: &Owner) {
        let Self { followers, snapshot, limits, public_url, out } = self;
        let reading = StreamContext { snapshot, limits, public_url, deadline: Instant::now() };
        let mut owned: Vec<_> = followers.values_mut().filter(|follower| follower.owner() == owner).collect();
        let mut griefs = HashMap::new();
        while owned.iter().map(|follower| follower.bytes()).sum::<usize>()
            > limits.window_bytes.saturating_mul(OWNERS_SHARE)
            && let Some(follower) =
                owned.iter_mut().max_by_key(|follower| (follower.height(snapshot), follower.bytes()))
            && let Some(grief) = follower.evict(&reading, &mut out.fates)
        {
            griefs.insert(grief.processor, grief);
        }
        out.faults.extend(griefs.into_values());
    }

    /// Gives one follower new inputs.
    fn take(&mut self, inputs: &[StoredInput]) {
        let key = inputs[0].input.processor;
        self.with(key, inputs, |follower, reading, out| follower.process(inputs, reading, out));
        if let Some(owner) = self.followers.get(&key).map(|follower| follower.owner().clone()) {
            self.enforce_share(&owner);
        }
    }

    async fn run(mut self, work: impl FnOnce(&mut Self) + Send + 'static) -> Result<Self> {
        workers::run_unqueued(move || {
            work(&mut self);
            Ok(self)
        })
        .await
    }

    /// Makes a follower, and gives it again what it held.
    async fn restore(mut self, key: Key, definitions: &Definitions, readers: &StreamRunner<'_>) -> Result<Self> {
        let definition = definitions.get(key, &self.snapshot);
        self = self
            .run(move |work| {
                let follower = definition.and_then(|it| StreamProcessor::new(it, &work.snapshot, &work.limits));
                work.followers.extend(follower.map(|follower| (key, follower)))
            })
            .await?;
        let mut after = Position::default();
        loop {
            let (mut inputs, has_more) = readers.replica.store.held_inputs(key, after).await?;
            relabel(&mut inputs, &self.snapshot, readers).await?;
            after = inputs.last().map_or(after, |taken| taken.position);
            let take = move |work: &mut Self| {
                work.with(key, &inputs, |follower, reading, out| {
                    follower.process(&inputs, reading, out);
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

/// An input that is a composite has the labels that the terms of its ancestors have now.
async fn relabel(inputs: &mut [StoredInput], snapshot: &Snapshot, readers: &StreamRunner<'_>) -> Result<()> {
    let derived = inputs.iter_mut().filter(|taken| taken.event.lineage.is_some());
    readers
        .replica
        .store
        .relabel_derived(derived.map(|taken| (taken.position, &mut taken.event)).collect(), snapshot)
        .await
}

/// Routes what the readers have made. One that cannot be routed is left out, and its reader's owner is told.
fn route(events: &mut Vec<RoutedEvent>, snapshot: &Snapshot, limits: &Limits, griefs: &mut Vec<StreamFault>) {
    let mut count = 0;
    events.retain_mut(|routed| {
        let is_orphan = routed.event.kind == EventKind::Composite
            && routed.event.lineage.as_ref().is_some_and(|lineage| snapshot.has_deleted_source(lineage));
        let outcome = snapshot.route_derived(routed, limits).and_then(|()| match is_orphan {
            true => Err(Error::conflict("the source of an input has been deleted, so it is not known who may have it")),
            false => Ok(()),
        });
        let event = &routed.event;
        if let (Err(error), Some(meta)) = (&outcome, snapshot.meta(event.kind.origin(), &event.source)) {
            griefs.push(StreamFault::new(meta.key, format!("a composite was left out: {error}"), &event.label));
        }
        count += 1;
        if count > RoutedEvent::MAX_GRAPHS_KEPT {
            routed.free_graphs();
        }
        outcome.is_ok()
    });
}

impl Following {
    /// While no reader has an input. The next step finds out whether what is left still holds.
    pub fn rest(&mut self, snapshot: &Snapshot) {
        self.followers.retain(|key, follower| {
            snapshot.stream_definition(*key).is_some_and(|it| follower.adopt_definition(it, snapshot))
        });
    }

    /// Says whether there may be more to do at once.
    pub async fn step(&mut self, readers: &StreamRunner<'_>, definitions: &mut Definitions, turn: i64) -> Result<bool> {
        let store = &readers.replica.store;
        let clock = now().checked_sub(GRACE).unwrap_or_else(|_| now());
        let (mut inputs, has_more) = store.waiting_inputs(self.last).await?;
        let was_at_the_start = self.last == Key::default();
        self.last = inputs.last().filter(|_| has_more).map(|taken| taken.input.processor).unwrap_or_default();
        // After the inputs, so that it knows their readers.
        let snapshot = if inputs.is_empty() && self.turn == Some(turn) {
            readers.replica.cached()
        } else {
            readers.replica.fresh().await?
        };

        relabel(&mut inputs, &snapshot, readers).await?;
        // After the snapshot, so that it has every definition that the snapshot has replaced.
        definitions.refresh(readers.replica).await?;

        let mut followers = std::mem::take(&mut self.followers);
        let mut missing = BTreeSet::new();
        if self.turn.take() != Some(turn) {
            followers.clear();
            missing.extend(store.readers_with_inputs().await?);
        }
        let is_outdated = |key: &Key, follower: &mut StreamProcessor| {
            !definitions.get(*key, &snapshot).is_some_and(|it| follower.adopt_definition(it, &snapshot))
        };
        missing.extend(followers.extract_if(.., is_outdated).map(|(key, _)| key));
        let mut ended = Vec::new();
        for retirement in definitions.all_retired().map(|retired| retired.retirement) {
            if !retirement.is_replaying && !store.has_waiting_input(retirement.processor, retirement.until).await? {
                ended.push(retirement);
            }
        }
        let working = inputs.iter().map(|taken| taken.input.processor).chain(ended.iter().map(|it| it.processor));
        missing.extend(working.filter(|key| !followers.contains_key(key)));
        let mut due = Vec::new();
        for (key, follower) in followers.iter().filter(|(key, _)| definitions.retired(**key).is_none()) {
            if follower.is_due(clock) && !store.has_waiting_input(*key, Position(i64::MAX)).await? {
                due.push(*key);
            }
        }
        if inputs.is_empty() && missing.is_empty() && due.is_empty() && ended.is_empty() {
            (self.followers, self.turn) = (followers, Some(turn));
            return Ok(!was_at_the_start);
        }

        let limits = readers.replica.limits;
        let public_url = readers.delivery.settings.public_url.clone();
        let mut work = Work { followers, snapshot, limits, public_url, out: StreamOutput::default() };
        for key in missing {
            work = work.restore(key, definitions, readers).await?;
        }
        let finished: Vec<_> = ended.iter().filter(|retirement| !retirement.keeps_state).copied().collect();
        let take = move |work: &mut Work| {
            inputs
                .chunk_by(|one, other| one.input.processor == other.input.processor)
                .for_each(|inputs| work.take(inputs));
            for key in due {
                work.with(key, &[], |follower, reading, out| follower.advance_time(clock, reading, out));
            }
            for Retirement { processor: reader, time, .. } in finished {
                work.with(reader, &[], |follower, reading, out| follower.finish(time, reading, out));
                work.followers.remove(&reader);
            }
        };
        let Work { followers, snapshot, out, .. } = work.run(take).await?;
        if commit(readers, turn, snapshot, out, &ended).await? {
            (self.followers, self.turn) = (followers, Some(turn + 1));
        }
        Ok(true)
    }
}

/// Says whether it was still this gateway's turn, and the labels of what was made still hold.
async fn commit(
    readers: &StreamRunner<'_>,
    turn: i64,
    basis: Arc<Snapshot>,
    StreamOutput { fates, mut events, faults: mut griefs, late_labels: late }: StreamOutput,
    ended: &[Retirement],
) -> Result<bool> {
    readers.replica.store.find_ancestors(&mut events, &basis).await?;
    let limits = readers.replica.limits;
    let snapshot = Arc::clone(&basis);
    (events, griefs) = workers::run_unqueued(move || {
        route(&mut events, &snapshot, &limits, &mut griefs);
        Ok((events, griefs))
    })
    .await?;

    let mut transaction = readers.registry.begin(None).await?;
    let current = &transaction.before;
    let may_be_relabelled = !(current.term_labels.is_empty() || Arc::ptr_eq(&current.knowledge, &basis.knowledge));
    if (may_be_relabelled && !events.is_empty()) || !transaction.log.writer().settle_inputs(turn, &fates).await? {
        return Ok(false);
    }
    let add = move |log: &mut LogTransaction| {
        let snapshot = &log.snapshot;
        // Unlike a publisher, a stream cannot be asked to try again, so an event that fails here is left out.
        let is_up_to_date = snapshot.position == basis.position
            || (Arc::ptr_eq(&snapshot.knowledge, &basis.knowledge)
                && snapshot.reroute(&mut events, basis.position, &limits).is_ok());
        if !is_up_to_date {
            route(&mut events, snapshot, &limits, &mut griefs);
        }
        let routed_at = snapshot.position;
        log.add_events(EventBatch {
            events,
            routed_at,
            fan_out: FanOutBudget::default(),
            record_keys: RecordKeys::None,
        })?;
        Ok(griefs)
    };
    (transaction.log, griefs) = transaction.log.run_blocking(add).await?;
    transaction.log.flush().await?;
    for retirement in ended {
        let is_deleted = transaction.before.stream_definition(retirement.processor).is_none();
        transaction.log.writer().delete_retired(retirement, is_deleted).await?;
    }
    let troubles: Vec<_> = griefs.iter().map(|grief| grief.label.clone()).collect();
    // An owner is told only of each reader's first.
    let mut told = BTreeSet::new();
    for grief in griefs.into_iter().filter(|grief| told.insert(grief.processor)) {
        transaction.report_fault(grief)?;
    }
    transaction.commit().await?;

    for (labels, count) in [(late, Count::Late), (troubles, Count::Troubles)] {
        for label in &labels {
            readers.delivery.settings.metrics.record(Some(label), |traffic| traffic.add(count, 1));
        }
    }
    Ok(true)
}
