//! The current records of a keyed source, in memory.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::engine::formats::records::Record;
use crate::engine::graph::vocabulary::iri;
use crate::engine::graph::{HashedTerm, Statements, record_terms};
use crate::engine::scalar::Scalar;
use crate::engine::schema::{Lifter, Vocabulary};
use crate::model::collections::{ShardedTable, hash};
use crate::model::{Attributes, Content, Event, EventKind, Id, Label, Owner, Position, Quality, hex};

/// One current record.
pub struct TableRow {
    /// The position of the event that brought it.
    event: Position,
    key: Box<str>,
    json: Box<[u8]>,
    /// That of its event. It stays when its source's label is lowered.
    pub label: Label,
    /// What else a constraint can read of that event. Most have neither.
    description: Option<Box<(Attributes, Quality)>>,
}

/// Records by their keys. A clone is cheap, and is not affected by changes to the original.
#[derive(Clone, Default)]
pub struct Table {
    /// Each row has the [digest](digest_of) of its key.
    rows: ShardedTable<(u64, Arc<TableRow>)>,
    bytes: usize,
    /// The position of the latest event that it has had.
    last_event: Position,
    /// How many rows have each label, apart from the empty one.
    labels: Vec<(Label, usize)>,
}

/// The form of a record's key that is the same for all keys which a filter finds equal, such as `7` and `007`.
pub fn loose_key(key: &str) -> String {
    Scalar::text(key).equality_text()
}

/// As [`loose_key`], for a key of several fields.
fn loose_parts(key: &str) -> String {
    Vec::from_iter(key.split(',').map(loose_key)).join(",")
}

/// A hash that is the same for keys which are alike, be they of one field or of several.
fn digest_of(key: &str) -> u64 {
    hash(if key.contains(',') { loose_key(&loose_parts(key)) } else { loose_key(key) })
}

/// The key of a record whose key's fields have these values. Several are joined by commas, with a backslash before each
/// comma and backslash of their own, so that different values never make the same key.
pub fn compose_key(values: &[impl AsRef<str>]) -> String {
    if let [only] = values {
        return only.as_ref().to_owned();
    }
    Vec::from_iter(values.iter().map(|value| value.as_ref().replace('\\', "\\\\").replace(',', "\\,"))).join(",")
}

impl TableRow {
    /// The row of the keyed record that an event at a position has brought.
    pub fn new(position: Position, event: &Event) -> Self {
        let is_described = !(event.attributes.is_empty() && event.quality.is_empty());
        Self {
            event: position,
            key: event.subject.as_deref().unwrap_or_default().into(),
            json: event.content.bytes[..].into(),
            label: event.label.clone(),
            description: is_described.then(|| (event.attributes.clone(), event.quality.clone()).into()),
        }
    }

    /// The size of its record as JSON.
    pub fn bytes(&self) -> usize {
        self.json.len()
    }

    pub fn record(&self) -> Record {
        serde_json::from_slice(&self.json).unwrap_or_default()
    }

    /// An event of which expressions read the same as of the record's own.
    pub fn to_event(&self, source: &Id, owner: &Owner) -> Event {
        let (attributes, quality) = self.description.as_deref().cloned().unwrap_or_default();
        let content = Content::new("application/json", self.json.to_vec());
        Event { attributes, quality, ..Event::new(EventKind::Published, source, owner, content) }
    }

    /// The record as knowledge. Its nodes are named after its key, so that a new version differs only where its fields do.
    pub(super) fn lift(&self, source: &Id, vocabulary: Option<&Vocabulary>) -> Statements {
        let mut statements = Statements::small();
        let prefix = record_terms::row_prefix(source, &hex(&Sha256::digest(self.key.as_bytes())[..12]));
        let node = Lifter::new(vocabulary, &prefix, &mut statements).record(&self.record());
        let name = HashedTerm::new(oxigraph::model::Literal::from(source.as_str()));
        statements.push([node, iri("urn:infod:recordOf"), name]);
        statements
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The size of its records as JSON.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The labels that its records have.
    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        self.labels.iter().map(|(label, _)| label)
    }

    pub fn last_event(&self) -> Position {
        self.last_event
    }

    /// The record whose key has these values. If there is none, it is the one whose values a filter finds equal, unless there
    /// are several.
    pub fn get(&self, values: &[String]) -> Option<&TableRow> {
        let key = compose_key(values);
        let digest = digest_of(&key);
        let loosen = if values.len() == 1 { loose_key } else { loose_parts };
        let rows = || self.rows.candidates(digest).filter(|(own, _)| *own == digest).map(|(_, row)| &**row);
        rows().find(|row| *row.key == *key).or_else(|| {
            let mut alike = rows().filter(|row| loosen(&row.key) == loosen(&key));
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    /// Adds a record, in place of any with its key.
    pub fn insert(&mut self, row: Arc<TableRow>) {
        self.remove(&row.key, None);
        self.bytes += row.json.len();
        match self.labels.iter_mut().find(|(label, _)| *label == row.label) {
            Some((_, count)) => *count += 1,
            None => self.labels.extend((!row.label.is_empty()).then(|| (row.label.clone(), 1))),
        }
        self.last_event = self.last_event.max(row.event);
        let digest = digest_of(&row.key);
        self.rows.find_or_insert(digest, |_| false, |(digest, _)| *digest, || (digest, row));
    }

    /// Removes a key's record, and returns whether it did. With `event`, it does so only if that event has brought the record.
    pub fn remove(&mut self, key: &str, event: Option<Position>) -> bool {
        let is_it = |(_, row): &(u64, Arc<TableRow>)| *row.key == *key && event.is_none_or(|it| it == row.event);
        let Some((_, row)) = self.rows.remove(digest_of(key), is_it) else { return false };
        self.bytes -= row.json.len();
        self.labels.retain_mut(|(label, count)| {
            *count -= usize::from(*label == row.label);
            *count > 0
        });
        true
    }

    /// Removes the records whose events are not accepted.
    pub fn retain(&mut self, is_current: impl Fn(Position) -> bool) {
        let gone: Vec<_> = self.rows.iter().map(|(_, row)| row).filter(|row| !is_current(row.event)).cloned().collect();
        gone.iter().for_each(|row| _ = self.remove(&row.key, None));
    }

    /// The records that `other` lacks, in the order of their arrival. If one table is a changed clone of the other, that
    /// takes time by the changes.
    pub(super) fn rows_not_in<'a>(&'a self, other: &'a Self) -> Vec<&'a TableRow> {
        let is_new = |(digest, row): &&(u64, Arc<TableRow>)| {
            other.rows.find(*digest, |(_, theirs)| theirs.event == row.event).is_none()
        };
        let mut rows: Vec<_> = self.rows.iter_unshared(&other.rows).filter(is_new).map(|(_, row)| &**row).collect();
        rows.sort_unstable_by_key(|row| row.event);
        rows
    }
}
