//! Finding delivery records.

use std::ops::ControlFlow;

use hashbrown::HashSet;
use indexmap::IndexSet;

use super::rows::{MAX_LOCATOR_SPAN, locator, owner_bit, unpack_row};
use crate::model::{DeliveryFact, DeliveryRecord, EventKind, Id, Owner, Result, Timestamp};
use crate::storage::backend::{Connection, Page, Row, for_each, query, values, visit_batched};
use crate::storage::packing::{PackedId, clusters};
use crate::storage::{LogWriter, Store};

/// How many rows one search by owner unpacks.
const PAGE_ROWS: usize = 64;
/// A row is written no later than this after its first record, in milliseconds, unless the database was away.
const MAX_WRITE_DELAY: i64 = 60_000;

/// A place in the delivery record: the time and the number of a row, and the index of a record in that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeliveryCursor(pub [i64; 3]);

/// Some events, with all that was made from them over all generations.
#[derive(Default)]
pub struct Descent {
    /// The given events come first.
    pub events: IndexSet<Id>,
    /// Those that were made by way of a release.
    pub released: HashSet<Id>,
    /// The records of them all, in the order of their times.
    pub records: Vec<DeliveryRecord>,
}

async fn records_of(connection: &mut Connection, events: &[Id]) -> Result<Vec<DeliveryRecord>> {
    let mut locators: Vec<_> = events.iter().map(locator).collect();
    locators.sort_unstable();
    // No row fits two ranges that lie further apart than its span.
    let ranges = clusters(&locators, MAX_LOCATOR_SPAN).map(|(low, high)| values![low - MAX_LOCATOR_SPAN, low, high]);
    let sql = for_each!(
        connection,
        "(VALUES {}) wanted",
        "deliveries",
        "t.time, t.records",
        "t.first_locator >= wanted.column1 AND t.first_locator <= wanted.column3 AND t.last_locator >= wanted.column2"
    );
    let wanted: HashSet<_> = events.iter().map(PackedId::of).collect();
    let mut records = Vec::new();
    let add = |row: &Row| {
        records.extend(unpack_row(row, |event| wanted.contains(event))?);
        Ok(ControlFlow::Continue(()))
    };
    visit_batched(connection, sql, &[], ranges.collect(), add).await?;
    records.sort_by_key(|record| record.time);
    Ok(records)
}

/// Follows only the derivations that `may_follow` accepts.
async fn descent_of(
    connection: &mut Connection,
    events: &[Id],
    may_follow: impl Fn(&DeliveryRecord) -> bool,
) -> Result<Descent> {
    let mut descent = Descent { events: events.iter().cloned().collect(), ..Descent::default() };
    let mut done = 0;
    while done < descent.events.len() {
        let generation: Vec<_> = descent.events.iter().skip(done).cloned().collect();
        done = descent.events.len();
        for record in records_of(connection, &generation).await? {
            if let DeliveryFact::Derivation(made) = &record.fact {
                if !may_follow(&record) {
                    continue;
                }
                // A copy is published like any record, and is the only such event that is made from another.
                let is_released = record.kind == EventKind::Published || descent.released.contains(&record.event);
                if descent.events.insert(made.clone()) && is_released {
                    descent.released.insert(made.clone());
                }
            }
            descent.records.push(record);
        }
    }
    descent.records.sort_by_key(|record| record.time);
    Ok(descent)
}

impl LogWriter {
    /// The records of some events, in the order of their times.
    pub async fn delivery_records(&mut self, events: &[Id]) -> Result<Vec<DeliveryRecord>> {
        records_of(&mut self.transaction, events).await
    }

    pub async fn descent_of(&mut self, events: &[Id]) -> Result<Descent> {
        descent_of(&mut self.transaction, events, |_| true).await
    }
}

impl Store {
    /// The records of some events, in the order of their times.
    pub async fn delivery_records(&self, events: &[Id]) -> Result<Vec<DeliveryRecord>> {
        records_of(&mut self.readers.acquire().await?, events).await
    }

    /// An event, and what was made from it by the derivations that `may_follow` accepts.
    pub async fn descent_of(&self, event: &Id, may_follow: impl Fn(&DeliveryRecord) -> bool) -> Result<Descent> {
        descent_of(&mut self.readers.acquire().await?, std::slice::from_ref(event), may_follow).await
    }

    /// The next records after a cursor, in the rows that may hold some of an owner's up to a time. Those of others are among
    /// them.
    pub async fn delivery_records_after(
        &self,
        after: DeliveryCursor,
        owner: &Owner,
        until: Timestamp,
    ) -> Result<Page<(DeliveryCursor, DeliveryRecord)>> {
        let sql = "SELECT time, number, records FROM deliveries
            WHERE (time, number) >= ($1, $2) AND time <= $3 AND (owners & $4) <> 0 ORDER BY time, number LIMIT $5";
        let end = until.as_millisecond() + MAX_WRITE_DELAY;
        let rows = query(sql, values![after.0[0], after.0[1], end, owner_bit(owner), PAGE_ROWS])
            .fetch_all(&self.readers)
            .await?;
        let mut items = Vec::new();
        for row in &rows {
            let (time, number) = (row.integer("time")?, row.integer("number")?);
            let cursors = (0..).map(|index| DeliveryCursor([time, number, index]));
            items.extend(cursors.zip(unpack_row(row, |_| true)?).filter(|(cursor, _)| *cursor > after));
        }
        Ok(Page { items, has_more: rows.len() == PAGE_ROWS })
    }
}
