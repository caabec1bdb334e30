//! The last event on each topic.
//!
//! Readers differ in which events they may see. So a topic has one row for each combination of source, vocabulary and
//! label, and the broker picks the newest that its reader may see.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::engine::routing::Journal;
use crate::model::{Event, EventKind, Id, Label, Position, Result, Topic, hex, now};
use crate::storage::backend::{Row, query, values};
use crate::storage::{LogWriter, Store};

/// Bounds what one request reads.
const MAX_ROWS: usize = 10_000;

/// A candidate for a topic's last event, with all that bears on who may see it.
pub struct LatestOnTopic {
    pub topic: Topic,
    pub position: Position,
    pub source: Id,
    pub vocabulary: Option<Id>,
    pub label: Label,
}

/// Selects the last events that have not expired and, if they are keyed records, are still current.
macro_rules! latest {
    ($rest:literal) => {
        concat!(
            "SELECT t.topic, e.position, e.source, e.vocabulary, e.label FROM topics t JOIN events e ON e.position = t.event
             WHERE (e.expires IS NULL OR e.expires > $1)
            AND (e.subject IS NULL OR EXISTS (SELECT 1 FROM records r WHERE r.event = e.position)) ",
            $rest,
            " LIMIT $2"
        )
    };
}

impl LogWriter {
    pub(in crate::storage) async fn write_topics(&mut self, journal: &Journal) -> Result<()> {
        let public =
            journal.events.iter().filter(|(_, event)| event.kind == EventKind::Published && event.audience.is_all());
        let last: BTreeMap<_, _> = public
            .filter_map(|(position, Event { topic, source, vocabulary, label, .. })| {
                Some(((topic.as_ref()?.as_str(), source, vocabulary, label.json()), *position))
            })
            .collect();
        for ((topic, source, vocabulary, label), position) in last {
            let class = hex(&Sha256::digest(serde_json::json!([source, vocabulary, label]).to_string())[..16]);
            let sql = "INSERT INTO topics (topic, class, event) VALUES ($1, $2, $3) ON CONFLICT (topic, class) DO UPDATE SET event = $3";
            query(sql, values![topic, class.as_str(), position]).execute(&mut self.transaction).await?;
        }
        Ok(())
    }
}

impl Store {
    /// The candidates of one topic or of all topics, the newest first.
    pub async fn latest_on_topics(&self, topic: Option<&Topic>) -> Result<Vec<LatestOnTopic>> {
        let statement = match topic {
            Some(topic) => {
                query(latest!("AND t.topic = $3 ORDER BY t.event DESC"), values![now(), MAX_ROWS, topic.as_str()])
            }
            None => query(latest!("ORDER BY t.event DESC"), values![now(), MAX_ROWS]),
        };
        let decode = |row: &Row| {
            Ok(LatestOnTopic {
                topic: row.parsed("topic")?,
                position: row.position("position")?,
                source: row.parsed("source")?,
                vocabulary: row.optional_parsed("vocabulary")?,
                label: row.label()?,
            })
        };
        statement.fetch_all(&self.readers).await?.iter().map(decode).collect()
    }
}
