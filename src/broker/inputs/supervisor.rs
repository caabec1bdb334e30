//! Divides the shards of all inputs among the gateways, and starts and stops this gateway's readers.
//!
//! For each input, every gateway keeps a *candidate* row that says whether it is able to read. From those rows, all
//! gateways work out the same division of the input's shards. A gateway reads a shard only while it holds its lease. It
//! stops the reader of a shard that has become another's before it gives the lease up, and a dead gateway's rows lapse.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::discovery::{Discovery, InputVersion};
use super::topic::TopicReader;
use super::{Inputs, feed};
use crate::broker::connections::{Progress, Shards};
use crate::model::{Key, Result};
use crate::storage::{ReaderReport, ReaderRow};

/// How often the supervisor looks at what is in memory.
const TICK: Duration = Duration::from_millis(100);
/// How often it renews its leases and looks at the others', unless something here has changed sooner.
const HEARTBEAT: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(5);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(60);
/// How long a reader has to finish what it has received.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// The shard of a candidate row is this, followed by the gateway's name.
pub const CANDIDATE_PREFIX: char = '@';
/// The same for a gateway's place among the readers that a broker divides a topic among.
const MEMBER_PREFIX: char = '#';

type ShardId = (Key, String);

struct Reader {
    version: InputVersion,
    progress: Arc<Progress>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

struct Supervisor {
    inputs: Arc<Inputs>,
    discoveries: BTreeMap<Key, Discovery>,
    readers: BTreeMap<ShardId, Reader>,
}

/// The gateway whose turn it is for the shard at `index`. Inputs with one shard go to different gateways.
fn assignee<'a>(candidates: &[&'a str], source: Key, index: usize) -> Option<&'a str> {
    candidates.get((source.0 as usize + index).checked_rem(candidates.len())?).copied()
}

pub async fn run(inputs: Arc<Inputs>, stopping: CancellationToken) {
    let mut supervisor = Supervisor { inputs, discoveries: BTreeMap::new(), readers: BTreeMap::new() };
    stopping.run_until_cancelled(supervisor.supervise()).await;
    let has_rows = !supervisor.own_reports().is_empty();
    supervisor.discoveries.clear();
    supervisor.readers.values().for_each(|reader| reader.stop.cancel());
    for reader in std::mem::take(&mut supervisor.readers).into_values() {
        let _ = reader.task.await;
    }
    if has_rows {
        // If this fails, the leases run out by themselves.
        let _ = supervisor.inputs.replica.store.renew_input_leases(supervisor.holder(), Duration::ZERO).await;
    }
}

impl Supervisor {
    fn holder(&self) -> &str {
        &self.inputs.delivery.settings.lease_holder
    }

