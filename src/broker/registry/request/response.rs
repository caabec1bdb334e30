//! What the registry answers about one entry.

use serde::Serialize;

use crate::model::{EntryMetadata, Id, Owner, Position};

/// An entry, as far as the caller may see it.
#[derive(Serialize)]
#[serde(untagged)]
pub enum EntryView<F> {
    Full(F),
    /// The caller has changed the entry, but does not pass its label.
    Withheld {
        id: Id,
        owner: Owner,
        warnings: [String; 1],
    },
}

/// A resource with its version, from which the API makes an `ETag`.
pub struct Versioned<T> {
    pub value: T,
    pub id: Id,
    /// The position in the log of the entry's last change.
    pub version: Position,
    /// Whether this request created the resource.
    pub is_new: bool,
}

impl<T> Versioned<T> {
    pub fn new(value: T, meta: &EntryMetadata, is_new: bool) -> Self {
        Self { value, id: meta.id.clone(), version: meta.position, is_new }
    }
}
