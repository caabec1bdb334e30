//! The inputs of compositions, patterns and alerts.
//!
//! An input is an event that was routed to a processor. Its `state` is 0 while it waits to be processed, 1 while the
//! processor holds it, and 2 while the processor only looks back at it. Nothing else is stored of a composition or a pattern:
//! a gateway that takes over rebuilds it from the held inputs. A composition's inputs have the consumer 0.
//!
//! An input with `retracts` takes an earlier input out of its window, because that keyed record is no longer current.

use std::collections::BTreeSet;

use crate::engine::patterns::{InputState, InputStates};
use crate::engine::routing::{InputStep, Journal, JournalInput, StoredInput};
use crate::model::{Event, Key, Label, Position, Result, StreamInput};
use crate::storage::backend::{
    Inserts, PAGE_ROWS, Page, Query, Row, Value, execute_batched, fetch_batched, in_list, query, values,
};
use crate::storage::events::load_page;
use crate::storage::log::watermark;
use crate::storage::{LogWriter, Store};

/// How many waiting inputs one step reads. A step has a dozen statements and a sync, however few they are.
const STEP_INPUTS: usize = 2 * PAGE_ROWS;

const INSERT_INPUTS: &str =
    "INSERT INTO inputs (position, event, reader, version, consumer, label, allowance, is_past, retracts, alert_row)";

/// Selects a page of inputs, for [`Store::input_page`].
macro_rules! inputs {
    ($condition:literal) => {
        concat!("SELECT position, reader, version, consumer, event, label, allowance, is_past, retracts, alert_row, state FROM inputs i WHERE ", $condition, " ORDER BY i.reader, i.position LIMIT $1")
    };
}

/// The inputs that compositions have yet to process.
pub struct CompositionBacklog {
    pub count: i64,
    /// The position of the last one, or 0 if there are none.
    pub last: Position,
}

/// An input in a composition's window, which a retraction can take out.
struct WindowInput {
    processor: Key,
    event: Position,
    position: Position,
}

fn decode_input(row: &Row, event: Event) -> Result<StoredInput> {
    let input = StreamInput {
        processor: row.key("reader")?,
        version: row.position("version")?,
        consumer: row.key("consumer")?,
        label: row.label()?,
        allowance: row.amount("allowance")?,
        is_past: row.flag("is_past")?,
        retracts: row.optional_integer("retracts")?.map(Position),
        alert_row: row.optional_bytes("alert_row")?.map(bytes::Bytes::copy_from_slice),
        ..StreamInput::default()
    };
    let fate = match row.integer("state")? {
        0 => None,
        1 => Some(InputState::Held),
        _ => Some(InputState::LookbackOnly),
    };
    Ok(StoredInput { position: row.position("position")?, input, event, state: fate })
}

/// Makes the row of a retraction. Its version is its own position, so the processor's current definition handles it.
fn retraction(position: Position, WindowInput { processor, event, position: retracted }: WindowInput) -> [Value; 10] {
    values![
        position,
        event,
        processor,
        position,
        Key::default(),
        &Label::default(),
        0_usize,
        false,
        retracted,
        None::<&[u8]>
    ]
}

/// Makes the rows of a journal's inputs and retractions, at the positions that follow `after`.
fn input_rows(journal: &Journal, after: Position) -> impl Iterator<Item = [Value; 10]> {
    let mut positions = vec![Position::default(); journal.inputs.len()];
    journal.input_steps().zip(after.0 + 1..).map(move |(InputStep { index, is_retraction }, position)| {
        let JournalInput { event, input, .. } = &journal.inputs[index];
        let StreamInput { processor, version, consumer, label, allowance, is_past, alert_row, .. } = input;
        if is_retraction {
            let retracted = WindowInput { processor: *processor, event: *event, position: positions[index] };
            return retraction(Position(position), retracted);
        }
        positions[index] = Position(position);
        values![
            position,
            *event,
            *processor,
            *version,
            *consumer,
            label,
            *allowance,
            *is_past,
            None::<Position>,
            alert_row.as_deref()
        ]
    })
}

