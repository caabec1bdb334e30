//! One entry's naming of another, and what that needs.

use crate::model::{Id, Kind};

/// An entry that another names.
pub struct Reference {
    pub field: &'static str,
    pub kind: Kind,
    pub id: Id,
    pub need: Need,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Exists,
    /// It has the same owner.
    Own,
    /// A consumer that has the same owner, or is shared.
    Open,
}

impl Reference {
    pub fn each<'a>(
        field: &'static str,
        kind: Kind,
        need: Need,
        ids: impl IntoIterator<Item = &'a Id>,
    ) -> impl Iterator<Item = Self> {
        ids.into_iter().map(move |id| Self { field, kind, id: id.clone(), need })
    }
}
