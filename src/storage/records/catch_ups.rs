//! The catch-ups that were too large to finish with their changes, each with its cursor.
//!
//! A cursor moves only from where its mover found it. So if two gateways work on one catch-up, the slower one finds out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::catch_up_keys::{CatchUpCursor, Phase};
use crate::engine::routing::{CatchUp, RouteChange, RouteKey};
use crate::model::{Error, Key, Position, Result};
use crate::storage::backend::{Query, Row, query, values};
use crate::storage::{LogWriter, Store};

/// The stored form of a catch-up's routes.
#[derive(Serialize, Deserialize)]
struct PackedRoutes {
    /// The keys of the source, the subscription and the consumer, with an index into [`CHANGES`].
    routes: Vec<([i64; 3], usize)>,
    resumed: Vec<i64>,
    whole_sources: Vec<i64>,
    term_labels_changed: bool,
}

const CHANGES: [RouteChange; 3] = [RouteChange::Created, RouteChange::Opened, RouteChange::Changed];

fn pack_routes(CatchUp { routes, resumed, whole_sources, term_labels_changed, .. }: &CatchUp) -> Result<Vec<u8>> {
    let routes = routes.iter().map(|(route, change)| {
        let index = CHANGES.iter().position(|it| it == change).unwrap_or_default();
        ([route.source.0, route.subscription.0, route.consumer.0], index)
    });
    let packed = PackedRoutes {
        routes: routes.collect(),
        resumed: resumed.iter().map(|key| key.0).collect(),
        whole_sources: whole_sources.iter().map(|key| key.0).collect(),
        term_labels_changed: *term_labels_changed,
    };
    postcard::to_stdvec(&packed).map_err(Error::internal)
}

fn decode(row: &Row) -> Result<(CatchUp, CatchUpCursor)> {
    let PackedRoutes { routes, resumed, whole_sources, term_labels_changed } =
        postcard::from_bytes(row.bytes("routes")?).map_err(Error::internal)?;
    let route = |(keys, index): ([i64; 3], usize)| {
        let [source, subscription, consumer] = keys.map(Key);
        let change = CHANGES.get(index).ok_or_else(|| Error::internal("a catch-up has an unknown kind of route"))?;
        Ok((RouteKey { source, subscription, consumer }, *change))
    };
    let catch_up = CatchUp {
        position: row.position("position")?,
        routes: routes.into_iter().map(route).collect::<Result<_>>()?,
        resumed: resumed.into_iter().map(Key).collect(),
        whole_sources: whole_sources.into_iter().map(Key).collect(),
        term_labels_changed,
    };
    let phase = if row.flag("phase")? { Phase::Removals } else { Phase::Records };
    Ok((catch_up, CatchUpCursor { phase, entry: row.key("entry")?, after: row.position("after")? }))
}

/// Moves a cursor, or with `None` ends its catch-up. It affects no row if the cursor is no longer at `from`.
fn move_cursor(position: Position, from: CatchUpCursor, to: Option<CatchUpCursor>) -> Query {
    let columns = |cursor: CatchUpCursor| values![cursor.phase == Phase::Removals, cursor.entry, cursor.after];
    let sql = match to {
        Some(_) => {
            "UPDATE catch_ups SET phase = $5, entry = $6, after = $7, moved = (SELECT ms FROM clock)
            WHERE position = $1 AND phase = $2 AND entry = $3 AND after = $4"
        }
        None => "DELETE FROM catch_ups WHERE position = $1 AND phase = $2 AND entry = $3 AND after = $4",
    };
    query(sql, values![position].into_iter().chain(columns(from)).chain(to.into_iter().flat_map(columns)))
}

impl LogWriter {
    /// Stores a catch-up. It replaces the earlier ones of the same routes but for the oldest, which is the nearest to its
    /// end. So changes that keep coming neither pile up work, nor keep it from ever being finished.
    pub async fn save_catch_up(&mut self, catch_up: &CatchUp, cursor: CatchUpCursor) -> Result<()> {
        let routes = pack_routes(catch_up)?;
        let sql = "DELETE FROM catch_ups WHERE routes = $1 AND position > (SELECT MIN(position) FROM catch_ups WHERE routes = $1)";
        query(sql, values![&routes[..]]).execute(&mut self.transaction).await?;
        let sql = "INSERT INTO catch_ups (position, routes, phase, entry, after, moved)
            VALUES ($1, $2, $3, $4, $5, (SELECT ms FROM clock))";
        let parameters =
            values![catch_up.position, routes, cursor.phase == Phase::Removals, cursor.entry, cursor.after];
        query(sql, parameters).execute(&mut self.transaction).await?;
        Ok(())
    }

    /// As [`Store::move_catch_up`], together with what this transaction sends.
    pub async fn move_catch_up(
        &mut self,
        position: Position,
        from: CatchUpCursor,
        to: Option<CatchUpCursor>,
    ) -> Result<bool> {
        Ok(move_cursor(position, from, to).execute(&mut self.transaction).await? > 0)
    }
}

impl Store {
    /// Moves a catch-up's cursor, or with `None` ends it. Returns `false` if the cursor is no longer at `from`.
    pub async fn move_catch_up(
        &self,
        position: Position,
        from: CatchUpCursor,
        to: Option<CatchUpCursor>,
    ) -> Result<bool> {
        Ok(move_cursor(position, from, to).execute(&self.writers).await? > 0)
    }

    /// Takes on the catch-ups that have not moved for some time.
    pub async fn claim_stalled_catch_ups(&self, stalled_for: Duration) -> Result<Vec<(CatchUp, CatchUpCursor)>> {
        let any = query("SELECT position FROM catch_ups, clock WHERE moved < ms - $1 LIMIT 1", values![stalled_for]);
        if any.fetch_optional(&self.readers).await?.is_none() {
            return Ok(Vec::new());
        }
        let sql = "UPDATE catch_ups SET moved = (SELECT ms FROM clock) WHERE moved < (SELECT ms FROM clock) - $1
            RETURNING position, routes, phase, entry, after";
        query(sql, values![stalled_for]).fetch_all(&self.writers).await?.iter().map(decode).collect()
    }

    /// The positions of the catch-ups that are not finished.
    pub async fn unfinished_catch_ups(&self) -> Result<Vec<Position>> {
        let rows = query("SELECT position FROM catch_ups", []).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.position("position")).collect()
    }
}
