//! Checking that a change of the knowledge does not make keyed sources refuse their own records.
//!
//! All records of a keyed source have the source's one label. If a term's label would raise a record above that, the
//! record is refused. So labelling a term can stop a source that works.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::broker::registry::Registry;
use crate::engine::access::Principal;
use crate::engine::routing::{Member, RecordScope, Snapshot};
use crate::model::{
    Content, Entry, Error, ErrorCode, Event, EventKind, Limits, Position, Result, Source, Timestamp, listing,
};
use crate::storage::EventRange;

/// Makes up a record with every field that the source is known to have.
fn sample_record(source: &Entry<Member<Source>>, snapshot: &Snapshot) -> Event {
    let vocabulary = source.spec.vocabulary.as_ref().and_then(|id| snapshot.vocabulary(id));
    let paths = vocabulary.into_iter().flat_map(|it| it.outline.paths().into_keys());
    let names = paths.flat_map(|path| path.split('.').map(str::to_owned).collect::<Vec<_>>());
    let names = names.chain(source.spec.plan.key.iter().flatten().flatten().cloned());
    let record: Value = names.map(|name| (name, Value::from("?"))).collect();
    let event = Event::new(EventKind::Published, &source.meta.id, &source.meta.owner, Content::json(&record));
    Event { vocabulary: source.spec.vocabulary.clone(), ..event }
}

/// Whether the labels of the record's terms raise it above its source's label.
fn is_refused(record: &Event, snapshot: &Snapshot, limits: &Limits) -> bool {
    let Some(source) = snapshot.sources.get(&record.source) else { return false };
    let Ok(reasoned) = snapshot.parse_and_reason(record, None, limits) else {
        return false;
    };
    let policy = &snapshot.access.policy;
    let source_label = snapshot.source_event_label(source);
    !policy.covers(&source_label, &snapshot.with_term_labels(source_label.clone(), &reasoned))
}

impl Registry {
    /// Fails if a keyed source would refuse, under `after`, a record that it accepts under `before`.
    ///
    /// It tries each source's sample record and current records. It skips a source whose label the caller does not
    /// pass, because the answer would reveal what that holds.
    pub(super) async fn check_keyed_sources(
        &self,
        caller: &Principal,
        before: &Arc<Snapshot>,
        after: &Arc<Snapshot>,
    ) -> Result<()> {
        let reader = before.access.caller_reader(caller);
        let limits = self.replica.limits;
        let sources = before.sources.iter().filter(|source| {
            source.spec.key.is_some()
                && source.spec.mirrors.is_none()
                && reader.passes(&before.source_event_label(source))
        });
        let mut records: Vec<_> = sources.map(|source| sample_record(source, before)).collect();
        let mut unrefused: BTreeSet<_> = records.iter().map(|record| record.source.clone()).collect();
        let mut refusing = BTreeSet::new();
        let mut has_more = true;
        let mut range = EventRange {
            after: (Timestamp::MIN, Position::default()),
            until: Timestamp::MAX,
            only_current_records: true,
        };
        while !unrefused.is_empty() {
            records.retain(|record| unrefused.contains(&record.source));
            let old = Arc::clone(before);
            let new = Arc::clone(after);
            let newly_refused = move || {
                records.retain(|record| is_refused(record, &new, &limits) && !is_refused(record, &old, &limits));
                Ok(records)
            };
            for record in self.workers.run(caller.name(), newly_refused).await? {
                refusing.extend(unrefused.take(&record.source));
            }
            if !has_more {
                break;
            }
            let page = self.replica.history.events_in(range, &RecordScope::default(), before).await?;
            has_more = page.has_more;
            range.after = page.items.last().map_or(range.after, |(position, routed)| (routed.event.time, *position));
            records = page.items.into_iter().map(|(_, routed)| routed.event).collect();
        }
        if refusing.is_empty() {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "the keyed data source {} would refuse its own records, as their terms would raise its one label; label the source first, or go ahead with ?cascade=true",
            listing(refusing)
        )).with_code(ErrorCode::NeedsCascade))
    }
}
