//! Links to peers: who dials, how each stands, what its queue's events are, and which events have arrived.

use hashbrown::{HashMap, HashSet};
use sqlx::Row;
use sqlx::any::AnyRow;

use super::events::{event, event_columns};
use super::extras::EventExtras;
use super::sql::{Columns, for_rows, listed, query, read_for, values};
use super::{LEASE_DURATION, LogWriter, Store};
use crate::model::{Event, Fingerprint, Id, Key, Position, Result, Timestamp, now};

#[derive(Default)]
pub struct LinkState {
    pub last_heard: Option<Timestamp>,
    /// This gateway's tidings there, by the last receipt.
    pub peer_fingerprint: Fingerprint,
    /// The last time that this end dialled, it got through.
    pub is_reached: bool,
    /// Since when it has not, and why.
    pub failure: Option<(Timestamp, String)>,
    pub traffic: LinkTraffic,
}

#[derive(Default)]
pub struct LinkTraffic {
    pub events_sent: usize,
    pub events_received: usize,
    pub subscriptions_sent: usize,
    pub bytes_sent: usize,
}

/// What came of an exchange with a peer.
#[derive(Default)]
pub struct PeerExchange {
    /// Its `events_sent` are counted from `taken`.
    pub traffic: LinkTraffic,
    pub accepted: Vec<Position>,
    /// They become dead letters.
    pub refused: Vec<(Position, String)>,
    /// This end dialled.
    pub is_dialled: bool,
    pub peer_fingerprint: Option<Fingerprint>,
}

/// The event behind a notification.
pub struct CausingEvent {
    /// Of a keyed record or its removal, if it was published here.
    pub version: i64,
    pub event: Event,
    /// That of the record which the notification shows, if that is another.
    pub shown_key: Option<String>,
    /// When the record was published again, if the notification tells of that.
    pub repeated: Option<Timestamp>,
}

impl LinkState {
    /// Each end is heard from at least once a minute.
    const SILENCE: jiff::SignedDuration = jiff::SignedDuration::from_secs(150);

    /// Dialling may fail all along where the peer pulls.
    pub fn is_up(&self) -> bool {
        self.last_heard.is_some_and(|heard| {
            now().duration_since(heard) < Self::SILENCE && self.failure.as_ref().is_none_or(|(since, _)| *since < heard)
        })
    }
}

fn state(row: &AnyRow) -> Result<(Key, LinkState)> {
    let traffic = LinkTraffic {
        events_sent: row.amount("events_sent")?,
        events_received: row.amount("events_received")?,
        subscriptions_sent: row.amount("subscriptions_sent")?,
        bytes_sent: row.amount("bytes_sent")?,
    };
    let failure = row.time_if_any("failed")?.zip(row.try_get("failure")?);
    Ok((
        row.key("peer")?,
        LinkState {
            last_heard: row.time_if_any("heard")?,
            peer_fingerprint: Fingerprint(row.integer("holds")?.cast_unsigned()),
            is_reached: row.flag("is_reached")?,
            failure,
            traffic,
        },
    ))
}

impl LogWriter {
    /// A peer is often replaced to mend its address.
    pub(super) async fn open_link(&mut self, peer: Key) -> Result<()> {
        let sql = "INSERT INTO links (peer) VALUES ($1) ON CONFLICT (peer) DO UPDATE SET is_reached = 0, failed = NULL";
        query(sql, values![peer]).execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Notes events as arrived, and gives the ids of those that had not.
    pub async fn record_arrivals(&mut self, mut ids: HashSet<Id>) -> Result<HashSet<Id>> {
        for sql in ["SELECT id FROM arrivals WHERE id IN", "SELECT id FROM events WHERE id IN"] {
            let known = read_for(&mut self.transaction, sql, &[], listed(ids.iter().map(Id::as_str)), |row| {
                row.parsed::<Id>("id")
            });
            for id in known.await? {
                ids.remove(&id);
            }
        }
        let rows = ids.iter().map(|id| values![id.as_str(), now()]).collect();
        for_rows(&mut self.transaction, "INSERT INTO arrivals (id, time) VALUES", &[], rows).await?;
        Ok(ids)
    }

    /// Hides notifications from the head of their queue, until it is [taken up](Self::unpark_notifications).
    pub async fn park_notifications(&mut self, notifications: Vec<Position>) -> Result<()> {
        let sql = "UPDATE notifications SET leased_until = $1 WHERE position IN";
        for_rows(&mut self.transaction, sql, &values![i64::MAX], listed(notifications)).await.map(drop)
    }

    /// All of a link's keyed records are then owed anew.
    pub async fn delete_holdings(&mut self, queue: Key) -> Result<()> {
        query("DELETE FROM holdings WHERE consumer = $1", values![queue]).execute(&mut *self.transaction).await?;
        Ok(())
    }

    pub async fn unpark_notifications(&mut self, queue: Key) -> Result<()> {
        let sql =
            "UPDATE notifications SET leased_until = 0 WHERE consumer = $1 AND failed IS NULL AND leased_until > 0";
        query(sql, values![queue]).execute(&mut *self.transaction).await?;
        Ok(())
    }
}

impl Store {
    /// Its generated id, and where it is.
    pub async fn node(&self) -> Result<(Id, Option<String>)> {
        let row = query("SELECT id, location FROM node", []).fetch_one(&self.readers).await?;
        Ok((row.parsed("id")?, row.try_get("location")?))
    }

