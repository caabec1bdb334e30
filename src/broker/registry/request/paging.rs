//! Paging through lists. A cursor is the id of the last item of the page before.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::routing::EntryTable;
use crate::model::{Entry, Id, Owner};

/// Which entries a caller wants to list, and how many.
pub struct ListRequest {
    /// The page starts after this id.
    pub after: Option<Id>,
    pub owner: Option<Owner>,
    /// Keeps the entries whose id or name contains this text, in any letter case.
    pub search: Option<String>,
    pub limit: usize,
    /// Whether to count the matching entries on all pages.
    pub with_total: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    pub next: Option<String>,
}

/// A page of a list that can be counted.
#[derive(Serialize, ToSchema)]
pub struct Listed<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    pub next: Option<String>,
    /// The number of items on all pages. It is present with `count=true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<usize>,
}

impl ListRequest {
    /// Takes one page from `table`, in the order of the ids, and converts each entry with `show`.
    pub fn page<T, U>(
        &self,
        table: &EntryTable<T>,
        is_visible: impl Fn(&Id) -> bool,
        name: impl Fn(&T) -> Option<&str>,
        show: impl Fn(&Entry<T>) -> U,
    ) -> Listed<U> {
        let search = self.search.as_deref().map(str::to_lowercase);
        let is_listed = |entry: &&Arc<Entry<T>>| {
            let mut texts = [Some(entry.meta.id.as_str()), name(&entry.spec)].into_iter().flatten();
            self.owner.as_ref().is_none_or(|owner| *owner == entry.meta.owner)
                && search.as_ref().is_none_or(|part| texts.any(|text| text.to_lowercase().contains(part)))
                && is_visible(&entry.meta.id)
        };
        let total = self.with_total.then(|| table.iter_after(None).filter(is_listed).count());
        let mut entries = table.iter_after(self.after.as_ref()).filter(is_listed);
        let taken: Vec<_> = entries.by_ref().take(self.limit).collect();
        let next = entries.next().and(taken.last()).map(|last| last.meta.id.to_string());
        Listed { items: taken.into_iter().map(|entry| show(entry)).collect(), next, total }
    }
}
