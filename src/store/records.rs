//! The state of keyed sources: their current records, and who holds what.

use std::collections::BTreeSet;

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::events::{event, event_columns};
use super::sql::{Columns, for_rows, listed, query, read_for, values};
use super::{LogWriter, Store, former};
use crate::model::{Content, Event, Key, Position, Result, Timestamp, now};
use crate::routing::{CatchUp, Current, Holding, Journal, Keys, Ledger, RouteKey, Snapshot};

/// Keeps each transaction that removes outdated records short.
const MOST_EXPIRED: usize = 500;

fn current(row: &AnyRow) -> Result<Current> {
    Ok(Current {
        event: row.position("event")?,
        source: row.key("source")?,
        key: row.try_get("record_key")?,
        digest: row.try_get("digest")?,
        time: row.time("time")?,
        is_time_stated: row.flag("is_time_stated")?,
        expires: row.time_if_any("expires")?,
        priority: row.priority()?,
    })
}

fn holding(row: &AnyRow) -> Result<Holding> {
    let (media_type, data): (Option<String>, Option<Vec<u8>>) = (row.try_get("media_type")?, row.try_get("data")?);
    Ok(Holding {
        position: row.position("position")?,
        route: RouteKey {
            source: row.key("source")?,
            subscription: row.key("subscription")?,
            consumer: row.key("consumer")?,
        },
        key: row.try_get("record_key")?,
        event: row.position("event")?,
        size: row.amount("size")?,
        made: media_type.zip(data).map(|(media_type, data)| Content::new(media_type, data)),
        label: row.label()?,
        priority: row.priority()?,
    })
}

/// Adds the state of some of a source's keys.
async fn read_into(connection: &mut AnyConnection, ledger: &mut Ledger, source: Key, keys: &Keys) -> Result<()> {
    let Keys { changing, repeated, wants_all, requests } = keys;
    let of_source = &values![source];
    let named = || changing.union(repeated);
    let records = match wants_all {
        true => read_for(connection, "SELECT * FROM records WHERE source IN", &[], listed([source]), current).await?,
        false => {
            let sql = "SELECT * FROM records WHERE source = $1 AND record_key IN";
            read_for(connection, sql, of_source, listed(named().map(String::as_str)), current).await?
        }
    };
    // In a group of commits, a snapshot may lack what another repeats.
    let lacking =
        records.iter().map(|it| &it.key).filter(|key| *wants_all && (*requests > 1 || !repeated.contains(*key)));
    let held = listed(changing.iter().chain(lacking).map(String::as_str).collect::<BTreeSet<_>>());
    let sql = "SELECT * FROM holdings WHERE source = $1 AND record_key IN";
    ledger.add(records, read_for(connection, sql, of_source, held, holding).await?);
    ledger.add_former(former::read(connection, source, ledger.lacking(source, named())).await?);
    Ok(())
}

impl Store {
    /// Without the log's lock, so the state may be changing.
    pub async fn read_into(&self, ledger: &mut Ledger, source: Key, keys: &Keys) -> Result<()> {
        read_into(&mut *self.readers.acquire().await?, ledger, source, keys).await
    }

    pub async fn has_expired_records(&self, now: Timestamp) -> Result<bool> {
        let any = query("SELECT event FROM records WHERE expires <= $1 LIMIT 1", values![now]);
        Ok(any.fetch_optional(&self.readers).await?.is_some())
    }
}

impl LogWriter {
    pub async fn read_into(&mut self, ledger: &mut Ledger, source: Key, keys: &Keys) -> Result<()> {
        read_into(&mut self.transaction, ledger, source, keys).await
    }

    pub async fn has_records(&mut self, source: Key) -> Result<bool> {
        let any = query("SELECT event FROM records WHERE source = $1 LIMIT 1", values![source]);
        Ok(any.fetch_optional(&mut *self.transaction).await?.is_some())
    }

