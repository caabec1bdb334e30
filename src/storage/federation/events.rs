//! Events that cross links: dropping duplicates that arrive, and reading and parking those that are to go out.

use hashbrown::{HashMap, HashSet};

use crate::model::{Event, EventKind, Id, Key, Position, QueuedNotification, RecordChange, Result, Timestamp, now};
use crate::storage::backend::{Row, execute_batched, fetch_batched, in_list, query, values};
use crate::storage::events::{Parts, ids_among, load_events};
use crate::storage::queues::{Edit, edit_at};
use crate::storage::{LogWriter, Store};

/// The event behind a notification in a link's queue. The peer is sent the event, and not the notification.
pub struct CausingEvent {
    /// The version of a keyed record, or of its removal, if it was published here. It is the node's epoch plus the
    /// event's position, so the versions of a new database come after those of the one that it replaces.
    pub version: i64,
    pub event: Event,
    /// The key of the record that the notification shows, if that record is another event.
    pub shown_key: Option<String>,
    /// When the record was published again, if that is what the notification reports.
    pub repeated: Option<Timestamp>,
}

impl LogWriter {
    /// Records that events have arrived, and returns the ids that are new. The others came by a second path, or were
    /// published here.
    pub async fn record_arrivals(&mut self, mut ids: HashSet<Id>) -> Result<HashSet<Id>> {
        let list = in_list(ids.iter().map(Id::as_str));
        let sql = "SELECT id FROM arrivals WHERE id IN";
        for id in fetch_batched(&mut self.transaction, sql, &[], list, |row| row.parsed::<Id>("id")).await? {
            ids.remove(&id);
        }
        for (_, id) in ids_among(&mut self.transaction, &Vec::from_iter(&ids)).await? {
            ids.remove(&id);
        }
        let rows = ids.iter().map(|id| values![id.as_str(), now()]).collect();
        execute_batched(&mut self.transaction, "INSERT INTO arrivals (id, time) VALUES", &[], rows).await?;
        Ok(ids)
    }

    /// Hides notifications from the head of their queue, with a lease that lasts until [`Self::end_leases`].
    pub async fn park_notifications(&mut self, queue: Key, notifications: Vec<Position>) -> Result<()> {
        self.lock_queues(vec![queue]).await?;
        let wanted = notifications.into_iter().map(|position| (queue, position)).collect();
        edit_at(&mut self.transaction, wanted, |entry| {
            entry.progress.leased_until = i64::MAX;
            Edit::Changed
        })
        .await
    }
}

impl Store {
    /// The events behind some notifications, by the notifications' positions.
    pub async fn causing_events(
        &self,
        notifications: Vec<&QueuedNotification>,
    ) -> Result<HashMap<Position, CausingEvent>> {
        let connection = &mut self.readers.acquire().await?;
        let own: Vec<_> = notifications.iter().map(|notification| notification.event).collect();
        let shown: Vec<_> = notifications.iter().filter_map(|notification| notification.shown).collect();
        let events = load_events(connection, &own, Parts::Whole).await?;
        let shown_events = load_events(connection, &shown, Parts::Header).await?;
        let sql = "SELECT event, expires FROM records WHERE expires + 0 IS NOT NULL AND event IN";
        let decode = |row: &Row| Ok((row.position("event")?, row.time("expires")?));
        let renewed = fetch_batched(connection, sql, &[], in_list(own), decode).await?;
        let renewed: HashMap<_, _> = renewed.into_iter().collect();
        let epoch = query("SELECT epoch FROM node", []).fetch_one(connection).await?.integer("epoch")?;

        let cause = |notification: &QueuedNotification| {
            let is_removal = notification.change == Some(RecordChange::Removed);
            let mut event = events.get(&notification.event).filter(|event| is_removal || !event.is_blank())?.clone();
            let shown = notification.shown.and_then(|shown| shown_events.get(&shown));
            let repeat = shown.filter(|shown| shown.kind == EventKind::Repeat);
            event.expires = repeat.map_or(renewed.get(&notification.event).copied().or(event.expires), |it| it.expires);
            // If this gateway itself removes its copy of another node's record, the removal takes back that very
            // version.
            event.provenance = event.provenance.or_else(|| shown?.provenance.clone());
            let cause = CausingEvent {
                version: epoch + notification.event.0,
                event,
                shown_key: shown.filter(|_| repeat.is_none()).and_then(|shown| shown.subject.clone()),
                repeated: repeat.map(|repeat| repeat.time),
            };
            Some((notification.id.position, cause))
        };
        Ok(notifications.into_iter().filter_map(cause).collect())
    }
}
