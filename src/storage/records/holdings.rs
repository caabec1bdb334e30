//! What each route was last sent of each keyed record. There may be records times routes of these, so they are read by key.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use hashbrown::HashMap;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use crate::engine::routing::{CatchUp, Journal, RouteKey, SentRecord};
use crate::model::{Content, Key, Result};
use crate::storage::LogWriter;
use crate::storage::sql::{Columns, PAGE_ROWS, for_rows, listed, read_for, values, visit_for};

const OF_KEYS: &str = "SELECT * FROM holdings WHERE source = $1 AND record_key IN";
/// Up to this many consumers' holdings are sought one by one, and not among those of all.
const MAX_SOUGHT_CONSUMERS: usize = 8;
/// Bounds the copies that are made of what subscriptions have selected.
const MAX_WRITTEN_BYTES: usize = 8 << 20;

fn holding(row: &AnyRow) -> Result<SentRecord> {
    let (media_type, data): (Option<String>, Option<Vec<u8>>) = (row.try_get("media_type")?, row.try_get("data")?);
    Ok(SentRecord {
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

pub(super) async fn read(connection: &mut AnyConnection, source: Key, keys: &[&str]) -> Result<Vec<SentRecord>> {
    read_for(connection, OF_KEYS, &values![source], listed(keys.iter().copied()), holding).await
}

fn parts(catch_up: &CatchUp, part: fn(&RouteKey) -> Key) -> BTreeSet<Key> {
    catch_up.routes.keys().map(part).collect()
}

impl LogWriter {
    /// Those of some keys, unless they would take more than `max_bytes`.
    pub async fn holdings_within(
        &mut self,
        source: Key,
        keys: &[&str],
        max_bytes: usize,
    ) -> Result<Option<Vec<SentRecord>>> {
        let mut holdings = Vec::new();
        let mut bytes = 0;
        let take = |row: &AnyRow| {
            let holding = holding(row)?;
            bytes += holding.bytes();
            holdings.push(holding);
            Ok(if bytes > max_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        visit_for(&mut self.transaction, OF_KEYS, &values![source], listed(keys.iter().copied()), take).await?;
        Ok((bytes <= max_bytes).then_some(holdings))
    }

    /// What the routes that catch up hold of some keys.
    pub async fn holdings_of_routes(
        &mut self,
        source: Key,
        keys: &[&str],
        catch_up: &CatchUp,
    ) -> Result<Vec<SentRecord>> {
        let consumers: BTreeSet<_> = catch_up.routes_from(source).map(|route| route.consumer).collect();
        let of_consumer = "SELECT * FROM holdings WHERE source = $1 AND consumer = $2 AND record_key IN";
        let statements = match catch_up.includes_all_routes || consumers.len() > MAX_SOUGHT_CONSUMERS {
            true => vec![(OF_KEYS, values![source].to_vec())],
            false => consumers.into_iter().map(|consumer| (of_consumer, values![source, consumer].to_vec())).collect(),
        };
        let mut holdings = Vec::new();
        for (sql, shared) in statements {
            let take = |row: &AnyRow| {
                holdings.extend(Some(holding(row)?).filter(|it| catch_up.includes(&it.route)));
                Ok(ControlFlow::Continue(()))
            };
            visit_for(&mut self.transaction, sql, &shared, listed(keys.iter().copied()), take).await?;
        }
        Ok(holdings)
    }

    /// For each key of the `sources` that the routes may hold, a bound on what those holdings take in memory.
    pub(super) async fn held_keys(
        &mut self,
        catch_up: &CatchUp,
        sources: &BTreeSet<Key>,
    ) -> Result<HashMap<(Key, String), usize>> {
        macro_rules! by {
            ($column:literal) => {
                concat!(
                    "SELECT source, record_key, COUNT(*) AS count, CAST(COALESCE(SUM(LENGTH(data)), 0) AS BIGINT) AS made
                    FROM holdings WHERE ",
                    $column,
                    " IN {} GROUP BY source, record_key"
                )
            };
        }
        // The routes go through one changed entry, as a rule, so the shortest list is that entry.
        let mut shortest = (by!("source"), sources.clone());
        for other in [
            (by!("subscription"), parts(catch_up, |route| route.subscription)),
            (by!("consumer"), parts(catch_up, |route| route.consumer)),
        ] {
            if !catch_up.includes_all_routes && other.1.len() <= shortest.1.len() {
                shortest = other;
            }
        }
        let mut held = HashMap::new();
        let take = |row: &AnyRow| {
            let (source, key): (_, String) = (row.key("source")?, row.try_get("record_key")?);
            let bytes =
                row.amount::<usize>("count")? * (SentRecord::BYTES + key.len()) + row.amount::<usize>("made")?;
            if sources.contains(&source) {
                *held.entry((source, key)).or_default() += bytes;
            }
            Ok(ControlFlow::Continue(()))
        };
        visit_for(&mut self.transaction, shortest.0, &[], listed(shortest.1), take).await?;
        Ok(held)
    }

    pub(super) async fn write_holdings(&mut self, Journal { sent_records: holdings, .. }: &Journal) -> Result<()> {
        let connection = &mut *self.transaction;
        for_rows(connection, "DELETE FROM holdings WHERE position IN", &[], listed(holdings.deleted.iter().copied()))
            .await?;
        let sql = "INSERT INTO holdings (position, source, record_key, subscription, consumer, event, size, label, priority, media_type, data) VALUES";
        let inserted: Vec<_> = holdings.inserted.values().collect();
        let largest = inserted.iter().map(|holding| holding.bytes()).max().unwrap_or(1);
        for part in inserted.chunks((MAX_WRITTEN_BYTES / largest).clamp(1, PAGE_ROWS)) {
            let rows = part.iter().map(|SentRecord { position, route, key, event, size, made, label, priority }| {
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
            for_rows(connection, sql, &[], rows.collect()).await?;
        }
        Ok(())
    }
}
