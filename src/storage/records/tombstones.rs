//! The records that keyed sources no longer hold, and that a polled feed may still send. The table is `former_records`.
//!
//! | Cause | `time` | `told` |
//! |---|---|---|
//! | Expired | NULL | NULL |
//! | Removed | the time of the removal | NULL |
//! | Superseded | the successor's time, if any | the notified routes, as JSON pairs of subscription and consumer |

use super::keys_of;
use crate::engine::routing::{RouteKey, Supersession, Tombstone, TombstoneCause};
use crate::model::{Error, Key, Result};
use crate::storage::backend::{Connection, Row, execute_batched, fetch_batched, for_each, values};

fn decode_tombstone(row: &Row) -> Result<Tombstone> {
    let source = row.key("source")?;
    let supersession = |routes: &str| -> Result<Supersession> {
        let pairs: Vec<[i64; 2]> = serde_json::from_str(routes).map_err(Error::internal)?;
        Ok(Supersession {
            time: row.optional_time("time")?,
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
        key: row.string("record_key")?,
        digest: row.optional_string("digest")?,
        cause: match row.optional_text("told")? {
            Some(routes) => TombstoneCause::Superseded(supersession(routes)?),
            None => row.optional_time("time")?.map_or(TombstoneCause::Expired, TombstoneCause::Removed),
        },
        last_seen: row.time("seen")?,
    })
}

pub(super) async fn read(connection: &mut Connection, source: Key, keys: Vec<&str>) -> Result<Vec<Tombstone>> {
    let sql = for_each!(
        connection,
        "(VALUES {}) wanted",
        "former_records",
        "source, record_key, digest, time, told, seen",
        "t.source = wanted.column1 AND t.record_key = wanted.column2"
    );
    fetch_batched(connection, sql, &[], keys_of(source, keys), decode_tombstone).await
}

pub(super) async fn write(connection: &mut Connection, tombstones: impl Iterator<Item = &Tombstone>) -> Result<()> {
    let sql = "INSERT INTO former_records (source, record_key, digest, time, told, seen) VALUES {}
        ON CONFLICT (source, record_key) DO UPDATE SET digest = excluded.digest, time = excluded.time, told = excluded.told, seen = excluded.seen";
    let rows = tombstones.map(|Tombstone { source, key, digest, cause, last_seen }| {
        let (time, routes) = match cause {
            TombstoneCause::Expired => (None, None),
            TombstoneCause::Removed(time) => (Some(*time), None),
            TombstoneCause::Superseded(Supersession { time, notified_routes: routes }) => {
                let pairs: Vec<_> = routes.iter().map(|route| [route.subscription.0, route.consumer.0]).collect();
                (*time, Some(serde_json::json!(pairs).to_string()))
            }
        };
        values![*source, key.as_str(), digest.as_deref(), time, routes.as_deref(), *last_seen]
    });
    execute_batched(connection, sql, &[], rows.collect()).await.map(drop)
}
