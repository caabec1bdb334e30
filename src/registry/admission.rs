//! The checks of access at entry: on what an entry names, and against lowering what protects it.

use std::sync::LazyLock;

use regex::Regex;

use super::transaction::Transaction;
use crate::access::{Reader, is_open_to};
use crate::graph::vocabulary::{iri, show};
use crate::graph::{Hashed, record_terms};
use crate::model::{Error, Kind, Label, Limits, Result, Source, Stamp, Subscription};
use crate::reasoning::Document;
use crate::routing::{AnyMember, Item, Member, Need, Reference, Seen, Snapshot, TermLabels};
use crate::sparql;

/// The vocabularies that a member reads, and the sources that it listens to, must be seen by its owner.
///
/// This comes before the member is held against those, whose messages would give them away.
pub fn check_sight(member: &dyn AnyMember, seen: &Seen<'_>) -> Result<()> {
    for Reference { field, kind, id, .. } in member.references() {
        let passes = match kind {
            Kind::Vocabulary => field == "properties" || seen.sees(kind, &id),
            Kind::Source => seen
                .snapshot
                .sources
                .get(&id)
                .is_none_or(|source| seen.sees(kind, &id) && seen.reader.passes(&seen.snapshot.flow_label(source))),
            _ => true,
        };
        if !passes {
            return Err(seen.refusal(kind, &id).in_field(field));
        }
    }
    Ok(())
}

fn check_term(term: &Hashed, seen: &Seen<'_>) -> Result<()> {
    let Seen { snapshot, reader } = seen;
    if let Some(id) = record_terms::split(term.term()).and_then(|(vocabulary, _)| vocabulary.parse().ok()) {
        seen.require(Kind::Vocabulary, &id)?;
    }
    let lack = snapshot.term_labels.get(term, &snapshot.knowledge).and_then(|label| reader.check(label).err());
    lack.map_or(Ok(()), |lack| {
        Err(Error::forbidden(format!("the term {} needs {lack}, which `{}` lacks", show(term.term()), reader.name)))
    })
}

/// A query that names a term whose label its owner does not pass could never fire, so they are told at once.
pub fn check_query(text: &str, seen: &Seen<'_>, limits: &Limits) -> Result<()> {
    static IRI: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"<([^<>"\s]*)>"#).expect("a valid pattern"));
    if !seen.snapshot.has_labelled_words() {
        return Ok(());
    }
    // Written out, a query has every IRI in full.
    let written = sparql::parse(text, limits)?.to_string();
    IRI.captures_iter(&written).try_for_each(|found| check_term(&iri(&found[1]), seen))
}

/// As [`check_query`], for all that a subscription names.
pub fn check_terms(subscription: &Member<Subscription>, seen: &Seen<'_>, limits: &Limits) -> Result<()> {
    if let Some(text) = &subscription.sparql {
        check_query(text, seen, limits).map_err(|error| error.in_field("sparql"))?;
    }
    let knowledge = &seen.snapshot.knowledge;
    let filters = subscription.plan.filter.iter().chain(&subscription.party.constraint);
    let concepts = filters
        .flat_map(|filter| filter.concept_names())
        .flat_map(|name| knowledge.taxonomy().named(name, knowledge.view()));
    let mut terms = concepts
        .map(|id| knowledge.view().hashed(id))
        .chain(subscription.paths().into_iter().flat_map(|paths| paths.terms()));
    terms.try_for_each(|term| check_term(term, seen))
}