    /// Some of those that are past their lifetime.
    pub async fn expired_records(&mut self, now: Timestamp) -> Result<Vec<Current>> {
        let rows =
            query("SELECT * FROM records WHERE expires <= $1 ORDER BY expires LIMIT $2", values![now, MOST_EXPIRED]);
        rows.fetch_all(&mut *self.transaction).await?.iter().map(current).collect()
    }

    /// The current records of the routes' sources in the order of their arrival, and at least the routes' holdings.
    pub async fn state_of(
        &mut self,
        catch_up: &CatchUp,
        snapshot: &Snapshot,
    ) -> Result<(Vec<(Position, Event)>, Vec<Holding>)> {
        let keys = |part: fn(&RouteKey) -> Key| listed(catch_up.routes.keys().map(part).collect::<BTreeSet<_>>());
        let sources = match catch_up.is_for_all {
            true => listed(
                snapshot.sources.after(None).filter(|entry| entry.spec.key.is_some()).map(|entry| entry.stamp.key),
            ),
            false => keys(|route| route.source),
        };
        let sql = concat!(
            "SELECT ",
            event_columns!(),
            ", r.expires FROM records r JOIN events e ON e.position = r.event
            WHERE (r.expires IS NULL OR r.expires > $1) AND r.source IN"
        );
        let mut records = read_for(&mut self.transaction, sql, &values![now()], sources.clone(), event).await?;
        records.sort_by_key(|(position, _)| *position);
        // The routes go through one changed entry, as a rule, so the shortest list is that entry.
        let mut shortest = ("SELECT * FROM holdings WHERE source IN", sources);
        for other in [
            ("SELECT * FROM holdings WHERE subscription IN", keys(|route| route.subscription)),
            ("SELECT * FROM holdings WHERE consumer IN", keys(|route| route.consumer)),
        ] {
            if !catch_up.is_for_all && other.1.len() <= shortest.1.len() {
                shortest = other;
            }
        }
        let (sql, list) = shortest;
        Ok((records, read_for(&mut self.transaction, sql, &[], list, holding).await?))
    }

    pub(super) async fn write_state(
        &mut self,
        Journal { records, former, holdings, raised, .. }: &Journal,
    ) -> Result<()> {
        let connection = &mut *self.transaction;
        former::write(connection, former.values()).await?;
        for ((source, priority), keys) in raised {
            let sql = "UPDATE notifications SET priority = $2 FROM events e
                WHERE notifications.event = e.position AND notifications.priority < $2 AND e.source = $1 AND e.subject IN";
            for_rows(connection, sql, &values![source.as_str(), *priority], listed(keys.iter().map(String::as_str)))
                .await?;
        }
        for_rows(connection, "DELETE FROM records WHERE event IN", &[], listed(records.deleted.iter().copied()))
            .await?;
        for_rows(connection, "DELETE FROM holdings WHERE position IN", &[], listed(holdings.deleted.iter().copied()))
            .await?;

        let sql =
            "INSERT INTO records (event, source, record_key, digest, time, is_time_stated, expires, priority) VALUES";
        let rows = records.inserted.values().map(
            |Current { event, source, key, digest, time, is_time_stated, expires, priority }| {
                values![*event, *source, key.as_str(), digest.as_str(), *time, *is_time_stated, *expires, *priority]
            },
        );
        for_rows(connection, sql, &[], rows.collect()).await?;

        let sql = "INSERT INTO holdings (position, source, record_key, subscription, consumer, event, size, label, priority, media_type, data) VALUES";
        let rows =
            holdings.inserted.values().map(|Holding { position, route, key, event, size, made, label, priority }| {
                let (media_type, data) = made.as_ref().map(|made| (made.media_type.as_str(), &made.bytes[..])).unzip();
                values![
                    *position,
                    route.source,
                    key.as_str(),
                    route.subscription,
                    route.consumer,
                    *event,
                    *size,
                    label,
                    *priority,
                    media_type,
                    data
                ]
            });
        for_rows(connection, sql, &[], rows.collect()).await.map(drop)
    }
}
