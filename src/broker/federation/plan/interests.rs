//! Turns subscriptions and compositions into interests.
//!
//! An interest matches every event that its subscription does, and may match more. It leaves out who subscribes, and
//! whatever the subscription asks about parties. That is safe, as each event is matched anew where it arrives.

use std::collections::BTreeSet;

use super::Via;
use crate::engine::access::Policy;
use crate::engine::filter::{ParseContext, without_party_conditions};
use crate::engine::graph::{HashedTerm, Slot};
use crate::engine::matching::ContainmentQuery;
use crate::engine::routing::{CompiledComposition, Snapshot, SubscriptionEntry};
use crate::model::{
    BoundTerm, Claims, Declaration, DeclarationBody, Entry, EntryMetadata, Id, Interest, Limits, Marking, Profile,
    RemoteSource, is_subset,
};

/// A filter without its conditions on parties.
#[derive(Default)]
pub struct AnonymousFilter {
    pub text: Option<String>,
    /// The fuzzy terms that it still names.
    pub terms: Vec<BoundTerm>,
}

/// Removes a filter's conditions on parties and joins. If that cannot be done, the result has no filter, which only asks for
/// more.
pub fn anonymous_filter(
    text: Option<&str>,
    vocabulary: Option<&Id>,
    joins: &[&str],
    profile: &Profile,
    limits: &Limits,
) -> AnonymousFilter {
    let names = profile.names.iter().cloned().collect();
    let context = ParseContext { vocabulary, names: &names, terms: &profile.terms, joins, limits };
    let Some(Ok((text, filter))) = text.map(|text| without_party_conditions(text, context)) else {
        return AnonymousFilter::default();
    };
    let terms = profile.terms.iter().filter(|term| filter.names_fuzzy_term(term)).cloned().collect();
    AnonymousFilter { text: Some(text), terms }
}

/// The part of an interest that depends only on the subscription: what it asks of an event. It is slow to work out.
///
/// For a subscription that was made of a peer's interest, it is that whole interest, with the path that it has come by.
pub fn event_conditions(Entry { spec, .. }: &SubscriptionEntry, limits: &Limits) -> Option<(Interest, Via)> {
    let extras = spec.extras();
    if let Some(text) = &extras.declaration {
        let Declaration { body: DeclarationBody::Interest(interest), via } = Declaration::parse(text)? else {
            return None;
        };
        return Some((*interest, via));
    }
    let is_narrowed = !spec.plan.needs_failing_records();
    let filter = spec.filter.as_deref().filter(|_| is_narrowed).or(spec.plan.filter.as_ref().map(|_| "TRUE"));
    let joins = Vec::from_iter(extras.join.keys().map(String::as_str));
    let AnonymousFilter { text: filter, terms } =
        anonymous_filter(filter, spec.vocabulary.as_ref(), &joins, &spec.profile, limits);
    let interest = Interest {
        vocabulary: spec.vocabulary.clone(),
        filter,
        terms,
        sparql: spec
            .sparql
            .as_deref()
            .filter(|_| is_narrowed)
            .and_then(|text| ContainmentQuery::canonical_text(text, limits).ok()),
        topic: spec.topic.as_deref().map(str::to_owned),
        xpath: extras.xpath.clone().filter(|_| is_narrowed),
        namespaces: extras
            .xpath
            .as_ref()
            .filter(|_| is_narrowed)
            .map(|_| extras.namespaces.clone())
            .unwrap_or_default(),
        area: spec.plan.area.as_ref().filter(|_| is_narrowed).map(ToString::to_string),
        // With a pattern or an alert, `max_age` limits the age of what it sends. Its records may be older, so the peer must send those too.
        max_age: extras
            .max_age
            .filter(|_| !spec.plan.is_processed())
            .and_then(|age| age.milliseconds().ok()?.try_into().ok()),
        mode: extras.mode,
        wants_repeats: spec.plan.reads_repeats(),
        ..Interest::default()
    };
    Some((interest, Via::new()))
}

/// The claims that an entry acts with, or `None` if its owner is suspended or has lost the role for it.
pub fn active_claims(meta: &EntryMetadata, snapshot: &Snapshot) -> Option<Claims> {
    snapshot.access.entry_reader(meta).is_active().then(|| snapshot.access.entry_claims(meta))
}

/// Claims that hold no more than the link's, and still pass every label that both `claims` and the link pass.
pub fn cap_claims(claims: &Claims, link: &Claims, policy: &Policy) -> Claims {
    let rank = |it: &Claims| policy.rank_of_clearance(it.clearance.as_deref());
    // The intersection would be too little: a label may be releasable to one affiliation of each side.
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

/// Completes the [`event_conditions`] of a local subscription with what depends on other entries: claims, sources and
/// label.
pub fn complete_interest(
    interest: &Interest,
    Entry { meta, spec }: &SubscriptionEntry,
    snapshot: &Snapshot,
) -> Option<Interest> {
    let mut claims = active_claims(meta, snapshot)?;
    let policy = &snapshot.access.policy;
    let rank = |level: &Option<String>| policy.rank_of_clearance(level.as_deref());
    if spec.extras().up_to.is_some() && rank(&spec.extras().up_to) < rank(&claims.clearance) {
        claims.clearance.clone_from(&spec.extras().up_to);
    }
    let mirrored = |id| snapshot.sources.get(id)?.spec.mirrors.as_deref().cloned();
    let sources = spec.sources.as_ref().map(|ids| ids.iter().filter_map(mirrored).collect::<BTreeSet<RemoteSource>>());
    Some(Interest { claims, sources, label: Marking::clone(&snapshot.member_label(meta, spec)), ..interest.clone() })
}

/// One interest for each of a composition's patterns. An administrator's composition has all of the link's claims.
pub fn of_composition(
    entry @ Entry { meta, spec }: &Entry<CompiledComposition>,
    link: &Claims,
    snapshot: &Snapshot,
) -> Vec<Interest> {
    let Some(own) = active_claims(meta, snapshot) else { return Vec::new() };
    let claims = if snapshot.access.is_owned_by_admin(meta) { link.clone() } else { own };
    let query = |pattern: &[Slot<HashedTerm>]| {
        let term = |(index, slot): (usize, &Slot<HashedTerm>)| match slot {
            Slot::Term(term) if !term.term().is_blank_node() => term.term().to_string(),
            _ => format!("?v{index}"),
        };
        format!("ASK {{ {} }}", pattern.iter().enumerate().map(term).collect::<Vec<_>>().join(" "))
    };
    let common = Interest { claims, label: Marking::clone(&snapshot.composition_label(entry)), ..Interest::default() };
    spec.plan.required_patterns().map(|pattern| Interest { sparql: pattern.map(query), ..common.clone() }).collect()
}
