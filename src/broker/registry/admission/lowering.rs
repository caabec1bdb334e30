//! Nobody lowers a label that they do not pass: not by writing it, and not by changing what it follows from.

use std::collections::BTreeSet;

use oxigraph::model::Term;

use crate::broker::registry::transaction::Transaction;
use crate::engine::access::Reader;
use crate::engine::filter::ValueExpression;
use crate::engine::formats::JsonLdContext;
use crate::engine::graph::{HashedTerm, record_terms};
use crate::engine::reasoning::{Document, Support, SupportFinder};
use crate::engine::routing::{DerivedParameter, EntryContent, Member, Snapshot};
use crate::engine::schema::Vocabulary;
use crate::model::{Entry, EntryMetadata, Error, Id, Kind, Label, Result, Source};

type SourceEntry = Entry<Member<Source>>;

/// The expressions by which a source labels its events.
fn labelling(source: &SourceEntry) -> impl Iterator<Item = &(DerivedParameter, ValueExpression)> {
    source.spec.plan.derive.iter().filter(|(parameter, _)| parameter.is_label_part())
}

/// The sources of others that can derive a label which the author does not pass. What a field may say is taken for the highest.
fn guarded_sources<'a>(snapshot: &'a Snapshot, author: &'a Reader<'a>) -> impl Iterator<Item = &'a SourceEntry> {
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
    of_others.filter(move |source| !labelling(source).all(is_passed))
}

/// What leads to the terms whose labels the author does not pass.
fn guarded_support<'a>(snapshot: &'a Snapshot, author: &Reader<'_>) -> Option<Support<'a>> {
    snapshot.term_labels.support(&snapshot.knowledge, |label| !author.passes(label))
}

/// All of the knowledge that a source's labels depend on.
fn supports_of<'a>(source: &SourceEntry, conclusions: &SupportFinder<'a>) -> Vec<Support<'a>> {
    let expressions = || labelling(source).map(|(_, expression)| expression);
    let concepts =
        expressions().flat_map(ValueExpression::upper_concepts).map(|name| conclusions.support_of_concept(name));
    concepts.chain([conclusions.support(expressions().flat_map(|it| it.paths.rdf_properties()))]).collect()
}

fn refuse_derive(source: &SourceEntry, what: impl std::fmt::Display) -> Error {
    Error::forbidden(format!(
        "the data source `{}` derives its events' labels by {what}; only its owner changes that, or whoever passes all that it can give",
        source.meta.id
    ))
}

fn refuse_loss(what: impl std::fmt::Display) -> Error {
    Error::forbidden(format!(
        "the change would take away {what}; that would lower the label of some events, and nobody lowers a label that they do not pass"
    ))
}

/// The JSON-LD contexts that writing or deleting the document `id` changes, or could take the place of.
fn contexts_displaced<'a>(
    before: &'a Snapshot,
    id: &'a Id,
    written: Option<&'a Document>,
) -> impl Iterator<Item = &'a JsonLdContext> {
    before.documents.iter().filter_map(move |entry| {
        entry.spec.context.as_ref().filter(|context| match entry.meta.id == *id {
            true => written.is_none_or(|new| new.fingerprint != entry.spec.fingerprint),
            false => written.and_then(|new| new.context.as_ref()).is_some_and(|new| new.competes_with(context)),
        })
    })
}

/// For a change of the document `id`. `written` is `None` if that is deleted.
pub fn check_knowledge(
    before: &Snapshot,
    after: &Snapshot,
    id: &Id,
    written: Option<&Document>,
    author: &Reader<'_>,
) -> Result<()> {
    if let Some(lost) = before.term_label_lost_in(after, |label| !author.passes(label)) {
        return Err(refuse_loss(lost));
    }
    for context in contexts_displaced(before, id, written) {
        let is_spelt =
            |term: &&HashedTerm| matches!(term.term(), Term::NamedNode(iri) if context.may_expand_to(iri.as_str()));
        if let Some(term) = guarded_support(before, author).and_then(|support| support.terms().find(is_spelt)) {
            return Err(refuse_loss(format_args!("a JSON-LD context by which events can name {}", term.term())));
        }
    }
    let sources: Vec<_> = guarded_sources(before, author).collect();
    // An expression may ask that something be absent, so an addition can lower a label too.
    for (one, other) in [(before, after), (after, before)].into_iter().filter(|_| !sources.is_empty()) {
        let conclusions = SupportFinder::new(&one.knowledge);
        for source in &sources {
            if supports_of(source, &conclusions)
                .iter()
                .any(|support| support.first_missing_in(&other.knowledge).is_some())
            {
                return Err(refuse_derive(source, "a part of the knowledge that the change touches"));
            }
        }
    }
    Ok(())
}

/// The names, in lower case, of those of the terms that are fields of a vocabulary's records.
fn field_names<'a>(terms: impl Iterator<Item = &'a HashedTerm>, vocabulary: &Id) -> BTreeSet<String> {
    let name = |term: &HashedTerm| {
        [Some(vocabulary), None].into_iter().find_map(|of| record_terms::field_name(term.term(), of))
    };
    terms.filter_map(name).map(|name| name.to_lowercase()).collect()
}

/// One of the named fields that two schemas read differently. A table's column is the field of its name in any letter case.
fn reshaped_field(old: &Vocabulary, new: &Vocabulary, names: &BTreeSet<String>) -> Option<String> {
    let declared = |vocabulary: &Vocabulary| -> BTreeSet<_> {
        let is_named = |path: &str| {
            let path = path.to_lowercase();
            names.iter().any(|name| path == *name || path.strip_suffix(name).is_some_and(|rest| rest.ends_with('.')))
        };
        vocabulary.outline.paths().into_iter().filter(|(path, _)| is_named(path)).collect()
    };
    declared(old).symmetric_difference(&declared(new)).next().map(|(path, _)| path.clone())
}

