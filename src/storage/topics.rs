//! The last event on each topic. There is one for each source and label, as readers differ in which they may see.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use sqlx::any::AnyRow;

use super::sql::{Columns, query, values};
use super::{LogWriter, Store};
use crate::engine::routing::Journal;
use crate::model::{Event, EventKind, Id, Label, Position, Result, Topic, hex, now};

/// Bounds what one request reads.
const MAX_READ: usize = 10_000;

/// All of a topic's last event that bears on who may see it.
pub struct LatestOnTopic {
    pub topic: Topic,
    pub position: Position,
    pub source: Id,
    pub vocabulary: Option<Id>,
    pub label: Label,
}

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
    pub(super) async fn write_topics(&mut self, journal: &Journal) -> Result<()> {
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
            query(sql, values![topic, class.as_str(), position]).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }
}

impl Store {
    /// On one topic or on all, the newest first.
    pub async fn latest_on_topics(&self, topic: Option<&Topic>) -> Result<Vec<LatestOnTopic>> {
        let statement = match topic {
            Some(topic) => {
                query(latest!("AND t.topic = $3 ORDER BY t.event DESC"), values![now(), MAX_READ, topic.as_str()])
            }
            None => query(latest!("ORDER BY t.event DESC"), values![now(), MAX_READ]),
        };
        let read = |row: &AnyRow| {
            Ok(LatestOnTopic {
                topic: row.parsed("topic")?,
                position: row.position("position")?,
                source: row.parsed("source")?,
                vocabulary: row.parsed_if_any("vocabulary")?,
                label: row.label()?,
            })
        };
        statement.fetch_all(&self.readers).await?.iter().map(read).collect()
    }
}
