//! The records that keyed sources no longer hold, and that a polled feed may still have.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::sql::{Columns, for_rows, listed, read_for, values};
use crate::engine::routing::{RouteKey, Supersession, Tombstone, TombstoneCause};
use crate::model::{Error, Key, Result};

fn former(row: &AnyRow) -> Result<Tombstone> {
    let source = row.key("source")?;
    let succession = |told: &str| -> Result<Supersession> {
        let pairs: Vec<[i64; 2]> = serde_json::from_str(told).map_err(Error::internal)?;
        Ok(Supersession {
            time: row.time_if_any("time")?,
            notified_routes: pairs
                .into_iter()
                .map(|[subscription, consumer]| RouteKey {
                    source,
                    subscription: Key(subscription),
                    consumer: Key(consumer),
                })
                .collect(),
        })
    };
    Ok(Tombstone {
        source,
        key: row.try_get("record_key")?,
        digest: row.try_get("digest")?,
        cause: match row.try_get::<Option<&str>, _>("told")? {
            Some(told) => TombstoneCause::Superseded(succession(told)?),
            None => row.time_if_any("time")?.map_or(TombstoneCause::Expired, TombstoneCause::Removed),
        },
        last_seen: row.time("seen")?,
    })
}

pub(super) async fn read(connection: &mut AnyConnection, source: Key, keys: Vec<&str>) -> Result<Vec<Tombstone>> {
    let sql = "SELECT * FROM former_records WHERE source = $1 AND record_key IN";
    read_for(connection, sql, &values![source], listed(keys), former).await
}

pub(super) async fn write(connection: &mut AnyConnection, records: impl Iterator<Item = &Tombstone>) -> Result<()> {
    let sql = "INSERT INTO former_records (source, record_key, digest, time, told, seen) VALUES {}
        ON CONFLICT (source, record_key) DO UPDATE SET digest = excluded.digest, time = excluded.time, told = excluded.told, seen = excluded.seen";
    let rows = records.map(|Tombstone { source, key, digest, cause: ending, last_seen: seen }| {
        let (time, told) = match ending {
            TombstoneCause::Expired => (None, None),
            TombstoneCause::Removed(time) => (Some(*time), None),
            TombstoneCause::Superseded(Supersession { time, notified_routes: told }) => {
                let pairs: Vec<_> = told.iter().map(|route| [route.subscription.0, route.consumer.0]).collect();
                (*time, Some(serde_json::json!(pairs).to_string()))
            }
        };
        values![*source, key.as_str(), digest.as_deref(), time, told.as_deref(), *seen]
    });
    for_rows(connection, sql, &[], rows.collect()).await.map(drop)
}
