//! The names by which subscriptions without a vocabulary read fields, so that a table's heading in another letter case is noticed.

use super::{MemberDetails, Snapshot, SubscriptionEntry};
use crate::engine::filter::FieldPaths;
use crate::engine::formats::records::Row;
use crate::model::collections::PersistentMap;
use crate::model::{Source, Subscription, excerpt};

/// By the name in lower case, how many times each spelling is read. It has only what every token may see.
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

impl Snapshot {
    /// A warning for each column that no subscription, and no expression of the source, reads but for its letter case.
    pub fn miscased_columns(&self, rows: &[Row], source: &<Source as MemberDetails>::Plan) -> Vec<String> {
        // An empty cell is absent, so one row may not have every column.
        const ROWS_LOOKED_AT: usize = 100;
        let columns: indexmap::IndexSet<_> =
            rows.iter().take(ROWS_LOOKED_AT).flat_map(|row| row.fields.keys()).collect();
        let of_source: Vec<_> =
            Source::paths(source).into_iter().flat_map(FieldPaths::fields_without_vocabulary).collect();
        let warning = |column: &&String| {
            let lower = column.to_lowercase();
            let subscribed = self.subscriptions.field_names.0.get(&lower).into_iter().flat_map(PersistentMap::iter);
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
