//! Naming entries in an error message without revealing hidden ones.

use std::collections::BTreeMap;

use crate::engine::routing::VisibleRegistry;
use crate::model::{Id, Kind, listing};

/// Lists the first few visible entries of each kind, as in "the consumer `a`, `b`, and the subscription `c`".
pub fn describe_entries<'a>(
    entries: impl IntoIterator<Item = &'a (Kind, Id)>,
    visible: &VisibleRegistry<'_>,
) -> String {
    let mut by_kind = BTreeMap::<Kind, Vec<&Id>>::new();
    let (named, hidden): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(kind, id)| visible.is_visible(*kind, id));
    named.into_iter().for_each(|(kind, id)| by_kind.entry(*kind).or_default().push(id));
    if by_kind.is_empty() && !hidden.is_empty() {
        return "an entry whose label the caller does not pass".to_owned();
    }
    by_kind.into_iter().map(|(kind, ids)| format!("the {kind} {}", listing(ids))).collect::<Vec<_>>().join(", and ")
}
