//! The field names that subscriptions without a vocabulary read.
//!
//! Field names are case-sensitive, so a table with the column `Price` never matches the filter `price > 5`. This index
//! lets the publisher be warned of that.

use crate::engine::filter::FieldPaths;
use crate::engine::formats::records::Row;
use crate::engine::routing::entries::{MemberDetails, SourcePlan, SubscriptionEntry};
use crate::model::collections::PersistentMap;
use crate::model::{Source, Subscription, excerpt};

/// For each name in lower case, how often each spelling of it is read. It counts only subscriptions that every caller
/// may see, because warnings reveal the names.
#[derive(Clone, Default)]
pub struct FieldNames(PersistentMap<String, PersistentMap<String, u64>>);

fn names_in(entry: &SubscriptionEntry) -> impl Iterator<Item = &str> {
    let is_public = entry.meta.label.is_empty() && entry.spec.party.properties_read.is_empty();
    let paths = if is_public { Subscription::paths(&entry.spec.plan) } else { Vec::new() };
    paths.into_iter().flat_map(FieldPaths::fields_without_vocabulary)
}

impl FieldNames {
    pub fn insert(&mut self, entry: &SubscriptionEntry) {
        for name in names_in(entry) {
            self.0.update(&name.to_lowercase(), |spellings| spellings.update(&name.to_owned(), |count| *count += 1));
        }
    }

    pub fn remove(&mut self, entry: &SubscriptionEntry) {
        for name in names_in(entry) {
            self.0.update_or_remove(&name.to_lowercase(), |spellings| {
                spellings.update_or_remove(&name.to_owned(), |count| {
                    *count -= 1;
                    *count > 0
                });
                !spellings.is_empty()
            });
        }
    }
}

impl FieldNames {
    /// A warning for each column that a subscription or the source reads only in another letter case.
    pub fn miscased_columns(&self, rows: &[Row], source: &SourcePlan) -> Vec<String> {
        // An empty cell is left out of its row, so a single row may not show every column.
        const ROWS_LOOKED_AT: usize = 100;
        let columns: indexmap::IndexSet<_> =
            rows.iter().take(ROWS_LOOKED_AT).flat_map(|row| row.fields.keys()).collect();
        let of_source: Vec<_> =
            Source::paths(source).into_iter().flat_map(FieldPaths::fields_without_vocabulary).collect();
        let warning = |column: &&String| {
            let lower = column.to_lowercase();
            let subscribed = self.0.get(&lower).into_iter().flat_map(PersistentMap::iter);
            let own = of_source.iter().copied().filter(|name| name.to_lowercase() == lower);
            let read: Vec<_> = subscribed.map(|(name, _)| name.as_str()).chain(own).collect();
            let meant = read.iter().min().filter(|_| !read.contains(&column.as_str()))?;
            Some(format!(
                "the column `{}` is not the field `{}` that expressions read, as names mind letter case; rename it, or give the source a vocabulary",
                excerpt(column, 60),
                excerpt(meant, 60)
            ))
        };
        columns.iter().filter_map(warning).collect()
    }
}