    pub async fn set_node_location(&self, location: Option<&str>) -> Result<()> {
        query("UPDATE node SET location = $1", values![location]).execute(&self.writers).await?;
        Ok(())
    }

    /// By the peers' keys.
    pub async fn links(&self) -> Result<HashMap<Key, LinkState>> {
        query("SELECT * FROM links", []).fetch_all(&self.readers).await?.iter().map(state).collect()
    }

    /// Takes or renews the leases of all links that no other gateway holds, and gives their peers' keys.
    pub async fn lease_links(&self, holder: &str) -> Result<HashSet<Key>> {
        let sql = "UPDATE links SET holder = $1, leased_until = (SELECT ms FROM clock) + $2
            WHERE holder = $1 OR leased_until <= (SELECT ms FROM clock) RETURNING peer";
        query(sql, values![holder, LEASE_DURATION])
            .fetch_all(&self.writers)
            .await?
            .iter()
            .map(|row| row.key("peer"))
            .collect()
    }

    pub async fn release_links(&self, holder: &str) -> Result<()> {
        query("UPDATE links SET leased_until = 0 WHERE holder = $1", values![holder]).execute(&self.writers).await?;
        Ok(())
    }

    pub async fn record_link_failure(&self, peer: Key, failure: &str) -> Result<()> {
        let sql = "UPDATE links SET is_reached = 0, failed = COALESCE(failed, $2), failure = $3 WHERE peer = $1";
        query(sql, values![peer, now(), failure]).execute(&self.writers).await?;
        Ok(())
    }

    /// For an answer that the peer may never get.
    pub async fn add_bytes_sent(&self, peer: Key, bytes: usize) -> Result<()> {
        let sql = "UPDATE links SET bytes_sent = bytes_sent + $2 WHERE peer = $1";
        query(sql, values![peer, bytes]).execute(&self.writers).await?;
        Ok(())
    }

    pub async fn record_exchange(&self, peer: Key, queue: Key, exchange: &PeerExchange) -> Result<()> {
        let PeerExchange { traffic, accepted: taken, refused, is_dialled, peer_fingerprint: holds } = exchange;
        let mut transaction = self.begin().await?;
        let sql = "DELETE FROM notifications WHERE consumer = $1 AND failed IS NULL AND position IN";
        let sent = for_rows(&mut transaction, sql, &values![queue], listed(taken.iter().copied())).await?;
        for (position, reason) in refused {
            let sql = "UPDATE notifications SET failed = $3, reason = $4, attempts = attempts + 1 WHERE consumer = $1 AND position = $2";
            query(sql, values![queue, *position, now(), reason.as_str()]).execute(&mut *transaction).await?;
        }
        let sql = "UPDATE links SET heard = $2, is_reached = CASE WHEN $3 = 1 THEN 1 ELSE is_reached END,
            failed = CASE WHEN $3 = 1 THEN NULL ELSE failed END, events_sent = events_sent + $4, events_received = events_received + $5,
            subscriptions_sent = subscriptions_sent + $6, bytes_sent = bytes_sent + $7, holds = COALESCE($8, holds) WHERE peer = $1";
        let LinkTraffic { events_received, subscriptions_sent, bytes_sent, .. } = *traffic;
        let parameters = values![
            peer,
            now(),
            *is_dialled,
            sent.cast_signed(),
            events_received,
            subscriptions_sent,
            bytes_sent,
            holds.map(|it| it.0.cast_signed())
        ];
        query(sql, parameters).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// By the notifications' positions.
    pub async fn causing_events(&self, notifications: Vec<Position>) -> Result<HashMap<Position, CausingEvent>> {
        let sql = concat!(
            "SELECT n.position AS number, CASE WHEN s.kind <> 'repeat' THEN s.subject END AS shown_key,
            CASE WHEN s.kind = 'repeat' THEN s.time END AS repeated,
            CASE WHEN s.kind = 'repeat' THEN s.expires ELSE COALESCE(r.expires, e.expires) END AS expires,
            s.extras AS shown_extras, (SELECT epoch FROM node) AS epoch, ",
            event_columns!(),
            " FROM notifications n JOIN events e ON e.position = n.event LEFT JOIN events s ON s.position = n.shown
            LEFT JOIN records r ON r.event = e.position WHERE n.position IN"
        );
        let cause = |row: &AnyRow| {
            let (position, mut event) = event(row)?;
            // Where this gateway itself removes its copy of another's record, it takes back that very version.
            event.provenance = event.provenance.or(EventExtras::in_column(row, "shown_extras")?.passage);
            let cause = CausingEvent {
                version: row.integer("epoch")? + position.0,
                event,
                shown_key: row.try_get("shown_key")?,
                repeated: row.time_if_any("repeated")?,
            };
            Ok((row.position("number")?, cause))
        };
        Ok(read_for(&mut *self.readers.acquire().await?, sql, &[], listed(notifications), cause)
            .await?
            .into_iter()
            .collect())
    }
}