/// `new` is `None` if the vocabulary is deleted.
fn check_vocabulary(
    snapshot: &Snapshot,
    old: &Vocabulary,
    new: Option<&Vocabulary>,
    author: &Reader<'_>,
) -> Result<()> {
    let support = guarded_support(snapshot, author);
    let labelled = || support.iter().flat_map(Support::terms);
    let Some(new) = new else {
        return match labelled().any(|term| is_term_of(term, &old.id)) {
            true => Err(refuse_loss(format_args!("the vocabulary `{}`, which has a labelled term", old.id))),
            false => Ok(()),
        };
    };
    if let Some(field) = reshaped_field(old, new, &field_names(labelled(), &old.id)) {
        let field =
            if author.passes(&snapshot.join_vocabulary_labels(&Label::default(), [&old.id])) { &field } else { "…" };
        return Err(refuse_loss(format_args!(
            "the present reading of the field `{field}`, which leads to a labelled term"
        )));
    }
    let conclusions = std::cell::LazyCell::new(|| SupportFinder::new(&snapshot.knowledge));
    for source in guarded_sources(snapshot, author) {
        let is_fuzzy = labelling(source).any(|(_, expression)| expression.paths.names_fuzzy_terms());
        let mut bound = source.spec.profile.terms.iter().filter(|term| is_fuzzy && term.vocabulary == old.id);
        if bound.any(|term| new.spec.shape_of(term) != old.spec.shape_of(term)) {
            return Err(refuse_derive(source, "a fuzzy term of this vocabulary"));
        }
        // Without one of its own, it reads a SOAP message by the vocabulary of the message's root.
        if source.spec.vocabulary.as_ref().map_or(!old.spec.schema.is_string(), |own| *own != old.id) {
            continue;
        }
        let supports = supports_of(source, &conclusions);
        let read = labelling(source).flat_map(|(_, expression)| expression.paths.rdf_properties());
        let names = field_names(read.chain(supports.iter().flat_map(|it| it.terms())), &old.id);
        if reshaped_field(old, new, &names).is_some() {
            return Err(refuse_derive(source, "a field that the new schema reads differently"));
        }
    }
    Ok(())
}

fn is_term_of(term: &HashedTerm, vocabulary: &Id) -> bool {
    record_terms::split(term.term()).is_some_and(|(of, _)| of == vocabulary.as_str())
}

/// For someone else's source. `new` is `None` if it is deleted.
fn check_source(snapshot: &Snapshot, old: &SourceEntry, new: Option<&Source>, author: &Reader<'_>) -> Result<()> {
    let id = &old.meta.id;
    let has_same_vocabulary = new.is_some_and(|new| new.vocabulary == old.spec.vocabulary);
    let is_read_alike = has_same_vocabulary
        && new.is_some_and(|new| {
            (&new.records, &new.charset, new.csv) == (&old.spec.records, &old.spec.charset, old.spec.csv)
        });
    // What such expressions give is not known, so it is taken for the highest.
    let labelling = old.spec.label_expressions();
    if labelling.is_some()
        && !(is_read_alike && labelling == new.and_then(Source::label_expressions))
        && !author.passes(&snapshot.access.policy.highest())
    {
        return Err(Error::forbidden(format!(
            "the data source `{id}` derives its events' labels; only its owner, or the highest clearance, changes how"
        )));
    }
    let Some(vocabulary) = old.spec.vocabulary.as_ref().filter(|_| !has_same_vocabulary) else { return Ok(()) };
    if guarded_support(snapshot, author).is_some_and(|it| it.terms().any(|term| is_term_of(term, vocabulary))) {
        return Err(Error::forbidden(format!(
            "the vocabulary of the data source `{id}` has a term whose label the caller does not pass, and so may not lower"
        )));
    }
    Ok(())
}

impl Transaction<'_> {
    /// What an entry and its id must keep: its own label and, for a source, its vocabulary's.
    pub(in crate::broker::registry) fn protection(
        snapshot: &Snapshot,
        meta: &EntryMetadata,
        item: Option<&EntryContent>,
    ) -> Label {
        match item {
            Some(EntryContent::Source(source)) => snapshot.join_vocabulary_labels(&meta.label, &source.vocabulary),
            _ => meta.label.clone(),
        }
    }

    /// `old` is the protection that the id has had.
    pub(in crate::broker::registry) fn check_lowering(
        &self,
        kind: Kind,
        meta: &EntryMetadata,
        item: Option<&EntryContent>,
        old: &Label,
    ) -> Result<()> {
        let Some(author) = &self.author else { return Ok(()) };
        let snapshot = &self.after;
        let id = &meta.id;
        let reader = snapshot.access.caller_reader(author);
        if item.is_some()
            && !reader.passes(old)
            && !snapshot.access.policy.covers(&Self::protection(snapshot, meta, item), old)
        {
            return Err(Error::forbidden(format!(
                "the {kind} `{id}` has, or had, a label that the caller does not pass, and so may raise but not lower"
            )));
        }
        match kind {
            Kind::Source if let Some(old) = snapshot.sources.get(id).filter(|_| !author.owns(meta)) => {
                let new = if let Some(EntryContent::Source(source)) = item { Some(&source.details) } else { None };
                check_source(snapshot, old, new, &reader)
            }
            Kind::Vocabulary if let Some(old) = snapshot.vocabulary(id) => {
                let new =
                    if let Some(EntryContent::Vocabulary(vocabulary)) = item { Some(&**vocabulary) } else { None };
                check_vocabulary(snapshot, old, new, &reader)
            }
            _ => Ok(()),
        }
    }
}