/// Adds the inputs of a journal that ends no keyed record, and returns the last position that is then taken.
pub fn pack_inputs(journal: &Journal, inserts: &mut Inserts) -> Position {
    inserts.add(INSERT_INPUTS, 2, input_rows(journal, journal.position).collect());
    Position(journal.position.0 + journal.inputs.len() as i64)
}

impl LogWriter {
    /// The stored inputs of compositions whose keyed records the journal replaces or removes.
    async fn inputs_of_ended_records(&mut self, journal: &Journal) -> Result<Vec<WindowInput>> {
        let ended = in_list(journal.ended_records.iter().map(|ended| ended.event));
        let any = query("SELECT position FROM inputs LIMIT 1", []);
        if ended.is_empty() || any.fetch_optional(&mut self.transaction).await?.is_none() {
            return Ok(Vec::new());
        }
        let sql = "SELECT reader, event, position FROM inputs WHERE consumer = 0 AND retracts IS NULL AND event IN";
        let decode = |row: &Row| {
            Ok(WindowInput {
                processor: row.key("reader")?,
                event: row.position("event")?,
                position: row.position("position")?,
            })
        };
        fetch_batched(&mut self.transaction, sql, &[], ended, decode).await
    }

    /// Writes the journal's inputs and retractions. Records from earlier commits that the journal ends are retracted
    /// first, so they leave their windows before any new input enters.
    pub(in crate::storage) async fn write_inputs(&mut self, journal: &Journal) -> Result<()> {
        let ended = self.inputs_of_ended_records(journal).await?;
        let retractions: Vec<_> = ended.into_iter().map(|input| retraction(self.next_position(), input)).collect();
        self.insert_inputs(retractions).await?;
        let mut rows = input_rows(journal, self.position);
        loop {
            let page: Vec<_> = rows.by_ref().take(PAGE_ROWS).collect();
            if page.is_empty() {
                return Ok(());
            }
            self.position.0 += page.len() as i64;
            self.insert_inputs(page).await?;
        }
    }

    async fn insert_inputs(&mut self, rows: Vec<[Value; 10]>) -> Result<()> {
        let mut inserts = Inserts::default();
        inserts.add(INSERT_INPUTS, 2, rows);
        inserts.execute(&mut self.transaction).await
    }

    /// Raises the version, so that the processors are rebuilt, and a step that is under way does not commit.
    pub(super) async fn outdate_processors(&mut self) -> Result<()> {
        query("UPDATE reading SET turn = turn + 1", []).execute(&mut self.transaction).await?;
        Ok(())
    }

    /// Deletes the inputs of some events. If there were any, the processors are rebuilt without them.
    pub(in crate::storage) async fn delete_inputs_of(&mut self, events: &BTreeSet<Position>) -> Result<()> {
        let sql = "DELETE FROM inputs WHERE event IN";
        if execute_batched(&mut self.transaction, sql, &[], in_list(events.iter().copied())).await? > 0 {
            self.outdate_processors().await?;
        }
        Ok(())
    }

    /// Stores the new states of processed inputs, and raises the version. If another gateway has settled since
    /// `version` was read, it writes nothing and returns `false`.
    pub async fn settle_inputs(&mut self, version: i64, states: &InputStates) -> Result<bool> {
        let next = query("UPDATE reading SET turn = turn + 1 WHERE turn = $1", values![version]);
        if next.execute(&mut self.transaction).await? == 0 {
            return Ok(false);
        }
        for (wanted, sql) in [
            (InputState::Held, "UPDATE inputs SET state = 1 WHERE position IN"),
            (InputState::LookbackOnly, "UPDATE inputs SET state = 2 WHERE position IN"),
            (InputState::Dropped, "DELETE FROM inputs WHERE position IN"),
        ] {
            let positions = states.iter().filter(|(_, state)| **state == wanted).map(|(position, _)| *position);
            execute_batched(&mut self.transaction, sql, &[], in_list(positions)).await?;
        }
        Ok(true)
    }
}

