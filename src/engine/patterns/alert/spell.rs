//! A spell: a time for which a partition's filter has held without a break.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::AlertMessage;
use super::basis::Basis;
use super::row::{AlertRecord, RowData, StoredContent};
use crate::model::{Content, Id, RecordChange};

/// What is kept of a record to send it. Its fields are a stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Sample {
    data: RowData,
    vocabulary: Option<Id>,
    topic: Option<String>,
    pub basis: Basis,
}

impl Sample {
    pub fn of(record: &AlertRecord<'_>) -> Self {
        let AlertRecord { event, row, .. } = record;
        let is_whole = row.data.0.is_empty();
        Self {
            data: if is_whole { RowData(vec![StoredContent::from(&event.content)]) } else { row.data.clone() },
            vocabulary: event.vocabulary.clone().filter(|_| is_whole),
            topic: event.topic.as_ref().map(|topic| topic.as_str().to_owned()),
            basis: Basis::of(record),
        }
    }

    pub fn message(&self, change: Option<RecordChange>, time: i64) -> AlertMessage {
        AlertMessage {
            change,
            vocabulary: self.vocabulary.clone(),
            topic: self.topic.as_ref().and_then(|topic| topic.parse().ok()),
            ..AlertMessage::new(
                time,
                self.data.content(change).unwrap_or_else(Content::empty_record),
                self.basis.clone(),
            )
        }
    }

    /// Forgets the record's content. A removal then shows an empty record.
    pub fn blank(&mut self) {
        (self.data, self.vocabulary, self.topic) = (RowData::default(), None, None);
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.data.bytes() + self.basis.bytes()
    }
}

/// How far a spell has come.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// It has not lasted for `for` yet.
    Pending,
    /// It has, but `throttle` has held its `added` back.
    Unannounced,
    Raised,
}

/// Its fields are a stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Spell {
    pub since: i64,
    pub stage: Stage,
    /// The id of the record that began it.
    pub first: Id,
    /// The time of `last`.
    pub last_time: i64,
    /// The keyed records for which the filter holds, each as a digest of its source and key. The spell ends with the last.
    pub holders: BTreeSet<u64>,
    /// The last record for which the filter held. Its label joins those of all the records of the spell.
    pub last: Sample,
}
