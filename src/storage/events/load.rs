//! Reading events by their positions.
//!
//! The first statement finds the segments that hold the positions, and the second reads each of those once.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use hashbrown::{HashMap, HashSet};

use super::segment::decode_events;
use crate::model::{Event, Position, Result};
use crate::storage::backend::{
    Connection, PAGE_ROWS, Page, Row, fetch_batched, for_each, in_list, values, visit_batched,
};
use crate::storage::packing::clusters;

/// A page ends early once its segments have this many bytes of payloads.
const PAGE_BYTES: usize = 8 << 20;
/// Positions that are this close are looked up as one range.
const MAX_GAP: i64 = 256;

/// How much of each event to read.
#[derive(Clone, Copy)]
pub enum Parts {
    /// All but the bytes of its content and of its original.
    Header,
    Whole,
}

/// A segment that may hold a wanted event.
struct Located {
    first: Position,
    last: Position,
    bytes: usize,
}

/// The segments that were found for some positions, by their first positions.
struct Locations(BTreeMap<Position, Located>);

impl Locations {
    async fn find(connection: &mut Connection, positions: &[Position]) -> Result<Self> {
        let mut sorted: Vec<_> = positions.iter().map(|position| position.0).collect();
        sorted.sort_unstable();
        let ranges = clusters(&sorted, MAX_GAP).map(|(low, high)| values![low, high]).collect();
        let sql = for_each!(
            connection,
            "(VALUES {}) wanted",
            "segments",
            "t.position, t.last, LENGTH(t.payloads) AS bytes",
            "t.position <= wanted.column2
                AND t.position >= COALESCE((SELECT MAX(position) FROM segments WHERE position <= wanted.column1), 0)"
        );
        let decode = |row: &Row| {
            let first = row.position("position")?;
            Ok((first, Located { first, last: row.position("last")?, bytes: row.amount("bytes")? }))
        };
        Ok(Self(fetch_batched(connection, sql, &[], ranges, decode).await?.into_iter().collect()))
    }

    fn of(&self, event: Position) -> Option<&Located> {
        self.0.range(..=event).next_back().map(|(_, segment)| segment).filter(|segment| event <= segment.last)
    }

    async fn read(
        &self,
        connection: &mut Connection,
        positions: &[Position],
        parts: Parts,
    ) -> Result<HashMap<Position, Event>> {
        let wanted: HashSet<_> = positions.iter().copied().collect();
        let mut segments: Vec<_> = positions.iter().filter_map(|event| Some(self.of(*event)?.first)).collect();
        segments.sort_unstable();
        segments.dedup();
        let sql = match parts {
            Parts::Header => "SELECT position, headers, NULL AS payloads FROM segments WHERE position IN",
            Parts::Whole => "SELECT position, headers, payloads FROM segments WHERE position IN",
        };
        let mut events = HashMap::with_capacity(wanted.len());
        let add = |row: &Row| {
            events.extend(decode_events(row, |position| wanted.contains(&position))?);
            Ok(ControlFlow::Continue(()))
        };
        visit_batched(connection, sql, &[], in_list(segments), add).await?;
        Ok(events)
    }
}

/// The events at some positions. Those that retention has deleted are left out.
pub async fn load_events(
    connection: &mut Connection,
    positions: &[Position],
    parts: Parts,
) -> Result<HashMap<Position, Event>> {
    Locations::find(connection, positions).await?.read(connection, positions, parts).await
}

/// The first positions of the segments that hold some events.
pub(super) async fn segments_of(connection: &mut Connection, positions: &[Position]) -> Result<BTreeSet<Position>> {
    let locations = Locations::find(connection, positions).await?;
    Ok(positions.iter().filter_map(|event| Some(locations.of(*event)?.first)).collect())
}

/// Pairs the first `items` with their events, as far as those fit in a page. The caller has looked for [`PAGE_ROWS`]
/// items, so there may be more if it has found that many.
pub async fn load_page<T>(
    connection: &mut Connection,
    items: Vec<T>,
    event_of: fn(&T) -> Position,
) -> Result<Page<(T, Event)>> {
    let mut positions: Vec<_> = items.iter().map(event_of).collect();
    let locations = Locations::find(connection, &positions).await?;
    let mut counted = HashSet::new();
    let mut bytes = 0;
    let fits = |event: &&Position| {
        let has_room = bytes < PAGE_BYTES;
        bytes += locations.of(**event).filter(|it| counted.insert(it.first)).map_or(0, |segment| segment.bytes);
        has_room
    };
    let count = positions.iter().take_while(fits).count();
    positions.truncate(count);
    let has_more = count < items.len() || items.len() >= PAGE_ROWS;

    let events = locations.read(connection, &positions, Parts::Whole).await?;
    let paired = items.into_iter().zip(positions).filter_map(|(item, event)| Some((item, events.get(&event)?.clone())));
    Ok(Page { items: paired.collect(), has_more })
}
