//! A map from the classes and fields of records to values, which is looked up by a record that has no graph.
//!
//! A record of the vocabulary `fleet` with the field `kg` uses four terms: `fleet#Record`, `fleet#kg`, and the plain
//! forms of both. Plain data, no locks.

use hashbrown::HashMap;
use oxigraph::model::Term;

use super::typed_record::TypedRecord;
use crate::engine::graph::record_terms::{name_digest, parse_class, parse_field};
use crate::model::Id;

/// The value of one field's property.
struct FieldEntry<T> {
    vocabulary: Option<Id>,
    name: String,
    value: T,
}

/// Values under the [terms of records](crate::engine::graph::record_terms).
pub struct RecordTermMap<T> {
    /// By the class's vocabulary.
    classes: HashMap<Option<Id>, T>,
    /// By the digest of the field's name.
    fields: HashMap<u64, Vec<FieldEntry<T>>>,
}

impl<T> Default for RecordTermMap<T> {
    fn default() -> Self {
        Self { classes: HashMap::new(), fields: HashMap::new() }
    }
}

impl<T: Clone> RecordTermMap<T> {
    /// Adds a term that the map does not have yet. One that is neither a record's class nor a field is ignored.
    pub fn insert(&mut self, term: &Term, value: T) {
        self.classes.extend(parse_class(term).map(|vocabulary| (vocabulary, value.clone())));
        if let Some((vocabulary, name)) = parse_field(term) {
            self.fields.entry(name_digest(name.as_bytes())).or_default().push(FieldEntry { vocabulary, name, value });
        }
    }

    /// Whether some record of a vocabulary, or of none, could use one of the terms.
    pub fn may_be_used_in(&self, vocabulary: Option<&Id>) -> bool {
        let mut vocabularies = self.classes.keys().chain(self.fields.values().flatten().map(|entry| &entry.vocabulary));
        vocabularies.any(|of_term| of_term.is_none() || of_term.as_ref() == vocabulary)
    }

    /// Calls `each` with the value of every term that the record uses, perhaps more than once.
    pub fn for_each_used<'a>(&'a self, record: &TypedRecord, mut each: impl FnMut(&'a T)) {
        let own = record.vocabulary();
        if !self.classes.is_empty() {
            let classes = own.map(|id| Some(id.clone())).into_iter().chain([None]);
            classes.filter_map(|vocabulary| self.classes.get(&vocabulary)).for_each(&mut each);
        }
        if self.fields.is_empty() {
            return;
        }
        for field in record.values.all_fields() {
            for entry in self.fields.get(&field.name_digest).into_iter().flatten() {
                let is_in_vocabulary = entry.vocabulary.is_none() || entry.vocabulary.as_ref() == own;
                if is_in_vocabulary && record.values.is_named(field, &entry.name, field.name_digest) {
                    each(&entry.value);
                }
            }
        }
    }
}
