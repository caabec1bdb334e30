//! What subscriptions and compositions ask of the network.

use std::collections::BTreeSet;

use crate::engine::access::Policy;
use crate::engine::filter::{ParseContext, without_party_conditions};
use crate::engine::graph::{HashedTerm, Slot};
use crate::engine::matching::ContainmentQuery;
use crate::engine::routing::{CompiledComposition, Snapshot, SubscriptionEntry};
use crate::model::{
    BoundTerm, Claims, Declaration, DeclarationBody, Entry, EntryMetadata, Id, Interest, Limits, Marking, Profile,
    RemoteSource, is_subset,
};

/// A filter without what it asks of the parties, and the terms that it still names. One that cannot be written so is left out,
/// which only asks for more.
pub fn without_parties(
    text: Option<&str>,
    vocabulary: Option<&Id>,
    profile: &Profile,
    limits: &Limits,
) -> (Option<String>, Vec<BoundTerm>) {
    let names = profile.names.iter().cloned().collect();
    let scope = ParseContext { vocabulary, names: &names, terms: &profile.terms, limits };
    let Some(Ok((text, filter))) = text.map(|text| without_party_conditions(text, scope)) else {
        return (None, Vec::new());
    };
    (Some(text), profile.terms.iter().filter(|term| filter.names_fuzzy_term(term)).cloned().collect())
}

/// What a subscription asks of an event's content, which is slow to work out. A peer's comes whole, with where it has been.
pub fn selectors(Entry { spec, .. }: &SubscriptionEntry, limits: &Limits) -> Option<(Interest, BTreeSet<Id>)> {
    let extras = spec.extras();
    if let Some(text) = &extras.tiding {
        let Declaration { news: DeclarationBody::Interest(interest), via } = Declaration::parse(text)? else {
            return None;
        };
        return Some((*interest, via));
    }
    let filter = spec.filter.as_deref().or(spec.plan.filter.as_ref().map(|_| "TRUE"));
    let (filter, terms) = without_parties(filter, spec.vocabulary.as_ref(), &spec.profile, limits);
    let interest = Interest {
        vocabulary: spec.vocabulary.clone(),
        filter,
        terms,
        sparql: spec.sparql.as_deref().and_then(|text| ContainmentQuery::canonical_text(text, limits).ok()),
        topic: spec.topic.as_deref().map(str::to_owned),
        xpath: extras.xpath.clone(),
        namespaces: extras.xpath.as_ref().map(|_| extras.namespaces.clone()).unwrap_or_default(),
        area: spec.plan.area.as_ref().map(ToString::to_string),
        // A pattern's rows may be older than its matches.
        max_age: extras
            .max_age
            .filter(|_| extras.pattern.is_none())
            .and_then(|age| age.milliseconds().ok()?.try_into().ok()),
        mode: extras.mode,
        wants_repeats: extras.pattern.is_some(),
        ..Interest::default()
    };
    Some((interest, BTreeSet::new()))
}

/// `None` for someone who is suspended, or has lost the entry's role.
pub fn claims_of(meta: &EntryMetadata, snapshot: &Snapshot) -> Option<Claims> {
    snapshot.access.entry_reader(meta).is_active().then(|| snapshot.access.entry_claims(meta))
}

/// Claims that pass all that both do, and hold no more than the link's.
pub fn within(claims: &Claims, link: &Claims, policy: &Policy) -> Claims {
    let rank = |it: &Claims| policy.rank_of_clearance(it.clearance.as_deref());
    // A label may be releasable to one affiliation of each.
    let affiliations =
        if is_subset(&claims.affiliations, &link.affiliations) { claims } else { link }.affiliations.iter();
    Claims {
        clearance: Some(rank(claims).min(rank(link)))
            .filter(|rank| *rank > 0)
            .map(|rank| policy.levels()[rank].clone()),
        affiliations: affiliations.cloned().collect::<BTreeSet<_>>().into_iter().collect(),
        compartments: link.compartments.iter().filter(|it| claims.compartments.contains(it)).cloned().collect(),
        roles: Vec::new(),
    }
}

/// Adds what changes with the rest of the registry to the [`selectors`] of a subscription of this gateway's.
pub fn completed(
    interest: &Interest,
    Entry { meta, spec }: &SubscriptionEntry,
    snapshot: &Snapshot,
) -> Option<Interest> {
    let mut claims = claims_of(meta, snapshot)?;
    let policy = &snapshot.access.policy;
    let rank = |level: &Option<String>| policy.rank_of_clearance(level.as_deref());
    if spec.extras().up_to.is_some() && rank(&spec.extras().up_to) < rank(&claims.clearance) {
        claims.clearance.clone_from(&spec.extras().up_to);
    }
    let mirrored = |id| snapshot.sources.get(id)?.spec.mirrors.as_deref().cloned();
    let sources = spec.sources.as_ref().map(|ids| ids.iter().filter_map(mirrored).collect::<BTreeSet<RemoteSource>>());
    Some(Interest { claims, sources, label: Marking::clone(&snapshot.member_label(meta, spec)), ..interest.clone() })
}

/// One for each of its patterns. An administrator's sees all that the link carries.
pub fn of_composition(
    entry @ Entry { meta, spec }: &Entry<CompiledComposition>,
    link: &Claims,
    snapshot: &Snapshot,
) -> Vec<Interest> {
    let Some(own) = claims_of(meta, snapshot) else { return Vec::new() };
    let claims = if snapshot.access.is_owned_by_admin(meta) { link.clone() } else { own };
    let query = |pattern: &[Slot<HashedTerm>]| {
        let term = |(index, slot): (usize, &Slot<HashedTerm>)| match slot {
            Slot::Term(term) if !term.term().is_blank_node() => term.term().to_string(),
            _ => format!("?v{index}"),
        };
        format!("ASK {{ {} }}", pattern.iter().enumerate().map(term).collect::<Vec<_>>().join(" "))
    };
    let whole = Interest { claims, label: Marking::clone(&snapshot.composition_label(entry)), ..Interest::default() };
    spec.plan.required_patterns().map(|pattern| Interest { sparql: pattern.map(query), ..whole.clone() }).collect()
}