impl Store {
    /// Whether any processor has an input, waiting or held, a partition or a retired definition.
    pub async fn has_stream_work(&self) -> Result<bool> {
        let sql = "SELECT position FROM inputs UNION ALL SELECT reader FROM partitions UNION ALL SELECT until FROM retired_readers LIMIT 1";
        Ok(query(sql, []).fetch_optional(&self.readers).await?.is_some())
    }

    pub async fn processors_with_state(&self) -> Result<Vec<Key>> {
        let rows =
            query("SELECT reader FROM inputs UNION SELECT reader FROM partitions", []).fetch_all(&self.readers).await?;
        rows.iter().map(|row| row.key("reader")).collect()
    }

    pub async fn count_waiting_inputs(&self) -> Result<i64> {
        query("SELECT COUNT(*) AS n FROM inputs WHERE state = 0", []).fetch_one(&self.readers).await?.integer("n")
    }

    /// Counts the waiting inputs of all compositions, up to a position.
    pub async fn composition_backlog(&self, up_to: Position) -> Result<CompositionBacklog> {
        let sql = "SELECT COUNT(*) AS n, COALESCE(MAX(position), 0) AS last FROM inputs
            WHERE state = 0 AND consumer = 0 AND position <= $1";
        let row = query(sql, values![up_to]).fetch_one(&self.readers).await?;
        Ok(CompositionBacklog { count: row.integer("n")?, last: row.position("last")? })
    }

    /// Whether a processor has a waiting input that belongs to a definition from before a position.
    pub async fn has_waiting_input(&self, processor: Key, before: Position) -> Result<bool> {
        let sql =
            "SELECT position FROM inputs WHERE state = 0 AND reader = $1 AND version < $2 ORDER BY position LIMIT 1";
        let any = query(sql, values![processor, before]);
        Ok(any.fetch_optional(&self.readers).await?.is_some())
    }

    /// A page of the waiting inputs of the processors whose keys come after `after`, each processor's in their order.
    /// The inputs of a definition are left out until all its retired predecessors are done.
    pub async fn waiting_input_page(&self, after: Key) -> Result<Page<StoredInput>> {
        let sql = inputs!(
            "i.state = 0 AND i.reader > $2 AND i.position + 0 <= $3
             AND NOT EXISTS (SELECT 1 FROM retired_readers r WHERE r.entry_key = i.reader AND r.until <= i.version)"
        );
        // A takeover reads the held inputs by position, and must find the order in which they were processed.
        let up_to = watermark(&mut self.readers.acquire().await?).await?;
        self.input_page(query(sql, values![STEP_INPUTS, after, up_to])).await
    }

    /// A page of the inputs that a processor has processed and not dropped.
    pub async fn held_input_page(&self, processor: Key, after: Position) -> Result<Page<StoredInput>> {
        let statement =
            query(inputs!("i.state > 0 AND i.reader = $2 AND i.position > $3"), values![PAGE_ROWS, processor, after]);
        self.input_page(statement).await
    }

    async fn input_page(&self, select: Query) -> Result<Page<StoredInput>> {
        let mut connection = self.readers.acquire().await?;
        let rows = select.fetch_all(&mut connection).await?;
        let positions = rows.iter().map(|row| row.position("position")).collect::<Result<Vec<_>>>()?;
        let rows = rows.into_iter().map(|row| Ok((row.position("event")?, row))).collect::<Result<Vec<_>>>()?;
        let Page { items, has_more } = load_page(&mut connection, rows, |(event, _)| *event).await?;
        drop(connection);
        if items.is_empty() && !positions.is_empty() {
            // A replay has read their events just before retention deleted them. They would fill this page for ever.
            let sql = "DELETE FROM inputs WHERE position IN";
            let mut transaction = self.writers.begin().await?;
            execute_batched(&mut transaction, sql, &[], in_list(positions)).await?;
            transaction.commit().await?;
        }
        let items = items.into_iter().map(|((_, row), event)| decode_input(&row, event)).collect::<Result<_>>()?;
        Ok(Page { items, has_more })
    }
}
