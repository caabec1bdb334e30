//! The checks of access at entry, on what an entry names, and against [`lowering`] what protects it.

pub(super) mod lowering;

use std::sync::LazyLock;

use regex::Regex;

use crate::engine::access::is_open_to;
use crate::engine::graph::vocabulary::{iri, show};
use crate::engine::graph::{HashedTerm, record_terms};
use crate::engine::routing::{AnyMember, EntryReference, Member, ReferenceRule, Snapshot, VisibleRegistry};
use crate::engine::sparql;
use crate::model::{EntryMetadata, Error, Kind, Limits, Result, Subscription};

/// The vocabularies that a member reads, and the sources that it listens to, must be seen by its owner.
///
/// This comes before the member is held against those, whose messages would give them away.
pub fn check_sight(member: &dyn AnyMember, seen: &VisibleRegistry<'_>) -> Result<()> {
    for EntryReference { field, kind, id, .. } in member.references() {
        let passes = match kind {
            Kind::Vocabulary => field == "properties" || seen.is_visible(kind, &id),
            Kind::Source => seen.snapshot.sources.get(&id).is_none_or(|source| {
                seen.is_visible(kind, &id) && seen.reader.passes(&seen.snapshot.source_event_label(source))
            }),
            _ => true,
        };
        if !passes {
            return Err(seen.forbidden_error(kind, &id).in_field(field));
        }
    }
    Ok(())
}

fn check_term(term: &HashedTerm, seen: &VisibleRegistry<'_>) -> Result<()> {
    let VisibleRegistry { snapshot, reader } = seen;
    if let Some(id) = record_terms::split(term.term()).and_then(|(vocabulary, _)| vocabulary.parse().ok()) {
        seen.require_visible(Kind::Vocabulary, &id)?;
    }
    let lack = snapshot.term_labels.get(term, &snapshot.knowledge).and_then(|label| reader.check(label).err());
    lack.map_or(Ok(()), |lack| {
        Err(Error::forbidden(format!("the term {} needs {lack}, which `{}` lacks", show(term.term()), reader.name)))
    })
}

/// A query that names a term whose label its owner does not pass could never fire, so they are told at once.
pub fn check_query(text: &str, seen: &VisibleRegistry<'_>, limits: &Limits) -> Result<()> {
    static IRI: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"<([^<>"\s]*)>"#).expect("a valid pattern"));
    if !seen.snapshot.has_vocabulary_or_term_labels() {
        return Ok(());
    }
    // Written out, a query has every IRI in full.
    let written = sparql::parse(text, limits)?.to_string();
    IRI.captures_iter(&written).try_for_each(|found| check_term(&iri(&found[1]), seen))
}

/// As [`check_query`], for all that a subscription names.
pub fn check_terms(subscription: &Member<Subscription>, seen: &VisibleRegistry<'_>, limits: &Limits) -> Result<()> {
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

/// What an entry names must exist, and be its owner's or open to them.
pub fn check_reference(
    EntryReference { field, kind, id, rule: need }: &EntryReference,
    entry: &EntryMetadata,
    snapshot: &Snapshot,
) -> Result<()> {
    let owner = snapshot.access.entry_reader(entry).as_if_active();
    let meta = snapshot.meta(*kind, id).ok_or_else(|| Error::invalid(kind.not_found(id)).in_field(field))?;
    let problem = match need {
        ReferenceRule::SameOwner if meta.owner != entry.owner => "",
        ReferenceRule::SameOwnerOrShared
            if !snapshot.consumers.get(id).is_some_and(|consumer| is_open_to(consumer, &owner)) =>
        {
            ", and is not `shared` with the owner"
        }
        _ => return Ok(()),
    };
    Err(Error::forbidden(format!("`{field}`: the {kind} `{id}` belongs to someone else{problem}")))
}
