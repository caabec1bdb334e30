//! The rows that live and die with an entry: its queue, link, replay, inputs and keyed state.

use super::LogWriter;
use super::sql::{query, values};
use crate::model::{Extras, Key, Kind, Result, Timestamp};
use crate::routing::{Change, Item};

impl LogWriter {
    /// Deletes the state that a deleted entry had.
    async fn forget(&mut self, kind: Kind, key: Key) -> Result<()> {
        let statements: &[&'static str] = match kind {
            Kind::Source => &["DELETE FROM records WHERE source = $1", "DELETE FROM holdings WHERE source = $1"],
            Kind::Subscription => &[
                "DELETE FROM holdings WHERE subscription = $1",
                "DELETE FROM inputs WHERE reader = $1",
                "DELETE FROM replays WHERE subscription = $1",
                "DELETE FROM activity WHERE subscription = $1",
            ],
            Kind::Composition => &["DELETE FROM inputs WHERE reader = $1"],
            Kind::Consumer => &["DELETE FROM holdings WHERE consumer = $1"],
            Kind::Peer => &["DELETE FROM links WHERE peer = $1"],
            Kind::Query => &["DELETE FROM results WHERE query = $1"],
            _ => &[],
        };
        for sql in statements {
            query(*sql, values![key]).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    /// Deletes the inputs of a pattern's earlier runs, and the cursor of a replay that is over.
    async fn forget_outdated(&mut self, subscription: Key, extras: &Extras) -> Result<()> {
        let run = extras.pattern.as_ref().map_or(-1, |pattern| pattern.run);
        let since = extras.since.filter(|_| extras.is_replaying);
        let inputs = query("DELETE FROM inputs WHERE reader = $1 AND run <> $2", values![subscription, run]);
        let replay = query(
            "DELETE FROM replays WHERE subscription = $1 AND since <> $2",
            values![subscription, since.unwrap_or(Timestamp::MAX)],
        );
        for statement in [inputs, replay] {
            statement.execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    /// Makes the rows that a written entry needs, and deletes those of a deleted one.
    pub(super) async fn update_entry_state(&mut self, Change { kind, stamp, item }: &Change) -> Result<()> {
        match (kind, item) {
            (_, Some(Item::Consumer(consumer))) => {
                self.open_queue(stamp.key, stamp.position, consumer.endpoint.is_some()).await
            }
            (_, Some(Item::Subscription(subscription))) => {
                let extras = subscription.extras();
                if !stamp.is_first_version() {
                    self.forget_outdated(stamp.key, extras).await?;
                }
                match extras.since.filter(|_| extras.is_replaying) {
                    Some(since) => self.open_replay(stamp, since, extras.pattern.is_some()).await,
                    None => Ok(()),
                }
            }
            (_, Some(Item::Peer(_))) => self.open_link(stamp.key).await,
            (_, Some(_)) => Ok(()),
            (Kind::Consumer, None) => {
                self.delete_queue(stamp.key).await?;
                self.forget(*kind, stamp.key).await
            }
            (_, None) => self.forget(*kind, stamp.key).await,
        }
    }
}
