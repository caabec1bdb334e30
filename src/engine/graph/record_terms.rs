//! The IRIs of records and their fields, with a vocabulary and without.

use std::cell::RefCell;
use std::fmt::Write;

use oxigraph::model::Term;

use super::HashedTerm;
use super::vocabulary::iri;
use crate::model::Id;
use crate::model::collections::hash;

const VOCABULARIES: &str = "urn:infod:vocabulary:";
const FIELDS: &str = "urn:infod:field:";
const RECORD: &str = "urn:infod:Record";
pub(super) const PREFIXES: [(&str, &str); 2] = [("field", FIELDS), ("infod", "urn:infod:")];

pub fn namespace(vocabulary: Option<&Id>) -> String {
    vocabulary.map_or(FIELDS.to_owned(), |id| format!("{VOCABULARIES}{id}#"))
}

/// A thread remembers so many of the terms that it has last made, by their vocabularies and names. Records mostly have the same few.
const REMEMBERED: usize = 512;
const LONGEST_REMEMBERED: usize = 128;

type Memory = Option<(Option<Id>, Box<str>, HashedTerm)>;

fn remembered(vocabulary: Option<&Id>, name: &str, make: impl FnOnce() -> HashedTerm) -> HashedTerm {
    thread_local! {
        static TERMS: RefCell<Vec<Memory>> = RefCell::new(vec![None; REMEMBERED]);
    }
    TERMS.with_borrow_mut(|terms| match &mut terms[hash((vocabulary, name)) as usize % REMEMBERED] {
        Some((of, known, term)) if of.as_ref() == vocabulary && **known == *name => term.clone(),
        _ if name.len() > LONGEST_REMEMBERED => make(),
        slot => slot.insert((vocabulary.cloned(), name.into(), make())).2.clone(),
    })
}

pub fn class(vocabulary: Option<&Id>) -> HashedTerm {
    thread_local! {
        static PLAIN: HashedTerm = iri(RECORD);
    }
    vocabulary.map_or_else(|| PLAIN.with(HashedTerm::clone), |_| field(vocabulary, "Record"))
}

/// What an IRI cannot hold of the name is percent-encoded.
pub fn field(vocabulary: Option<&Id>, name: &str) -> HashedTerm {
    remembered(vocabulary, name, || spelt(vocabulary, name))
}

fn spelt(vocabulary: Option<&Id>, name: &str) -> HashedTerm {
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

/// The vocabulary that a term belongs to, and its name there.
pub fn split(term: &Term) -> Option<(&str, &str)> {
    let Term::NamedNode(iri) = term else { return None };
    split_iri(iri.as_str())
}

pub fn split_iri(iri: &str) -> Option<(&str, &str)> {
    iri.strip_prefix(VOCABULARIES)?.split_once('#')
}

/// Those whose namespaces a query's text has.
pub fn vocabularies_in(text: &str) -> impl Iterator<Item = Id> {
    text.split(VOCABULARIES).skip(1).filter_map(|rest| rest.split_once('#')?.0.parse().ok())
}

/// The plain field or class above one of a vocabulary's.
pub fn above(term: &Term, is_class: bool) -> Option<HashedTerm> {
    match split(term)? {
        (_, name) if is_class => (name == "Record").then(|| class(None)),
        (_, name) if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => Some(field(None, name)),
        (_, name) => Some(iri(&format!("{FIELDS}{name}"))),
    }
}

pub fn is_plain(term: &Term) -> bool {
    matches!(term, Term::NamedNode(iri) if iri.as_str() == RECORD || iri.as_str().starts_with(FIELDS))
}

/// The name of a field of the vocabulary, or of a plain one.
pub fn field_name(predicate: &Term, vocabulary: Option<&Id>) -> Option<String> {
    let Term::NamedNode(iri) = predicate else { return None };
    let encoded = iri.as_str().strip_prefix(&namespace(vocabulary))?;
    Some(percent_encoding::percent_decode_str(encoded).decode_utf8_lossy().into_owned())
}
