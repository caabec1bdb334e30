//! The row of each link to a peer: its lease, its health and its traffic.

use hashbrown::{HashMap, HashSet};

use crate::model::{DeliveryStep, Fingerprint, Key, Position, Recipient, Result, Timestamp, now};
use crate::storage::backend::{Row, query, values};
use crate::storage::queues::record_entries;
use crate::storage::queues::{Edit, LEASE_DURATION, QueueEntry, edit_at, lock_intake, lock_queues};
use crate::storage::{LogWriter, Store};

/// The health and the traffic of one link.
#[derive(Default)]
pub struct LinkState {
    /// The time of the last exchange, whichever end dialled.
    pub last_heard: Option<Timestamp>,
    /// The fingerprint of the declarations that the peer holds of this node, according to its last receipt.
    pub peer_fingerprint: Fingerprint,
    /// Whether this end got through the last time that it dialled.
    pub is_reached: bool,
    /// Since when dialling has failed, and the latest reason.
    pub failure: Option<(Timestamp, String)>,
    pub traffic: LinkTraffic,
}

/// The counters of a link.
#[derive(Default)]
pub struct LinkTraffic {
    pub events_sent: usize,
    pub events_received: usize,
    pub subscriptions_sent: usize,
    pub bytes_sent: usize,
}

/// The outcome of one exchange with a peer.
#[derive(Default)]
pub struct PeerExchange {
    /// Its `events_sent` is ignored. That count comes from the notifications in `accepted` that were still queued.
    pub traffic: LinkTraffic,
    /// The notifications whose events the peer accepted. They are deleted.
    pub accepted: Vec<Position>,
    /// The notifications whose events the peer refused, each with its reason. They become dead letters.
    pub refused: Vec<(Position, String)>,
    /// Whether this end dialled.
    pub is_dialled: bool,
    /// The fingerprint in the peer's receipt, if the exchange had one.
    pub peer_fingerprint: Option<Fingerprint>,
}

impl LinkState {
    /// A link that is silent for this long is down. Each end of a working link is heard from at least once a minute.
    const MAX_SILENCE: jiff::SignedDuration = jiff::SignedDuration::from_secs(150);

    /// Whether the last exchange is recent, and came after dialling began to fail. Dialling may fail all the time on a
    /// working link, if it is the peer that dials and pulls.
    pub fn is_up(&self) -> bool {
        self.last_heard.is_some_and(|heard| {
            now().duration_since(heard) < Self::MAX_SILENCE
                && self.failure.as_ref().is_none_or(|(since, _)| *since < heard)
        })
    }
}

fn decode_link(row: &Row) -> Result<(Key, LinkState)> {
    let traffic = LinkTraffic {
        events_sent: row.amount("events_sent")?,
        events_received: row.amount("events_received")?,
        subscriptions_sent: row.amount("subscriptions_sent")?,
        bytes_sent: row.amount("bytes_sent")?,
    };
    let failure = row.optional_time("failed")?.zip(row.optional_string("failure")?);
    Ok((
        row.key("peer")?,
        LinkState {
            last_heard: row.optional_time("heard")?,
            peer_fingerprint: Fingerprint(row.integer("holds")?.cast_unsigned()),
            is_reached: row.flag("is_reached")?,
            failure,
            traffic,
        },
    ))
}

impl LogWriter {
    /// Creates a peer's link. If it exists, its failure is cleared, as a peer is often replaced to correct its address.
    pub(in crate::storage) async fn open_link(&mut self, peer: Key) -> Result<()> {
        self.lock_intake().await?;
        let sql = "INSERT INTO links (peer) VALUES ($1) ON CONFLICT (peer) DO UPDATE SET is_reached = 0, failed = NULL";
        query(sql, values![peer]).execute(&mut self.transaction).await?;
        Ok(())
    }
}

impl Store {
    /// All links, by their peers' keys.
    pub async fn links(&self) -> Result<HashMap<Key, LinkState>> {
        let sql =
            "SELECT peer, heard, holds, is_reached, failed, failure, events_sent, events_received, subscriptions_sent,
            bytes_sent FROM links";
        query(sql, []).fetch_all(&self.readers).await?.iter().map(decode_link).collect()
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

    /// Counts the bytes of an answer. It is not recorded as an exchange, since the peer may never get it.
    pub async fn add_bytes_sent(&self, peer: Key, bytes: usize) -> Result<()> {
        let sql = "UPDATE links SET bytes_sent = bytes_sent + $2 WHERE peer = $1";
        query(sql, values![peer, bytes]).execute(&self.writers).await?;
        Ok(())
    }

    /// Settles the notifications of an exchange and updates the link, in one transaction.
    pub async fn record_exchange(
        &self,
        peer: Key,
        queue: Key,
        recipient: &Recipient,
        exchange: &PeerExchange,
    ) -> Result<()> {
        let PeerExchange { traffic, accepted, refused, is_dialled, peer_fingerprint } = exchange;
        let mut transaction = self.writers.begin().await?;
        let refused: HashMap<_, _> = refused.iter().map(|(position, reason)| (*position, reason)).collect();
        let settled: Vec<_> = accepted.iter().chain(refused.keys()).map(|position| (queue, *position)).collect();
        if !settled.is_empty() {
            // A change of the peer locks its link before its queue. Both start with the intake, so they take turns.
            lock_intake(&mut transaction).await?;
            lock_queues(&mut transaction, vec![queue]).await?;
        }
        let mut sent = Vec::new();
        let settle = |entry: &mut QueueEntry| match refused.get(&entry.position()) {
            Some(reason) => {
                entry.progress.attempts += 1;
                entry.fail(now(), reason);
                Edit::Changed
            }
            None => {
                sent.extend((!entry.is_dead()).then(|| entry.clone()));
                Edit::remove_if(!entry.is_dead())
            }
        };
        edit_at(&mut transaction, settled, settle).await?;
        record_entries(&mut transaction, &sent, recipient, DeliveryStep::Delivered).await?;
        let sql = "UPDATE links SET heard = $2, is_reached = CASE WHEN $3 = 1 THEN 1 ELSE is_reached END,
            failed = CASE WHEN $3 = 1 THEN NULL ELSE failed END, events_sent = events_sent + $4, events_received = events_received + $5,
            subscriptions_sent = subscriptions_sent + $6, bytes_sent = bytes_sent + $7, holds = COALESCE($8, holds) WHERE peer = $1";
        let LinkTraffic { events_received, subscriptions_sent, bytes_sent, .. } = *traffic;
        let parameters = values![
            peer,
            now(),
            *is_dialled,
            sent.iter().filter(|entry| !entry.attributes.kind.is_notice()).count(),
            events_received,
            subscriptions_sent,
            bytes_sent,
            peer_fingerprint.map(|it| it.0.cast_signed())
        ];
        query(sql, parameters).execute(&mut transaction).await?;
        transaction.commit().await
    }
}
