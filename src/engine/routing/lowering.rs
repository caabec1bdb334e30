//! The rule that nobody lowers a label which they do not pass.
//!
//! An author could lower a label by writing a lower one, or by changing something that labels follow from:
//!
//! - knowledge by which events entail a labelled term, or a JSON-LD context by which they name one;
//! - a vocabulary's schema, so that a field which leads to a labelled term is read differently;
//! - the expressions by which another owner's source derives its events' labels, or what those expressions read.
//!
//! The *support* of a term is the part of the knowledge that can lead to it. The checks compare supports before and
//! after a change, and refuse when in doubt. They are pure functions of snapshots, and take no locks.

use std::collections::BTreeSet;

use oxigraph::model::Term;

use crate::engine::access::{Principal, Reader};
use crate::engine::filter::ValueExpression;
use crate::engine::formats::JsonLdContext;
use crate::engine::graph::{HashedTerm, record_terms};
use crate::engine::reasoning::{Document, Support, SupportFinder};
use crate::engine::routing::entries::{DerivedParameter, EntryContent, SourceEntry};
use crate::engine::routing::snapshot::{KnowledgeChange, Snapshot};
use crate::engine::schema::Vocabulary;
use crate::model::{EntryMetadata, Error, Id, Kind, Label, Language, Result, Source};

/// The expressions by which a source labels its events.
fn label_expressions(source: &SourceEntry) -> impl Iterator<Item = &(DerivedParameter, ValueExpression)> {
    source.spec.plan.derive.iter().filter(|(parameter, _)| parameter.is_label_part())
}

/// Other owners' sources that can derive a label which the author does not pass.
///
/// An expression whose value comes from a field could give any label, so it counts as giving the highest.
fn protected_sources<'a>(snapshot: &'a Snapshot, author: &'a Reader<'a>) -> impl Iterator<Item = &'a SourceEntry> {
    let policy = &snapshot.access.policy;
    let is_passed =
        |(parameter, expression): &(DerivedParameter, ValueExpression)| match expression.possible_constants() {
            Some(values) => values
                .into_iter()
                .filter(|value| !value.to_string().trim().is_empty())
                .flat_map(|value| parameter.markings(std::slice::from_ref(value)))
                .all(|marking| policy.parse_label(&marking).is_ok_and(|label| author.passes(&label))),
            None => author.passes(&policy.highest()),
        };
    let of_others = snapshot.sources.iter().map(|entry| &**entry).filter(|entry| entry.meta.owner != *author.name);
    of_others.filter(move |source| !label_expressions(source).all(is_passed))
}

/// The knowledge that leads to the terms whose labels the author does not pass.
fn protected_support<'a>(snapshot: &'a Snapshot, author: &Reader<'_>) -> Option<Support<'a>> {
    snapshot.term_labels.support(snapshot.knowledge.whole(), |label| !author.passes(label))
}

/// All of the knowledge that a source's labels depend on.
fn supports_of<'a>(source: &SourceEntry, finder: &SupportFinder<'a>) -> Vec<Support<'a>> {
    let expressions = || label_expressions(source).map(|(_, expression)| expression);
    let concepts = expressions().flat_map(ValueExpression::upper_concepts).map(|name| finder.support_of_concept(name));
    concepts.chain([finder.support(expressions().flat_map(|it| it.paths.rdf_properties()))]).collect()
}

fn derived_label_error(source: &SourceEntry, what: impl std::fmt::Display) -> Error {
    Error::forbidden(format!(
        "the data source `{}` derives its events' labels by {what}; only its owner changes that, or whoever passes all that it can give",
        source.meta.id
    ))
}

fn lost_label_error(what: impl std::fmt::Display) -> Error {
    Error::forbidden(format!(
        "the change would take away {what}; that would lower the label of some events, and nobody lowers a label that they do not pass"
    ))
}

/// The JSON-LD contexts that writing or deleting the document `id` would change, or could take the place of.
fn displaced_contexts<'a>(
    before: &'a Snapshot,
    id: &'a Id,
    written: Option<&'a Document>,
) -> impl Iterator<Item = &'a JsonLdContext> {
    before.documents.iter().filter_map(move |entry| {
        entry.spec.context.as_deref().filter(|context| match entry.meta.id == *id {
            true => written.is_none_or(|new| new.fingerprint != entry.spec.fingerprint),
            false => written.and_then(|new| new.context.as_ref()).is_some_and(|new| new.competes_with(context)),
        })
    })
}

