//! Takes a keyed release through the current records of its original, a page in each transaction.
//!
//! It first copies each record again, and then removes the copies whose originals it has not met. Each page is read under the
//! log's lock and commits with the cursor, so it cannot cross a live change, and any gateway can go on after a crash.

use std::sync::Arc;

use super::copier::Copier;
use super::follow_releases;
use crate::broker::commit::{CommitLog, LogTransaction, OriginalChanges};
use crate::model::{Key, Position, Result};
use crate::storage::{Page, Store};

/// The cursor of a refresh that has read all records.
const ALL_READ: Position = Position(i64::MAX);

/// Finishes the refreshes that are due, but for those of releases that are stopped.
pub async fn refresh_releases(log: Arc<CommitLog>, store: Store) -> Result<()> {
    if !log.snapshot().has_releases() {
        return Ok(());
    }
    for key in store.releases_to_refresh().await? {
        let snapshot = log.snapshot();
        if snapshot.sources.by_key(key).is_some_and(|release| snapshot.why_release_is_stopped(release).is_none()) {
            while step(log.begin().await?, key).await? {}
        }
    }
    Ok(())
}

/// Commits one page, and returns whether there may be more.
async fn step(mut log: LogTransaction, key: Key) -> Result<bool> {
    let snapshot = Arc::clone(&log.snapshot);
    let release = snapshot.sources.by_key(key).filter(|release| snapshot.why_release_is_stopped(release).is_none());
    let Some((release, original)) = release.and_then(|it| Some((Arc::clone(it), snapshot.original_of(it)?))) else {
        return Ok(false);
    };
    let Some(refresh) = log.writer().refresh_of(key).await? else { return Ok(false) };
    let mut changes = OriginalChanges::default();
    // Without a key, a release has no state to bring up to date.
    let next = if release.spec.key.is_none() {
        None
    } else if refresh.after < ALL_READ {
        let Page { items, has_more } = log.writer().records_after(original.meta.key, refresh.after).await?;
        changes.events = items;
        Some(changes.events.last().filter(|_| has_more).map_or(ALL_READ, |(position, _)| *position))
    } else {
        changes.removed_keys = log.writer().unchecked_keys(key, refresh.started).await?;
        Some(ALL_READ).filter(|_| !changes.removed_keys.is_empty())
    };
    log.writer().move_refresh(key, next).await?;
    let copy = move |log: &mut LogTransaction| {
        for (_, event) in &mut changes.events {
            event.label = log.snapshot.stored_event_label(event, &log.limits());
        }
        Copier::new(log, &release, false).follow(&changes)?;
        follow_releases(log)
    };
    log.run_blocking(copy).await?.0.commit().await?;
    Ok(next.is_some())
}
