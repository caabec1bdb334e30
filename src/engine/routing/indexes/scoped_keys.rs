//! The subscriptions that want every event of some scopes.

use crate::engine::matching::EventScope;
use crate::model::Key;
use crate::model::collections::{HashTrie, hash};

#[derive(Clone, Default)]
pub(super) struct ScopedKeys(HashTrie<HashTrie<Key>>);

impl ScopedKeys {
    pub fn insert(&mut self, key: Key, scopes: &[EventScope]) {
        for scope in scopes {
            self.0.update(scope.0, |_| true, HashTrie::default, |keys| keys.insert(hash(key), key));
        }
    }

    pub fn remove(&mut self, key: Key, scopes: &[EventScope]) {
        let remove_key = |keys: &mut HashTrie<Key>| {
            keys.remove(hash(key), |other| *other == key);
            !keys.is_empty()
        };
        scopes.iter().for_each(|scope| self.0.update_or_remove(scope.0, |_| true, remove_key));
    }

    /// The subscriptions in these scopes. A key may appear twice.
    pub fn within<'a>(&'a self, scopes: &'a [EventScope]) -> impl Iterator<Item = Key> + 'a {
        let scopes = if self.0.is_empty() { &[] } else { scopes };
        scopes.iter().filter_map(|scope| self.0.find(scope.0, |_| true)).flat_map(HashTrie::iter).map(|(_, key)| *key)
    }
}
