//! Checks that the entries and terms which a new entry names exist, and that its owner may use them.

use std::sync::LazyLock;

use regex::Regex;

use crate::engine::access::is_open_to;
use crate::engine::filter::Catalogue;
use crate::engine::graph::vocabulary::{iri, show};
use crate::engine::graph::{HashedTerm, record_terms};
use crate::engine::routing::{AnyMember, EntryReference, Member, ReferenceRule, Snapshot, TermLabels, VisibleRegistry};
use crate::engine::sparql;
use crate::model::{EntryMetadata, Error, Kind, Limits, Result, Subscription};

/// Requires that the owner can see the vocabularies that a member reads and the sources that it listens to.
///
/// This must come before the member is validated against them, as those error messages would reveal their content.
pub fn check_visibility(member: &dyn AnyMember, visible: &VisibleRegistry<'_>) -> Result<()> {
    for EntryReference { field, kind, id, .. } in member.references() {
        let passes = match kind {
            Kind::Vocabulary => field == "properties" || visible.is_visible(kind, &id),
            Kind::Source => visible.snapshot.sources.get(&id).is_none_or(|source| {
                visible.is_visible(kind, &id) && visible.reader.passes(&visible.snapshot.source_event_label(source))
            }),
            _ => true,
        };
        if !passes {
            return Err(visible.forbidden_error(kind, &id).in_field(field));
        }
    }
    Ok(())
}

/// Requires that the owner passes the label of an RDF term, and sees the vocabulary that it belongs to.
fn check_term(term: &HashedTerm, visible: &VisibleRegistry<'_>) -> Result<()> {
    let VisibleRegistry { snapshot, reader } = visible;
    if let Some(id) = record_terms::split(term.term()).and_then(|(vocabulary, _)| vocabulary.parse().ok()) {
        visible.require_visible(Kind::Vocabulary, &id)?;
    }
    // A label that only hidden knowledge gives is not revealed.
    let label = snapshot
        .term_labels
        .get(term, snapshot.knowledge.whole())
        .filter(|_| TermLabels::is_marked_in(term, &visible.knowledge()));
    let missing = label.and_then(|label| reader.check(label).err());
    missing.map_or(Ok(()), |missing| {
        Err(Error::forbidden(format!("the term {} needs {missing}, which `{}` lacks", show(term.term()), reader.name)))
    })
}

/// Refuses a SPARQL query that names a term whose label its owner does not pass.
///
/// Such a query could never match, and it is better that the owner learns so at once.
pub fn check_query(text: &str, visible: &VisibleRegistry<'_>, limits: &Limits) -> Result<()> {
    static IRI: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"<([^<>"\s]*)>"#).expect("a valid pattern"));
    if !visible.snapshot.has_vocabulary_or_term_labels() {
        return Ok(());
    }
    // A parsed query prints every IRI in full, whatever prefixes its text used.
    let written = sparql::parse(text, limits)?.to_string();
    IRI.captures_iter(&written).try_for_each(|found| check_term(&iri(&found[1]), visible))
}

/// Makes the check of [`check_query`] on all that a subscription names, in its query, filter, constraint and paths.
pub fn check_terms(subscription: &Member<Subscription>, visible: &VisibleRegistry<'_>, limits: &Limits) -> Result<()> {
    if let Some(text) = &subscription.sparql {
        check_query(text, visible, limits).map_err(|error| error.in_field("sparql"))?;
    }
    let knowledge = visible.knowledge();
    let filters = subscription.plan.filter.iter().chain(&subscription.party.constraint).map(|filter| &**filter);
    let filters = filters.chain(subscription.plan.alert.iter().flat_map(|alert| &alert.clear));
    let concepts = filters
        .flat_map(|filter| filter.concept_names())
        .flat_map(|name| knowledge.taxonomy().named(name, knowledge.view()));
    let mut terms = concepts
        .map(|id| knowledge.view().hashed(id))
        .chain(subscription.paths().into_iter().flat_map(|paths| paths.rdf_terms()));
    terms.try_for_each(|term| check_term(term, visible))
}

/// Requires that a referenced entry exists and, where the reference's rule asks for it, that it belongs to the owner of
/// `entry` or is shared with them.
pub fn check_reference(
    EntryReference { field, kind, id, rule }: &EntryReference,
    entry: &EntryMetadata,
    snapshot: &Snapshot,
) -> Result<()> {
    let owner = snapshot.access.entry_reader(entry).as_if_active();
    let meta = snapshot.meta(*kind, id).ok_or_else(|| Error::invalid(kind.not_found(id)).in_field(field))?;
    let problem = match rule {
        ReferenceRule::SameOwner if meta.owner != entry.owner => "",
        ReferenceRule::SameOwnerOrShared
            if !snapshot.consumers.get(id).is_some_and(|consumer| is_open_to(consumer, &owner)) =>
        {
            ", and is not `shared` with the owner"
        }
        _ => return Ok(()),
    };
    Err(Error::forbidden(format!("the {kind} `{id}` belongs to someone else{problem}")).in_field(field))
}

/// Refuses a constraint on a source whose records are knowledge. Knowledge goes by labels alone, so it would not hold.
pub fn check_knowledge_sources(snapshot: &Snapshot) -> Result<()> {
    let constrained =
        snapshot.knowledge_sources().find(|source| snapshot.constraints_of(&source.meta.id).next().is_some());
    constrained.map_or(Ok(()), |source| {
        Err(Error::invalid(format!(
            "the data source `{}` is `knowledge`, which all may read who pass its label, so neither it nor its publisher may have a `constraint`; give it a `label`",
            source.meta.id
        )))
    })
}