/// Taking a term's label away lowers it, and so does taking away an axiom or a rule that leads to the term.
pub fn check_knowledge(
    (before, removed): (&Snapshot, Option<&Document>),
    (after, written): (&Snapshot, Option<&Document>),
    author: &Reader<'_>,
) -> Result<()> {
    let policy = &before.access.policy;
    let in_effect = |snapshot: &Snapshot| TermLabels::in_effect(&snapshot.term_labels, &snapshot.knowledge, policy);
    let (mut old, new) = (in_effect(before), in_effect(after));
    old.retain(|_, label| !author.passes(label));
    let lowered = old.iter().filter(|(term, label)| new.get(*term).is_none_or(|now| !policy.covers(now, label)));
    let unruled = removed
        .into_iter()
        .flat_map(|removed| removed.concluded_without(written))
        .filter(|term| old.contains_key(*term));
    match lowered.map(|(term, _)| term).chain(unruled).map(|term| show(term.term())).min() {
        Some(term) => Err(Error::forbidden(format!(
            "the change would lower the label of events about {term}, and nobody lowers a label that they do not pass"
        ))),
        None => Ok(()),
    }
}

impl Transaction<'_> {
    /// What an entry and its id must keep: its own label and, for a source, its vocabulary's.
    pub(super) fn protection(snapshot: &Snapshot, stamp: &Stamp, item: Option<&Item>) -> Label {
        match item {
            Some(Item::Source(source)) => snapshot.with_vocabularies(&stamp.label, &source.vocabulary),
            _ => stamp.label.clone(),
        }
    }

    /// `old` is the protection that the id has had.
    pub(super) fn check_lowering(&self, kind: Kind, stamp: &Stamp, item: Option<&Item>, old: &Label) -> Result<()> {
        let Some(author) = &self.author else { return Ok(()) };
        let (access, id) = (&self.after.access, &stamp.id);
        let reader = access.caller(author);
        if item.is_some()
            && !reader.passes(old)
            && !access.policy.covers(&Self::protection(&self.after, stamp, item), old)
        {
            return Err(Error::forbidden(format!(
                "the {kind} `{id}` has, or had, a label that the caller does not pass, and so may raise but not lower"
            )));
        }
        let Some(old) = self.after.sources.get(id).filter(|_| kind == Kind::Source && !author.owns(stamp)) else {
            return Ok(());
        };
        let new = if let Some(Item::Source(source)) = item { Some(&source.details) } else { None };
        let is_read_alike = new.is_some_and(|new| new.vocabulary == old.spec.vocabulary);
        // What such expressions give is not known, so it is taken for the highest.
        let labelling = old.spec.labelling();
        if labelling.is_some()
            && !(is_read_alike && labelling == new.and_then(Source::labelling))
            && !reader.passes(&access.policy.highest())
        {
            return Err(Error::forbidden(format!(
                "the data source `{id}` derives its events' labels; only its owner, or the highest clearance, changes how"
            )));
        }
        let Some(vocabulary) = old.spec.vocabulary.as_ref().filter(|_| !is_read_alike) else { return Ok(()) };
        let terms = self.after.term_labels.in_effect(&self.after.knowledge, &access.policy);
        let is_its = |term: &Hashed| record_terms::split(term.term()).is_some_and(|(of, _)| of == vocabulary.as_str());
        if terms.iter().any(|(term, label)| is_its(term) && !reader.passes(label)) {
            return Err(Error::forbidden(format!(
                "the vocabulary of the data source `{id}` has a term whose label the caller does not pass, and so may not lower"
            )));
        }
        Ok(())
    }
}

/// What an entry names must exist, and be its owner's or open to them.
pub fn check_reference(
    Reference { field, kind, id, need }: &Reference,
    entry: &Stamp,
    snapshot: &Snapshot,
) -> Result<()> {
    let owner = snapshot.access.behind(entry).as_if_active();
    let stamp = snapshot.stamp(*kind, id).ok_or_else(|| Error::invalid(kind.not_found(id)).in_field(field))?;
    let problem = match need {
        Need::Own if stamp.owner != entry.owner => "",
        Need::Open if !snapshot.consumers.get(id).is_some_and(|consumer| is_open_to(consumer, &owner)) => {
            ", and is not `shared` with the owner"
        }
        _ => return Ok(()),
    };
    Err(Error::forbidden(format!("`{field}`: the {kind} `{id}` belongs to someone else{problem}")))
}
