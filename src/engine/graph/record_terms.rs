//! The IRIs that a record and its fields get when the record is lifted to a graph.
//!
//! | | With the vocabulary `fleet` | Plain: with no vocabulary |
//! |---|---|---|
//! | The record's class | `urn:infod:vocabulary:fleet#Record` | `urn:infod:Record` |
//! | The field `kg` | `urn:infod:vocabulary:fleet#kg` | `urn:infod:field:kg` |
//!
//! A vocabulary's class and fields are a subclass and subproperties of the plain ones. No axiom states this: the
//! reasoner derives it from the IRIs, with [`plain_superterm`].
//!
//! # Concurrency
//!
//! Every field of every record needs its IRI, and records mostly have the same few fields. So each thread keeps a cache
//! of them, which needs no lock.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt::Write;

use oxigraph::model::Term;
use quick_cache::Equivalent;
use quick_cache::unsync::Cache;

use super::HashedTerm;
use super::vocabulary::iri;
use crate::model::Id;
use crate::model::collections::hash;

const VOCABULARIES: &str = "urn:infod:vocabulary:";
const FIELDS: &str = "urn:infod:field:";
const RECORD: &str = "urn:infod:Record";
pub(super) const PREFIXES: [(&str, &str); 2] = [("field", FIELDS), ("infod", "urn:infod:")];
/// How many fields each thread's cache holds.
const CACHED_FIELDS: usize = 512;
/// Longer names are not cached, which bounds the cache's memory.
const MAX_CACHED_NAME_BYTES: usize = 128;

/// The namespace of a vocabulary's terms, or of the plain fields.
pub fn namespace(vocabulary: Option<&Id>) -> String {
    vocabulary.map_or(FIELDS.to_owned(), |id| format!("{VOCABULARIES}{id}#"))
}

/// The key of the cache of fields.
#[derive(PartialEq, Eq, Hash)]
struct FieldKey {
    vocabulary: Option<Id>,
    name: Box<str>,
}

/// A borrowed [`FieldKey`] with the same hash, so that a hit allocates nothing.
#[derive(Hash)]
struct FieldKeyRef<'a> {
    vocabulary: Option<&'a Id>,
    name: &'a str,
}

impl Equivalent<FieldKey> for FieldKeyRef<'_> {
    fn equivalent(&self, key: &FieldKey) -> bool {
        self.vocabulary == key.vocabulary.as_ref() && *self.name == *key.name
    }
}

/// The class of a vocabulary's records, or the plain class of all records.
pub fn class(vocabulary: Option<&Id>) -> HashedTerm {
    thread_local! {
        static PLAIN: HashedTerm = iri(RECORD);
    }
    vocabulary.map_or_else(|| PLAIN.with(HashedTerm::clone), |_| field(vocabulary, "Record"))
}

/// The property of a field. Characters of the name that an IRI cannot hold are percent-encoded.
pub fn field(vocabulary: Option<&Id>, name: &str) -> HashedTerm {
    thread_local! {
        static CACHE: RefCell<Cache<FieldKey, HashedTerm>> = RefCell::new(Cache::new(CACHED_FIELDS));
    }
    CACHE.with_borrow_mut(|cache| {
        if let Some(term) = cache.get(&FieldKeyRef { vocabulary, name }) {
            return term.clone();
        }
        let term = build_field(vocabulary, name);
        if name.len() <= MAX_CACHED_NAME_BYTES {
            cache.insert(FieldKey { vocabulary: vocabulary.cloned(), name: name.into() }, term.clone());
        }
        term
    })
}

fn build_field(vocabulary: Option<&Id>, name: &str) -> HashedTerm {
    let mut text = namespace(vocabulary);
    for c in name.chars() {
        if c.is_alphanumeric() || "-._~".contains(c) {
            text.push(c);
        } else {
            c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(text, "%{byte:02X}"));
        }
    }
    iri(&text)
}

