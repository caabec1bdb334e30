//! The `release` of a data source: who may write it, and what it goes with.

use crate::broker::registry::Registry;
use crate::broker::registry::entries::MemberBuildContext;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::Role;
use crate::engine::routing::{Snapshot, SourceEntry};
use crate::model::forms::SourceForm;
use crate::model::{Error, Id, Kind, Marking, Release, Result, Source, StoredRelease};

/// How many releases may lie between a published record and a copy.
const MAX_CHAIN: usize = 8;

/// Checks that the caller and the owner may write a release, and fixes the label that it may lower.
pub(super) fn build_release(stated: Release, context: &MemberBuildContext<'_, Source>) -> Result<StoredRelease> {
    let visible = &context.visible;
    let (snapshot, owner) = (visible.snapshot, visible.reader);
    if !context.caller.has_role(Role::Releaser) {
        return Err(Error::forbidden(
            "it lowers labels, so it needs the role `releaser`, which `admin` does not include",
        ));
    }
    if !owner.passes(&Role::Releaser.label()) {
        return Err(Error::forbidden(format!("its owner `{}` lacks the role `releaser`", owner.name)));
    }
    let original = snapshot.sources.require(&stated.of).map_err(|error| Error::invalid(error).in_field("of"))?;
    if original.meta.owner != *owner.name && !owner.passes(&Role::Admin.label()) {
        let problem = format!("the data source `{}` belongs to someone else, so releasing it needs `admin`", stated.of);
        return Err(Error::forbidden(problem).in_field("of"));
    }
    let of_original = snapshot.source_event_label(original);
    if !owner.passes(&of_original) {
        return Err(visible.forbidden_error(Kind::Source, &stated.of).in_field("of"));
    }
    let policy = &snapshot.access.policy;
    let ceiling = match &stated.from {
        Some(from) => policy.parse_label_parts([from]).map_err(|error| error.in_field("from"))?,
        None => of_original.clone(),
    };
    if let Err(missing) = owner.check(&ceiling) {
        return Err(Error::forbidden(format!("it needs {missing}, which `{}` lacks", owner.name)).in_field("from"));
    }
    if !policy.covers(&ceiling, &of_original) {
        let problem = format!("all records of `{}` are marked above it, with {}", stated.of, of_original.json());
        return Err(Error::invalid(problem).in_field("from"));
    }
    Ok(StoredRelease { stated, ceiling: Marking::clone(&ceiling) })
}

/// Refuses the settings that make no sense for a source that nobody publishes through.
pub(super) fn check_release_settings(source: &Source) -> Result<()> {
    let settings = [
        ("input", source.has_input),
        ("history", source.is_streaming),
        ("knowledge", source.is_knowledge),
        ("records", source.records.is_some()),
        ("replaces", source.replaces.is_some()),
        ("charset", source.charset.is_some()),
        ("csv", source.csv.is_some()),
        ("offer", source.offer.is_some()),
    ];
    let refused = settings.into_iter().find(|(_, is_set)| *is_set && source.release.is_some());
    refused.map_or(Ok(()), |(field, _)| Err(Error::invalid("it does not go with `release`").in_field(field)))
}

/// Refuses a circle or a long chain of releases, and an original whose records are not all committed here.
fn check_chain(release: &SourceEntry, snapshot: &Snapshot) -> Result<()> {
    let mut copy = release;
    for _ in 0..=MAX_CHAIN {
        let Some(original) = snapshot.original_of(copy) else { return Ok(()) };
        let id = &original.meta.id;
        let problem = match &original.spec.details {
            _ if original.meta.key == release.meta.key => "releases cannot go in a circle".to_owned(),
            Source { mirrors: Some(_), .. } => format!("`{id}` is another gateway's, which alone can release it"),
            Source { is_streaming: true, .. } => {
                format!("`{id}` has `history: false`, so its events are not committed")
            }
            _ => {
                copy = original;
                continue;
            }
        };
        return Err(Error::invalid(problem));
    }
    Err(Error::over_limit(format!("a chain may have {MAX_CHAIN} releases")))
}

impl Transaction<'_> {
    /// Makes the checks of releases that a written source needs, and has it go through its original's records if it is one.
    pub(super) async fn follow_release_change(&mut self, id: &Id) -> Result<()> {
        let Some(new) = self.after.sources.get(id).cloned() else { return Ok(()) };
        if new.spec.is_streaming && self.after.is_released(id) {
            return Err(
                Error::conflict("the source has a release, which needs its events to be committed").in_field("history")
            );
        }
        let key = new.meta.key;
        match (self.before.sources.get(id).map(|old| old.spec.release.is_some()), new.spec.release.is_some()) {
            (Some(true), false) => {
                return Err(
                    Error::conflict("the source is one, and stays one; delete it to end that").in_field("release")
                );
            }
            (Some(false), true) if self.log.writer().has_records(key).await? => {
                return Err(
                    Error::conflict("the source holds records of its own; choose another id").in_field("release")
                );
            }
            (_, false) => return Ok(()),
            (_, true) => {}
        }
        check_chain(&new, &self.after).map_err(|error| error.in_field("release.of"))?;
        self.log.writer().forget_release_failures(key).await?;
        self.log.writer().start_refresh(key, new.meta.position).await
    }
}

/// Adds to a release that is shown why it is stopped, and what it has failed to copy.
pub(super) async fn add_release_warnings(
    form: &mut SourceForm,
    registry: &Registry,
    snapshot: &Snapshot,
) -> Result<()> {
    let Some(release) = form.id.as_ref().filter(|_| form.release.is_some()).and_then(|id| snapshot.sources.get(id))
    else {
        return Ok(());
    };
    form.warnings.extend(snapshot.why_release_is_stopped(release).map(|why| {
        format!("it releases nothing more, as {why}; its copies stay until they are recalled or it is deleted")
    }));
    let failures = registry.replica.store.release_failures(release.meta.key).await?;
    form.warnings
        .extend(failures.map(|it| format!("it has failed to copy {} record(s); the last was {}", it.count, it.reason)));
    Ok(())
}
