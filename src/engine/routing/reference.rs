//! One entry's naming of another, and what that needs.

use crate::model::{Id, Kind};

/// An entry that another names.
pub struct EntryReference {
    pub field: &'static str,
    pub kind: Kind,
    pub id: Id,
    pub rule: ReferenceRule,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReferenceRule {
    Exists,
    /// It has the same owner.
    SameOwner,
    /// A consumer that has the same owner, or is shared.
    SameOwnerOrShared,
}

impl EntryReference {
    pub fn each<'a>(
        field: &'static str,
        kind: Kind,
        need: ReferenceRule,
        ids: impl IntoIterator<Item = &'a Id>,
    ) -> impl Iterator<Item = Self> {
        ids.into_iter().map(move |id| Self { field, kind, id: id.clone(), rule: need })
    }
}
