//! The computing part of one step: it feeds inputs to processors, within their budgets of time and memory.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::StreamRunner;
use super::definitions::Definitions;
use crate::engine::patterns::InputState;
use crate::engine::routing::{Snapshot, StoredInput, StreamContext, StreamFault, StreamOutput, StreamProcessor};
use crate::model::{Key, Label, Limits, Owner, PartitionId, Position, Result};
use crate::runtime::workers;
use crate::storage::Page;

/// How long one processor works before the next has its turn.
const TIME_SLICE: Duration = Duration::from_millis(50);
/// All processors of one owner together may take this many times `--max-window-bytes`.
const WINDOWS_PER_OWNER: usize = 4;

/// The processors with what they have made so far. It moves to a worker thread and back.
pub struct Step {
    pub processors: BTreeMap<Key, StreamProcessor>,
    pub snapshot: Arc<Snapshot>,
    pub limits: Limits,
    pub public_url: String,
    pub out: StreamOutput,
}

impl Step {
    /// Runs one processor. If it panics, it loses those inputs, so that it cannot hold up the others for ever.
    pub fn with_processor(
        &mut self,
        key: Key,
        inputs: &[StoredInput],
        work: impl FnOnce(&mut StreamProcessor, &StreamContext<'_>, &mut StreamOutput),
    ) {
        let Self { processors, snapshot, limits, public_url, out } = self;
        let dropped = inputs.iter().map(|stored| (stored.position, InputState::Dropped));
        let Some(processor) = processors.get_mut(&key) else { return out.input_states.extend(dropped) };
        let context = StreamContext { snapshot, limits, public_url, deadline: Instant::now() + TIME_SLICE };
        let outcome = catch_unwind(AssertUnwindSafe(|| work(processor, &context, out)));
        if outcome.is_err() {
            processors.remove(&key);
            out.input_states.extend(dropped);
            out.faults.push(StreamFault::new(
                key,
                "it failed inside the gateway, and lost some events",
                &Label::default(),
            ));
        }
    }

    /// Evicts from an owner's processors until they fit the owner's memory. The most highly labelled data goes first,
    /// and among equals that of the largest processor, so that secret events cannot crowd out those of lower readers.
    fn enforce_owner_memory(&mut self, owner: &Owner) {
        let Self { processors, snapshot, limits, public_url, out } = self;
        let context = StreamContext { snapshot, limits, public_url, deadline: Instant::now() };
        let mut owned: Vec<_> = processors.values_mut().filter(|processor| processor.owner() == owner).collect();
        let mut faults = HashMap::new();
        while owned.iter().map(|processor| processor.bytes()).sum::<usize>()
            > limits.window_bytes.saturating_mul(WINDOWS_PER_OWNER)
            && let Some(processor) =
                owned.iter_mut().max_by_key(|processor| (processor.eviction_rank(snapshot), processor.bytes()))
            && let Some(fault) = processor.evict(&context, &mut out.input_states)
        {
            faults.extend(fault.map(|fault| (fault.processor, fault)));
        }
        out.faults.extend(faults.into_values());
    }

    /// Gives the processors new inputs. Those of each processor lie together.
    pub fn process(&mut self, inputs: &[StoredInput]) {
        let mut owners = BTreeSet::new();
        for inputs in inputs.chunk_by(|one, other| one.input.processor == other.input.processor) {
            let key = inputs[0].input.processor;
            self.with_processor(key, inputs, |processor, context, out| processor.process(inputs, context, out));
            owners.extend(self.processors.get(&key).map(|processor| processor.owner().clone()));
        }
        owners.iter().for_each(|owner| self.enforce_owner_memory(owner));
    }

    /// Adds the partitions that have changed to the output.
    pub fn save_partitions(&mut self) {
        self.processors.values_mut().for_each(|processor| processor.save_partitions(&mut self.out));
    }

    pub async fn run(mut self, work: impl FnOnce(&mut Self) + Send + 'static) -> Result<Self> {
        workers::run_unqueued(move || {
            work(&mut self);
            Ok(self)
        })
        .await
    }

    /// Builds a processor, and feeds it its stored partitions, and the inputs that it still holds.
    pub async fn restore(mut self, key: Key, definitions: &Definitions, runner: &StreamRunner<'_>) -> Result<Self> {
        let definition = definitions.get(key, &self.snapshot);
        self = self
            .run(move |work| {
                let processor = definition.and_then(|it| StreamProcessor::new(it, &work.snapshot, &work.limits));
                work.processors.extend(processor.map(|processor| (key, processor)))
            })
            .await?;
        let mut next = Some(PartitionId::default());
        while let Some(after) = next {
            let Page { items, has_more } = runner.replica.store.partitions_after(key, &after).await?;
            next = items.last().filter(|_| has_more).map(|(id, _)| id.clone());
            if let Some(processor) = self.processors.get_mut(&key) {
                items
                    .into_iter()
                    .for_each(|(id, partition)| processor.restore_partition(id, partition, &self.snapshot));
            }
        }
        let mut after = Position::default();
        loop {
            let Page { items: mut inputs, has_more } = runner.replica.store.held_input_page(key, after).await?;
            relabel(&mut inputs, &self.snapshot, runner).await?;
            after = inputs.last().map_or(after, |stored| stored.position);
            let process = move |work: &mut Self| {
                work.with_processor(key, &inputs, |processor, context, out| {
                    processor.process(&inputs, context, out);
                    if !has_more {
                        processor.resume(context, out);
                    }
                })
            };
            self = self.run(process).await?;
            if !has_more {
                return Ok(self);
            }
        }
    }
}

/// Gives each input that is a composite the labels that the terms of its ancestors have now.
pub async fn relabel(inputs: &mut [StoredInput], snapshot: &Snapshot, runner: &StreamRunner<'_>) -> Result<()> {
    let derived = inputs.iter_mut().filter(|stored| stored.event.lineage.is_some());
    runner
        .replica
        .history
        .relabel_derived(derived.map(|stored| (stored.position, &mut stored.event)).collect(), snapshot)
        .await
}
