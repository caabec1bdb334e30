//! The last event on each topic.
//!
//! Readers differ in which events they may see. So a topic has one row for each combination of source, vocabulary and
//! label, and the broker picks the newest that its reader may see. The rows are written from the commits' tallies.

use hashbrown::HashSet;

use super::load::{Parts, load_events};
use crate::model::{Id, Label, Position, Result, Topic, now};
use crate::storage::Store;
use crate::storage::backend::{Connection, Row, query, values};

/// Bounds what one request holds.
const MAX_ROWS: usize = 10_000;

/// A candidate for a topic's last event, with all that bears on who may see it.
pub struct LatestOnTopic {
    pub topic: Topic,
    pub position: Position,
    pub source: Id,
    pub vocabulary: Option<Id>,
    pub label: Label,
}

macro_rules! latest {
    ($condition:literal) => {
        concat!(
            "SELECT event, (SELECT COUNT(*) FROM records r WHERE r.event = t.event) AS is_current FROM topics t
                WHERE event < $2 ",
            $condition,
            " ORDER BY event DESC LIMIT $1"
        )
    };
}

impl Store {
    /// The candidates of one topic or of all topics, the newest first. They have not expired and, if they are keyed
    /// records, are still current.
    pub async fn latest_on_topics(&self, topic: Option<&Topic>) -> Result<Vec<LatestOnTopic>> {
        self.apply_tallies().await?;
        let connection = &mut self.readers.acquire().await?;
        let mut found = Vec::new();
        let mut before = Position(i64::MAX);
        while found.len() < MAX_ROWS {
            let page = match topic {
                Some(topic) => query(latest!("AND topic = $3"), values![MAX_ROWS, before, topic.as_str()]),
                None => query(latest!(""), values![MAX_ROWS, before]),
            };
            let decode = |row: &Row| Ok((row.position("event")?, row.flag("is_current")?));
            let rows = page.fetch_all(&mut *connection).await?.iter().map(decode).collect::<Result<Vec<_>>>()?;
            let next = rows.get(MAX_ROWS - 1).map(|(event, _)| *event);
            found.extend(load_candidates(connection, rows).await?);
            let Some(next) = next else { break };
            before = next;
        }
        found.truncate(MAX_ROWS);
        Ok(found)
    }
}

/// Loads the events that are still candidates. Each row is an event, and whether it is a current keyed record.
async fn load_candidates(connection: &mut Connection, rows: Vec<(Position, bool)>) -> Result<Vec<LatestOnTopic>> {
    let current: HashSet<_> = rows.iter().filter(|(_, is_current)| *is_current).map(|(event, _)| *event).collect();
    let positions: Vec<_> = rows.into_iter().map(|(event, _)| event).collect();
    let mut events = load_events(connection, &positions, Parts::Header).await?;

    let time = now();
    let candidate = |position: Position| {
        let event = events.remove(&position)?;
        let is_valid =
            event.expires.is_none_or(|end| end > time) && (event.subject.is_none() || current.contains(&position));
        let topic = event.topic.filter(|_| is_valid)?;
        Some(LatestOnTopic { topic, position, source: event.source, vocabulary: event.vocabulary, label: event.label })
    };
    Ok(positions.into_iter().filter_map(candidate).collect())
}
