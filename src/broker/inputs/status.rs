//! Tells a source's owner how its input is doing, on all gateways together.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::supervisor::CANDIDATE_PREFIX;
use super::{Inputs, SourceEntry};
use crate::engine::access::Principal;
use crate::engine::routing::Snapshot;
use crate::model::{Error, ErrorKind, Id, Kind, Label, Result};
use crate::storage::ReaderReport;

/// The state of a source's input.
#[derive(Serialize, ToSchema)]
pub struct InputStatus {
    /// `starting`, `up` while it reads, `down`, or `partial` while only a part of it is read or one gateway cannot read.
    state: &'static str,
    /// How many messages wait to be handled, as of a second or two ago. It is null for a feed, and while it is not known.
    /// For MQTT it counts only those that the broker has handed over.
    lag: Option<i64>,
    /// Why the input is not `up`.
    last_error: Option<String>,
    /// The name by which the broker knows the reader: a consumer group, a durable consumer or a client id.
    #[serde(skip_serializing_if = "Option::is_none")]
    reader: Option<String>,
    /// How many gateways are reading.
    gateways: usize,
    /// How many messages are on the list of rejected ones.
    rejected: u64,
    /// How many rejected messages have been dropped, because that list was full.
    rejected_dropped: u64,
}

/// A source that a caller has been admitted to, with the registry by which that was decided.
pub(super) struct AdmittedSource {
    pub snapshot: Arc<Snapshot>,
    pub source: Arc<SourceEntry>,
    pub caller: Principal,
}

impl AdmittedSource {
    /// Whether the caller may know of a message with this label. The source's label may have risen since.
    pub fn passes(&self, label: &Label) -> bool {
        let label = self.snapshot.join_labels(label, &self.snapshot.source_event_label(&self.source));
        self.snapshot.access.caller_reader(&self.caller).passes(&label)
    }
}

impl Inputs {
    /// Admits the source's owner or an administrator, if they pass its label.
    pub(super) async fn admit(&self, caller: &Principal, id: &Id) -> Result<AdmittedSource> {
        let snapshot = self.replica.fresh().await?;
        let caller = snapshot.access.admit(caller)?;
        caller.require_role_for(Kind::Source)?;
        let source = Arc::clone(snapshot.sources.require(id)?);
        caller.require_owner_or_admin(Kind::Source, &source.meta)?;
        snapshot.visible_to(snapshot.access.caller_reader(&caller)).require_visible(Kind::Source, id)?;
        Ok(AdmittedSource { snapshot, source, caller })
    }

    pub async fn status(&self, caller: &Principal, id: &Id) -> Result<InputStatus> {
        let admitted = self.admit(caller, id).await?;
        let SourceEntry { meta, spec } = &*admitted.source;
        let input = spec.input.as_ref();
        let input =
            input.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("the data source `{id}` has no `input`")))?;
        let rows = self.replica.store.input_readers(Some(meta.key)).await?;
        let readers = || rows.iter().filter(|row| !row.shard.starts_with(CANDIDATE_PREFIX));
        let mut gateways: Vec<_> = readers().filter(|row| row.report.is_up).map(|row| &row.holder).collect();
        gateways.sort();
        gateways.dedup();
        let last_error = rows.iter().find_map(|row| {
            let ReaderReport { error, label, .. } = &row.report;
            let withheld = "the reason is withheld, as it may quote what has a label that the caller does not pass";
            error
                .as_ref()
                .map(|error| if label.is_empty() || admitted.passes(label) { error } else { withheld }.to_owned())
        });
        let mut counts = self.replica.store.rejection_counts(meta.key).await?;
        counts.retain(|count| admitted.passes(&count.label));
        Ok(InputStatus {
            state: match (gateways.is_empty(), &last_error) {
                (true, None) => "starting",
                (true, Some(_)) => "down",
                (false, None) => "up",
                (false, Some(_)) => "partial",
            },
            lag: readers().filter_map(|row| row.report.lag).reduce(i64::saturating_add),
            last_error,
            reader: input.topic().map(|_| input.reader.clone()),
            gateways: gateways.len(),
            rejected: counts.iter().map(|count| count.kept).sum(),
            rejected_dropped: counts.iter().map(|count| count.dropped).sum(),
        })
    }
}
