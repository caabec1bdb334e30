//! The compositions, patterns and alerts that this gateway has in memory, and what each step does with them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::StreamRunner;
use super::definitions::Definitions;
use super::output::commit_output;
use super::step::{Step, relabel};
use crate::engine::routing::{Retirement, Snapshot, StreamOutput, StreamProcessor};
use crate::model::{Key, Position, Result, now};
use crate::storage::Page;

/// An event may have arrived and not be committed yet, so windows are closed by a clock that is this much behind.
const CLOCK_LAG: Duration = Duration::from_millis(250);

/// The processors in memory. They are only a cache of the stored inputs and partitions, which is thrown away whenever a step
/// fails to commit, and rebuilt from the database.
#[derive(Default)]
pub struct Processors {
    processors: BTreeMap<Key, StreamProcessor>,
    /// The version of the stored state that the processors reflect. Another gateway's commit makes them outdated.
    version: Option<i64>,
    /// The processors are served round robin, and the round goes on after this one.
    last_served: Key,
}

impl Processors {
    /// Frees the processors whose definitions have changed, while no step runs. The next step checks those that are
    /// left.
    pub fn drop_outdated(&mut self, snapshot: &Snapshot) {
        self.processors.retain(|key, processor| {
            snapshot.stream_definition(*key).is_some_and(|it| processor.adopt_definition(it, snapshot))
        });
    }

    /// Processes some waiting inputs and the windows that are due, and commits the result. Says whether there may be
    /// more.
    pub async fn step(
        &mut self,
        runner: &StreamRunner<'_>,
        definitions: &mut Definitions,
        version: i64,
    ) -> Result<bool> {
        let store = &runner.replica.store;
        let clock = now().checked_sub(CLOCK_LAG).unwrap_or_else(|_| now());
        let Page { items: mut inputs, has_more } = store.waiting_input_page(self.last_served).await?;
        let is_start_of_round = self.last_served == Key::default();
        self.last_served = inputs.last().filter(|_| has_more).map(|stored| stored.input.processor).unwrap_or_default();
        // The snapshot is taken after the inputs are read, so that it has their processors.
        let snapshot = if inputs.is_empty() && self.version == Some(version) {
            runner.replica.cached()
        } else {
            runner.replica.fresh().await?
        };

        relabel(&mut inputs, &snapshot, runner).await?;
        // The definitions are read after the snapshot, so that they include all that the snapshot has replaced.
        definitions.refresh(runner.replica).await?;

        // Which processors must be restored, which retired ones have no inputs left, and which have a deadline.
        let mut processors = std::mem::take(&mut self.processors);
        let mut missing = BTreeSet::new();
        if self.version.take() != Some(version) {
            processors.clear();
            missing.extend(store.processors_with_state().await?);
        }
        let is_outdated = |key: &Key, processor: &mut StreamProcessor| {
            !definitions.get(*key, &snapshot).is_some_and(|it| processor.adopt_definition(it, &snapshot))
        };
        missing.extend(processors.extract_if(.., is_outdated).map(|(key, _)| key));
        let mut ended = Vec::new();
        for retirement in definitions.all_retired().map(|retired| retired.retirement) {
            if !retirement.is_replaying && !store.has_waiting_input(retirement.processor, retirement.until).await? {
                ended.push(retirement);
            }
        }
        let working = inputs.iter().map(|stored| stored.input.processor).chain(ended.iter().map(|it| it.processor));
        missing.extend(working.filter(|key| !processors.contains_key(key)));
        let mut due = Vec::new();
        for (key, processor) in processors.iter().filter(|(key, _)| definitions.retired(**key).is_none()) {
            if processor.is_due(clock) && !store.has_waiting_input(*key, Position(i64::MAX)).await? {
                due.push(*key);
            }
        }
        if inputs.is_empty() && missing.is_empty() && due.is_empty() && ended.is_empty() {
            self.processors = processors;
            self.version = Some(version);
            return Ok(!is_start_of_round);
        }

        let limits = runner.replica.limits;
        let public_url = runner.delivery.settings.public_url.clone();
        let mut work = Step { processors, snapshot, limits, public_url, out: StreamOutput::default() };
        for key in missing {
            work = work.restore(key, definitions, runner).await?;
        }
        let finished: Vec<_> = ended.iter().filter(|retirement| !retirement.keeps_state).copied().collect();
        let process = move |work: &mut Step| {
            work.process(&inputs);
            for key in due {
                work.with_processor(key, &[], |processor, context, out| processor.advance_time(clock, context, out));
            }
            for Retirement { processor, time, .. } in finished {
                work.with_processor(processor, &[], |processor, context, out| processor.finish(time, context, out));
                work.processors.remove(&processor);
            }
            work.save_partitions();
        };
        let Step { processors, snapshot, out, .. } = work.run(process).await?;
        if commit_output(runner, version, snapshot, out, &ended).await? {
            self.processors = processors;
            self.version = Some(version + 1);
        }
        Ok(true)
    }
}