    async fn supervise(&mut self) {
        let mut reported = BTreeMap::new();
        let mut last_heartbeat = Instant::now();
        let mut last_cleanup = Instant::now();
        loop {
            let has_new_inputs = self.follow_registry();
            self.readers.retain(|_, reader| !reader.task.is_finished());
            // A new lag alone can wait for the heartbeat.
            let mut states = self.own_reports();
            states.values_mut().for_each(|report| report.lag = None);
            let is_due = !states.is_empty() && last_heartbeat.elapsed() >= HEARTBEAT;
            if is_due || has_new_inputs || states != reported {
                last_heartbeat = Instant::now();
                reported = states;
                // The store logs a failure, and the next heartbeat tries again.
                let _ = self.exchange().await;
                if last_cleanup.elapsed() > CLEANUP_INTERVAL {
                    last_cleanup = Instant::now();
                    let _ = self.inputs.replica.store.delete_lapsed_input_leases().await;
                }
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Ends the work on inputs that are gone or have changed, and begins it on new ones. Returns whether there were any.
    fn follow_registry(&mut self) -> bool {
        let snapshot = self.inputs.replica.cached();
        let is_current = |source: Key, version: &InputVersion| {
            snapshot.sources.by_key(source).and_then(|it| InputVersion::of(it, &snapshot)).as_ref() == Some(version)
        };
        self.discoveries.retain(|source, discovery| is_current(*source, &discovery.version));
        let outdated = self.readers.iter().filter(|((source, _), reader)| !is_current(*source, &reader.version));
        outdated.for_each(|(_, reader)| reader.stop.cancel());
        let known = self.discoveries.len();
        for source in snapshot.sources_with_inputs() {
            if !self.discoveries.contains_key(&source.meta.key)
                && let Some(version) = InputVersion::of(source, &snapshot)
            {
                let discovery = Discovery::start(Arc::clone(&self.inputs), Arc::clone(source), version);
                self.discoveries.insert(source.meta.key, discovery);
            }
        }
        self.discoveries.len() > known
    }

    /// The rows that this gateway should have, apart from those of shards that it has yet to start.
    fn own_reports(&self) -> BTreeMap<ShardId, ReaderReport> {
        let candidate = format!("{CANDIDATE_PREFIX}{}", self.holder());
        let candidates =
            self.discoveries.iter().map(|(source, it)| ((*source, candidate.clone()), it.progress.report()));
        let report = |reader: &Reader| {
            if reader.stop.is_cancelled() { ReaderReport::default() } else { reader.progress.report() }
        };
        candidates.chain(self.readers.iter().map(|(id, reader)| (id.clone(), report(reader)))).collect()
    }

    /// The shards of one input that are this gateway's to read. `rows` are that input's.
    fn assigned_shards<'a>(&self, discovery: &Discovery, rows: impl Iterator<Item = &'a ReaderRow>) -> Vec<String> {
        let shards = match discovery.shards() {
            None => return Vec::new(),
            Some(Shards::ByBroker) => return vec![format!("{MEMBER_PREFIX}{}", self.holder())],
            Some(Shards::Exclusive(shards)) => shards,
        };
        let able = rows.filter(|row| row.shard.starts_with(CANDIDATE_PREFIX) && row.report.is_up);
        let mut candidates: Vec<_> = able.map(|row| row.holder.as_str()).collect();
        candidates.push(self.holder());
        candidates.sort_unstable();
        candidates.dedup();
        let is_own = |index| assignee(&candidates, discovery.source.meta.key, index) == Some(self.holder());
        shards.into_iter().enumerate().filter(|(index, _)| is_own(*index)).map(|(_, shard)| shard).collect()
    }

    /// Renews this gateway's leases, reads the others', and makes the changes that follow.
    async fn exchange(&mut self) -> Result<()> {
        let store = &self.inputs.replica.store;
        let holder = self.holder().to_owned();
        store.renew_input_leases(&holder, LEASE).await?;
        let rows = store.input_readers(None).await?;
        let rows: BTreeMap<ShardId, _> = rows.into_iter().map(|row| ((row.source, row.shard.clone()), row)).collect();
        let mut assigned = Vec::new();
        for (source, discovery) in &self.discoveries {
            let of_input =
                rows.range((*source, String::new())..).map(|(_, row)| row).take_while(|it| it.source == *source);
            assigned.extend(self.assigned_shards(discovery, of_input).into_iter().map(|shard| (*source, shard)));
        }
        assigned.sort();
        let is_free = |id: &ShardId| rows.get(id).is_none_or(|row| row.holder == holder);
        let unwanted = self.readers.iter().filter(|(id, _)| assigned.binary_search(id).is_err() || !is_free(id));
        unwanted.for_each(|(_, reader)| reader.stop.cancel());
        assigned.retain(|id| is_free(id) && !self.readers.contains_key(id));

        // `None` gives a lease up.
        let mut changes: BTreeMap<_, _> = rows.keys().map(|id| (id.clone(), None)).collect();
        changes.extend(self.own_reports().into_iter().map(|(id, report)| (id, Some(report))));
        changes.extend(assigned.iter().map(|id| (id.clone(), Some(ReaderReport::default()))));
        changes.retain(|id, report| is_free(id) && rows.get(id).map(|row| &row.report) != report.as_ref());
        let refused = store.write_input_leases(&holder, &changes, LEASE).await?;
        assigned.into_iter().filter(|id| !refused.contains(id)).for_each(|id| self.start_reader(id));
        Ok(())
    }

    fn start_reader(&mut self, (key, shard): ShardId) {
        let Some(Discovery { source, version, .. }) = self.discoveries.get(&key) else { return };
        let inputs = Arc::clone(&self.inputs);
        let source = Arc::clone(source);
        let progress = Arc::<Progress>::default();
        let stop = CancellationToken::new();
        let topic = TopicReader::new(
            Arc::clone(&inputs),
            Arc::clone(&source),
            shard.clone(),
            Arc::clone(&progress),
            stop.clone(),
        );
        let (own_progress, own_stop) = (Arc::clone(&progress), stop.clone());
        let task = tokio::spawn(async move {
            let Some(topic) = topic else {
                own_stop.run_until_cancelled(feed::poll(&inputs, &source, &own_progress)).await;
                return;
            };
            let grace = async {
                own_stop.cancelled().await;
                tokio::time::sleep(STOP_GRACE).await;
            };
            tokio::select! {
                () = topic.run() => {}
                () = grace => {}
            }
            topic.forget_if_gone().await;
        });
        let reader = Reader { version: version.clone(), progress, stop, task: AbortOnDropHandle::new(task) };
        self.readers.insert((key, shard), reader);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_are_divided_evenly() {
        let assignees = Vec::from_iter((0..4).filter_map(|index| assignee(&["a", "b"], Key(7), index)));
        assert_eq!(assignees, ["b", "a", "b", "a"]);
        assert_eq!(assignee(&["a", "b"], Key(8), 0), Some("a"));
    }
}