/// Refuses a change of the knowledge document `id` that could keep events from naming a labelled term. `written` is `None`
/// for a deletion.
pub fn check_contexts(before: &Snapshot, id: &Id, written: Option<&Document>, author: &Reader<'_>) -> Result<()> {
    for context in displaced_contexts(before, id, written) {
        let is_expansion =
            |term: &&HashedTerm| matches!(term.term(), Term::NamedNode(iri) if context.may_expand_to(iri.as_str()));
        if let Some(term) = protected_support(before, author).and_then(|support| support.terms().find(is_expansion)) {
            return Err(lost_label_error(if_all_is_known(
                format!("a JSON-LD context by which events can name {}", term.term()),
                before,
                author,
            )));
        }
    }
    Ok(())
}

/// `what` was found in the whole knowledge, so only someone who may know all of that is told it.
fn if_all_is_known(what: String, snapshot: &Snapshot, author: &Reader<'_>) -> String {
    let is_known = snapshot.knowledge.labels().iter().all(|label| author.passes(label));
    if is_known { what } else { "something that can lead to a labelled term".to_owned() }
}

/// Refuses a change of the knowledge that could lower a label.
pub fn check_knowledge(
    before: &Snapshot,
    after: &Snapshot,
    change: &KnowledgeChange,
    author: &Reader<'_>,
) -> Result<()> {
    if change.may_change_labels
        && let Some(lost) = before.term_label_lost_in(after, change.removed(), |label| !author.passes(label))
    {
        return Err(lost_label_error(if_all_is_known(lost, before, author)));
    }
    for source in protected_sources(before, author) {
        let [old, new] = [before, after].map(|it| it.knowledge.view(&it.labels_of(&source.meta)));
        // An expression may ask that something be absent, so an addition can lower a label too.
        for (one, other) in [(&old, &new), (&new, &old)] {
            let supports = supports_of(source, &SupportFinder::new(one));
            if supports.iter().any(|support| support.first_missing_in(other, None).is_some()) {
                return Err(derived_label_error(source, "a part of the knowledge that the change touches"));
            }
        }
    }
    Ok(())
}

/// The lowercase field names of those terms that are fields of the vocabulary's records.
fn field_names<'a>(terms: impl Iterator<Item = &'a HashedTerm>, vocabulary: &Id) -> BTreeSet<String> {
    let name = |term: &HashedTerm| {
        [Some(vocabulary), None].into_iter().find_map(|of| record_terms::field_name(term.term(), of))
    };
    terms.filter_map(name).map(|name| name.to_lowercase()).collect()
}

/// Finds one of the named fields that the two schemas read differently.
///
/// Letter case is ignored, because a table's column fills the field of its name in any case.
fn changed_field(old: &Vocabulary, new: &Vocabulary, names: &BTreeSet<String>) -> Option<String> {
    let declared = |vocabulary: &Vocabulary| -> BTreeSet<_> {
        let is_named = |path: &str| {
            let path = path.to_lowercase();
            names.iter().any(|name| path == *name || path.strip_suffix(name).is_some_and(|rest| rest.ends_with('.')))
        };
        vocabulary.outline.paths().into_iter().filter(|(path, _)| is_named(path)).collect()
    };
    let before = declared(old);
    // In a binary form, any change may move a field, although its name and its type stay.
    let [old_text, new_text] = [old, new].map(|it| (&it.spec.schema, &it.spec.files, &it.spec.message));
    let may_have_moved = old.spec.language.binary_media_type().is_some() && old_text != new_text;
    let after = if may_have_moved { BTreeSet::new() } else { declared(new) };
    before.symmetric_difference(&after).next().map(|(path, _)| path.clone())
}

/// Refuses a change of a vocabulary that could lower a label. `new` is `None` for a deletion.
fn check_vocabulary(
    snapshot: &Snapshot,
    old: &Vocabulary,
    new: Option<&Vocabulary>,
    author: &Reader<'_>,
) -> Result<()> {
    let support = protected_support(snapshot, author);
    let labelled = || support.iter().flat_map(Support::terms);
    let Some(new) = new else {
        return match labelled().any(|term| is_term_of(term, &old.id)) {
            true => Err(lost_label_error(format_args!("the vocabulary `{}`, which has a labelled term", old.id))),
            false => Ok(()),
        };
    };
    if let Some(field) = changed_field(old, new, &field_names(labelled(), &old.id)) {
        let field =
            if author.passes(&snapshot.join_vocabulary_labels(&Label::default(), [&old.id])) { &field } else { "…" };
        return Err(lost_label_error(format_args!(
            "the present reading of the field `{field}`, which leads to a labelled term"
        )));
    }
    let finder = std::cell::LazyCell::new(|| SupportFinder::new(snapshot.knowledge.whole()));
    for source in protected_sources(snapshot, author) {
        let is_fuzzy = label_expressions(source).any(|(_, expression)| expression.paths.names_fuzzy_terms());
        let mut bound = source.spec.profile.terms.iter().filter(|term| is_fuzzy && term.vocabulary == old.id);
        if bound.any(|term| new.spec.shape_of(term) != old.spec.shape_of(term)) {
            return Err(derived_label_error(source, "a fuzzy term of this vocabulary"));
        }
        // A source without a vocabulary of its own reads a SOAP message by the XSD that declares the message's root.
        if source.spec.vocabulary.as_ref().map_or(old.spec.language != Language::Xsd, |own| *own != old.id) {
            continue;
        }
        let supports = supports_of(source, &finder);
        let read = label_expressions(source).flat_map(|(_, expression)| expression.paths.rdf_properties());
        let names = field_names(read.chain(supports.iter().flat_map(|it| it.terms())), &old.id);
        if changed_field(old, new, &names).is_some() {
            return Err(derived_label_error(source, "a field that the new schema reads differently"));
        }
    }
    Ok(())
}

