//! What a caller puts into the index, and what it tells the index about an event.

use std::sync::Arc;

use super::query::CompiledQuery;
use super::scope::EventScope;
use crate::model::{Key, Owner};

/// What the index stores of a subscription.
pub struct IndexEntry {
    pub key: Key,
    /// The owner whose budget pays for evaluating it.
    pub owner: Owner,
    pub query: Arc<CompiledQuery>,
    /// The entry matches only events in one of these scopes. No event may be in two of them.
    pub scopes: Vec<EventScope>,
}

impl IndexEntry {
    /// An entry that matches events in any scope.
    pub fn unscoped(key: Key, owner: &Owner, query: Arc<CompiledQuery>) -> Self {
        Self { key, owner: owner.clone(), query, scopes: vec![EventScope::ALL] }
    }
}

/// Which entries may match one event, whatever its content.
#[derive(Clone, Copy)]
pub struct Eligibility<'a> {
    /// All the scopes that the event is in, including [`EventScope::ALL`], sorted.
    pub scopes: &'a [EventScope],
    /// Returns an entry's owner, or `None` if the entry is to be skipped for this event.
    pub admit: &'a dyn Fn(Key) -> Option<&'a Owner>,
}
