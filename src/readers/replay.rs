//! Sends a subscription the past, and then hands it over to the pipeline.
//!
//! While it replays, the pipeline passes it over. The last page is read under the log's lock, in the transaction that
//! ends the replay, and a publication that was routed before that is routed to it again when it commits.

use std::sync::Arc;

use super::Readers;
use crate::model::{Entry, Key, Kind, Result, Status, now};
use crate::routing::{Item, Recall, Snapshot};
use crate::workers;

/// Few enough that compositions and patterns do not wait long.
const REPLAYS_IN_A_STEP: usize = 4;

/// The subscriptions that are to be sent a page. A pause holds a replay up.
pub fn due(snapshot: &Snapshot) -> impl Iterator<Item = Key> {
    snapshot
        .subscriptions
        .replaying()
        .filter(|entry| entry.spec.status(now()) == Status::Active)
        .map(|entry| entry.stamp.key)
}

impl Readers<'_> {
    /// A page for some of them. It says whether there was any.
    pub(super) async fn replay(&self) -> Result<bool> {
        let mut keys: Vec<_> = due(&self.replica.cached()).collect();
        fastrand::shuffle(&mut keys);
        for key in keys.iter().take(REPLAYS_IN_A_STEP) {
            self.replay_page(*key).await?;
        }
        Ok(!keys.is_empty())
    }

    async fn replay_page(&self, key: Key) -> Result<()> {
        let (store, limits) = (&self.replica.store, self.replica.limits);
        let (snapshot, cursor) = (self.replica.fresh().await?, store.replay_cursor(key).await?);
        let (Some(cursor), Some(recall)) = (cursor, Recall::of(Arc::clone(&snapshot), key, limits)) else {
            return Ok(());
        };
        let (mut events, has_more) = store.events_after(cursor, &snapshot).await?;
        let (recall, mut events, may_finish) = workers::at_once(move || {
            let count = recall.prepare(&mut events);
            let may_finish = count == events.len() && !has_more;
            events.truncate(count);
            Ok((recall, events, may_finish))
        })
        .await?;

        let mut transaction = self.registry.begin(None).await?;
        let snapshot = Arc::clone(&transaction.before);
        let (Some(entry), Some(current)) =
            (snapshot.subscriptions.shelf.by_key(key), Recall::of(Arc::clone(&snapshot), key, limits))
        else {
            return Ok(());
        };
        if !due(&snapshot).any(|due| due == key) || store.replay_cursor(key).await? != Some(cursor) {
            return Ok(());
        }
        // What has come since the page was read. It is worth the lock's time only if it may be the end.
        let (mut rest, has_more) = match may_finish {
            true => store.events_after(events.last().map_or(cursor, |last| cursor.after(last)), &snapshot).await?,
            false => (Vec::new(), true),
        };
        let is_outdated = snapshot.position != recall.snapshot.position;
        let mut journal = transaction.log.journal();
        let (journal, last, is_done) = workers::at_once(move || {
            let mut count = if is_outdated { current.prepare(&mut events) } else { events.len() };
            let all = events.len() + rest.len();
            if count == events.len() && !has_more {
                count += current.prepare(&mut rest);
                events.append(&mut rest);
            }
            events.truncate(count);
            let last = events.last().map(|last| cursor.after(last));
            events.into_iter().for_each(|(position, routed)| journal.replay(position, routed));
            Ok((journal, last, count == all && !has_more))
        })
        .await?;
        transaction.log.write(&journal).await?;
        if is_done {
            let Entry { stamp, spec } = &**entry;
            let mut spec = spec.clone();
            spec.details.change_extras(|extras| extras.is_replaying = false);
            transaction.rewrite(Kind::Subscription, &stamp.id, Some(Item::Subscription(spec)))?;
        } else if let Some(last) = last {
            transaction.log.move_replay(key, last).await?;
        }
        self.delivery.wake_for(&*transaction.commit().await?, &journal);
        Ok(())
    }
}