/// The id of the vocabulary that a term belongs to, and the term's local name there.
pub fn split(term: &Term) -> Option<(&str, &str)> {
    let Term::NamedNode(iri) = term else { return None };
    split_iri(iri.as_str())
}

/// As [`split`], for the text of an IRI.
pub fn split_iri(iri: &str) -> Option<(&str, &str)> {
    iri.strip_prefix(VOCABULARIES)?.split_once('#')
}

/// The vocabularies whose namespaces occur in a query's text.
pub fn vocabularies_in(text: &str) -> impl Iterator<Item = Id> {
    text.split(VOCABULARIES).skip(1).filter_map(|rest| rest.split_once('#')?.0.parse().ok())
}

/// For a vocabulary's field or record class, the plain field or class above it. `None` for any other term.
pub fn plain_superterm(term: &Term, is_class: bool) -> Option<HashedTerm> {
    match split(term)? {
        (_, name) if is_class => (name == "Record").then(|| class(None)),
        (_, name) if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => Some(field(None, name)),
        (_, name) => Some(iri(&format!("{FIELDS}{name}"))),
    }
}

/// Whether a term is the plain class of records, or a plain field.
pub fn is_plain(term: &Term) -> bool {
    matches!(term, Term::NamedNode(iri) if iri.as_str() == RECORD || iri.as_str().starts_with(FIELDS))
}

/// The reverse of [`field`]: the name of the field that a predicate stands for, if it is in the given vocabulary.
pub fn field_name(predicate: &Term, vocabulary: Option<&Id>) -> Option<String> {
    let Term::NamedNode(iri) = predicate else { return None };
    let encoded = iri.as_str().strip_prefix(&namespace(vocabulary))?;
    Some(percent_encoding::percent_decode_str(encoded).decode_utf8_lossy().into_owned())
}

/// Whether a term is in the namespace of the plain terms, or in that of a vocabulary.
pub fn is_of_records(term: &Term) -> bool {
    is_plain(term) || split(term).is_some()
}

/// The reverse of [`class`]. `None` if the term is not a class of records.
pub fn parse_class(term: &Term) -> Option<Option<Id>> {
    match split(term) {
        Some((vocabulary, "Record")) => vocabulary.parse().ok().map(Some),
        _ => matches!(term, Term::NamedNode(iri) if iri.as_str() == RECORD).then_some(None),
    }
}

/// The vocabulary and the name for which [`field`] gives exactly this term, if there are any.
pub fn parse_field(term: &Term) -> Option<(Option<Id>, String)> {
    is_of_records(term).then_some(())?;
    let vocabulary = split(term).map(|(id, _)| id.parse()).transpose().ok()?;
    let name = field_name(term, vocabulary.as_ref())?;
    (build_field(vocabulary.as_ref(), &name).term() == term).then_some((vocabulary, name))
}

/// A hash of a field's name, which is the same in every vocabulary. It is valid only within this process.
#[inline]
pub fn name_digest(name: &[u8]) -> u64 {
    hash(name)
}

/// The [`name_digest`] of the field that a predicate stands for, in any vocabulary.
pub fn name_digest_of(predicate: &Term) -> Option<u64> {
    let Term::NamedNode(iri) = predicate else { return None };
    let encoded = iri.as_str().strip_prefix(FIELDS).or_else(|| Some(split(predicate)?.1))?;
    Some(name_digest(&Cow::from(percent_encoding::percent_decode_str(encoded))))
}

/// What the labels of the blank nodes start with, for the record of a table that has this digest of its key.
pub fn row_prefix(table: &Id, key_digest: &str) -> String {
    format!("t{table}-{key_digest}-")
}

/// The table of whose records a term is a blank node, if it is one. See [`row_prefix`].
pub fn table_of(node: &Term) -> Option<Id> {
    let Term::BlankNode(node) = node else { return None };
    node.as_str().strip_prefix('t')?.rsplitn(3, '-').nth(2)?.parse().ok()
}