fn is_term_of(term: &HashedTerm, vocabulary: &Id) -> bool {
    record_terms::split(term.term()).is_some_and(|(of, _)| of == vocabulary.as_str())
}

/// Refuses a change of another owner's source that could lower a label. `new` is `None` for a deletion.
fn check_source(snapshot: &Snapshot, old: &SourceEntry, new: Option<&Source>, author: &Reader<'_>) -> Result<()> {
    let id = &old.meta.id;
    let has_same_vocabulary = new.is_some_and(|new| new.vocabulary == old.spec.vocabulary);
    let is_read_alike = has_same_vocabulary
        && new.is_some_and(|new| {
            let media_type = |source: &Source| source.input.as_ref()?.media_type.clone();
            (&new.records, &new.charset, new.csv) == (&old.spec.records, &old.spec.charset, old.spec.csv)
                && media_type(new) == media_type(&old.spec)
        });
    // What the expressions would give is not known here, so it counts as the highest label.
    let label_expressions = old.spec.label_expressions();
    if label_expressions.is_some()
        && !(is_read_alike && label_expressions == new.and_then(Source::label_expressions))
        && !author.passes(&snapshot.access.policy.highest())
    {
        return Err(Error::forbidden(format!(
            "the data source `{id}` derives its events' labels; only its owner, or the highest clearance, changes how"
        )));
    }
    let Some(vocabulary) = old.spec.vocabulary.as_ref().filter(|_| !has_same_vocabulary) else { return Ok(()) };
    if protected_support(snapshot, author).is_some_and(|it| it.terms().any(|term| is_term_of(term, vocabulary))) {
        return Err(Error::forbidden(format!(
            "the vocabulary of the data source `{id}` has a term whose label the caller does not pass, and so may not lower"
        )));
    }
    Ok(())
}

/// The label that protects an entry and, after its deletion, its id: its own, joined for a source with its
/// vocabulary's.
pub fn protecting_label(snapshot: &Snapshot, meta: &EntryMetadata, content: Option<&EntryContent>) -> Label {
    match content {
        Some(EntryContent::Source(source)) => snapshot.join_vocabulary_labels(&meta.label, &source.vocabulary),
        _ => meta.label.clone(),
    }
}

/// Refuses to write an entry, or with `None` to delete it, if that lowers a label which the author does not pass.
///
/// `snapshot` is the registry just before the change, and `old` is the [`protecting_label`] that the id has had.
pub fn check_lowering(
    snapshot: &Snapshot,
    author: &Principal,
    kind: Kind,
    meta: &EntryMetadata,
    content: Option<&EntryContent>,
    old: &Label,
) -> Result<()> {
    let id = &meta.id;
    let reader = snapshot.access.caller_reader(author);
    if content.is_some()
        && !reader.passes(old)
        && !snapshot.access.policy.covers(&protecting_label(snapshot, meta, content), old)
    {
        return Err(Error::forbidden(format!(
            "the {kind} `{id}` has, or had, a label that the caller does not pass, and so may raise but not lower"
        )));
    }
    match kind {
        Kind::Source if let Some(old) = snapshot.sources.get(id).filter(|_| !author.owns(meta)) => {
            let new = if let Some(EntryContent::Source(source)) = content { Some(&source.details) } else { None };
            check_source(snapshot, old, new, &reader)
        }
        Kind::Vocabulary if let Some(old) = snapshot.vocabulary(id) => {
            let new = if let Some(EntryContent::Vocabulary(vocabulary)) = content { Some(&**vocabulary) } else { None };
            check_vocabulary(snapshot, old, new, &reader)
        }
        _ => Ok(()),
    }
}
