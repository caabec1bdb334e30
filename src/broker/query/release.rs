//! Previewing what a release would make of some records. Nothing is stored or delivered.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::QueryService;
use super::explain::lift_samples;
use crate::broker::ingest::{Publication, lift_copy};
use crate::engine::access::Principal;
use crate::engine::routing::{Reduction, Snapshot, SourceEntry};
use crate::model::{Error, Event, Id, Kind, Limits, Marking, Result};

/// What a release would make of each record.
#[derive(Serialize, ToSchema)]
pub struct ReleasePreview {
    records: Vec<CopyPreview>,
}

#[derive(Default, Serialize, ToSchema)]
struct CopyPreview {
    released: bool,
    /// Why it would not be released.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// The reduced record.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    data: Option<Value>,
    /// Its key, if the release has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Marking>,
}

fn preview(release: &SourceEntry, event: &Event, snapshot: &Snapshot, limits: &Limits) -> Result<CopyPreview> {
    let reduction = match snapshot.why_release_is_stopped(release) {
        Some(reason) => Reduction::Withheld(reason),
        None => snapshot.reduce(release, event, limits)?,
    };
    let copy = match reduction {
        Reduction::Withheld(reason) => {
            return Ok(CopyPreview { reason: Some(reason.to_owned()), ..CopyPreview::default() });
        }
        Reduction::Record(content) => lift_copy(content, release, snapshot, limits)?.routed.event,
    };
    let data = serde_json::from_slice(&copy.content.bytes).map_err(Error::internal)?;
    Ok(CopyPreview {
        released: true,
        reason: None,
        data,
        subject: copy.subject,
        label: Some(Marking::clone(&copy.label)),
    })
}

impl QueryService {
    /// Previews a publication through the source that a release copies, for the release's owner or `admin`.
    pub async fn preview_release(
        &self,
        caller: &Principal,
        id: &Id,
        publication: Publication,
    ) -> Result<ReleasePreview> {
        caller.require_role_for(Kind::Source)?;
        let mut snapshot = self.replica.fresh().await?.without_subscriptions_or_compositions();
        let (reader, id, limits) = (caller.clone(), id.clone(), self.replica.limits);
        let work = move || {
            // Otherwise the caller could probe the rest with records of their choice.
            snapshot.restrict_knowledge(&snapshot.knowledge.labels_passed_by(&snapshot.access.caller_reader(&reader)));
            let release = snapshot.sources.require(&id)?;
            reader.require_owner_or_admin(Kind::Source, &release.meta)?;
            let visible = snapshot.visible_to(snapshot.access.caller_reader(&reader));
            if !visible.is_visible(Kind::Source, &id) || !visible.reader.passes(&snapshot.release_label(release)) {
                return Err(visible.forbidden_error(Kind::Source, &id));
            }
            let not_a_release =
                || Error::conflict(format!("the data source `{id}` has no `release` of a source that exists"));
            let original = snapshot.original_of(release).ok_or_else(not_a_release)?;
            let events = lift_samples(&publication, original, &snapshot, &limits)?.events;
            let failed = |error: Error| CopyPreview { reason: Some(error.detail), ..CopyPreview::default() };
            let records =
                events.iter().map(|routed| preview(release, &routed.event, &snapshot, &limits).unwrap_or_else(failed));
            Ok(ReleasePreview { records: records.collect() })
        };
        self.workers.run(caller.name(), work).await
    }
}
