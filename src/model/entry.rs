//! An entry of the registry, with its metadata, and the JSON that entries hold.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Id, Key, Label, Owner, Position, StoredClaims};

/// What the gateway records about every entry, whatever its kind.
#[derive(Debug, Clone)]
pub struct EntryMetadata {
    pub id: Id,
    pub key: Key,
    pub owner: Owner,
    /// The log position of the entry's last change, which is also its version.
    pub position: Position,
    /// Who may see the entry. For a deleted one, it is the label that a new entry with the same id must keep.
    pub label: Label,
    pub stored_claims: Arc<StoredClaims>,
}

impl EntryMetadata {
    pub fn is_first_version(&self) -> bool {
        self.key.0 == self.position.0
    }
}

/// An entry of the registry. `spec` is the part that depends on its kind.
#[derive(Debug, Clone)]
pub struct Entry<T> {
    pub meta: EntryMetadata,
    pub spec: T,
}

/// JSON that is kept as text, which takes a fraction of the memory of a parsed value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Json(Box<RawValue>);

impl Json {
    pub fn new(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).unwrap_or_default())
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}
