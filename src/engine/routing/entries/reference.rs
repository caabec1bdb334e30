//! References from one registry entry to another.

use crate::model::{Id, Kind};

/// An entry that another entry names.
pub struct EntryReference {
    /// The field of the referring entry that holds the id.
    pub field: &'static str,
    pub kind: Kind,
    pub id: Id,
    pub rule: ReferenceRule,
}

/// What must be true of the entry that a reference points to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReferenceRule {
    Exists,
    /// It must have the same owner as the referring entry.
    SameOwner,
    /// It must be a consumer that has the same owner, or that is shared.
    SameOwnerOrShared,
}

impl EntryReference {
    /// One reference for each of the ids.
    pub fn each<'a>(
        field: &'static str,
        kind: Kind,
        rule: ReferenceRule,
        ids: impl IntoIterator<Item = &'a Id>,
    ) -> impl Iterator<Item = Self> {
        ids.into_iter().map(move |id| Self { field, kind, id: id.clone(), rule })
    }
}
