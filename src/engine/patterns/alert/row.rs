//! A record as an alert needs it. Routing works that out, where the parties and the joined records are at hand, and it is
//! stored with the alert's input.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::engine::filter::Accumulator;
use crate::model::{Content, Event, Key, Label, NotificationData, Position, RecordChange};

/// What a record says of its partition.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum RowVerdict {
    /// It matches, and the alert does not follow whether its filter goes on holding.
    Passes,
    Holds,
    /// The filter fails, but the record does not meet `clear`. That ends a pending alert, and not a raised one.
    Fails,
    Clears,
}

/// A [`Content`] in its stored form.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredContent(String, Vec<u8>);

impl From<&Content> for StoredContent {
    fn from(content: &Content) -> Self {
        Self(content.media_type.clone(), content.bytes.to_vec())
    }
}

/// What may be sent of a record: nothing yet, one content, or one for each of [`RecordChange::ALL`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RowData(pub Vec<StoredContent>);

impl RowData {
    pub fn content(&self, change: Option<RecordChange>) -> Option<Content> {
        let StoredContent(media_type, bytes) = self.0.get(change.map_or(0, |it| it as usize)).or(self.0.first())?;
        Some(Content::new(media_type, bytes.clone()))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|StoredContent(media_type, bytes)| media_type.len() + bytes.len()).sum()
    }
}

/// One record's row. Its fields are a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct AlertRow {
    /// The [name](crate::model::PartitionId::name) of its partition.
    pub partition: String,
    pub subject: Option<String>,
    pub verdict: RowVerdict,
    /// For a keyed record, a digest of its source and key.
    pub record: Option<u64>,
    /// Set if the verdict is not that of the record's arrival, but was found at this time: after a change of the registry,
    /// by the clock, or as the record was removed.
    pub found: Option<i64>,
    /// It is empty if the event is sent whole.
    pub(super) data: RowData,
    /// For a window, the record's share of each aggregate.
    pub totals: Vec<Accumulator>,
}

impl AlertRow {
    pub fn new(partition: String, subject: Option<String>, verdict: RowVerdict) -> Self {
        Self { partition, subject, verdict, record: None, found: None, data: RowData::default(), totals: Vec::new() }
    }

    /// The same row, with nothing of its record's content.
    pub fn without_content(self) -> Self {
        Self { found: None, data: RowData::default(), totals: Vec::new(), ..self }
    }

    pub fn set_data(&mut self, data: &NotificationData) {
        self.data.0 = match data {
            NotificationData::MadeByChange(all) => all.iter().map(StoredContent::from).collect(),
            other => other.made().into_iter().map(StoredContent::from).collect(),
        };
    }

    pub fn matches(&self) -> bool {
        matches!(self.verdict, RowVerdict::Passes | RowVerdict::Holds)
    }

    pub fn encode(&self) -> Bytes {
        postcard::to_stdvec(self).expect("it has only plain values").into()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// A row, with the input and the event that it has come with.
pub struct AlertRecord<'a> {
    pub position: Position,
    pub consumer: Key,
    pub label: Label,
    pub event: &'a Event,
    pub row: AlertRow,
}
