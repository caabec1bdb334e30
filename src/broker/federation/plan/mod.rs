//! Works out the declarations that one peer should hold: its *plan*.
//!
//! A plan follows from the registry alone. So nothing has to be remembered about what was sent, and a lost message or a
//! restored database heals by itself. It is made in these steps:
//!
//! 1. Each active subscription and composition becomes an [interest](interests), which says what it wants but not who
//!    wants it. Those that may not cross the link are left out ([`view`]).
//! 2. If the link uses [advertisements](advertising), interests that no source beyond it could match are left out.
//! 3. Interests that another one [covers](covering) are left out.
//! 4. If the link has `merge`, interests in related classes are [merged](merging) into one.
//! 5. The other declarations are added: the greeting, presences, advertisements and the fingerprints of documents.
//!
//! A declaration that spreads through the network lists the gateways that it has been at (its [`Via`]), and goes to
//! none of them again. So it cannot keep itself alive round a cycle. In an interest, that list is cut down to the
//! gateways that lie beyond the link, which in a tree leaves none.
//!
//! Planning is CPU work with no I/O, and runs on a worker thread. Each link has one [`Planner`], behind a mutex.

mod advertising;
mod covering;
mod interests;
mod merging;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;
use indexmap::IndexMap;

use self::advertising::Offers;
use self::covering::{Candidate, CompiledInterest, CoverChecker};
pub use self::view::{LinkView, Obstacle};
use crate::model::{Declaration, DeclarationBody, Fingerprint, Id, Interest, Json, Position, Status, now};

/// A declaration that has come by several paths is passed on with no more than this many, the shortest first.
const MAX_PATHS: usize = 8;

/// The gateways that a declaration has been at.
type Via = BTreeSet<Id>;

/// The declarations that a peer should hold.
pub struct Plan {
    /// By their fingerprints, in the order of sending: the greeting is first, and the interests are last.
    pub declarations: IndexMap<Fingerprint, PlannedDeclaration>,
    /// The keys of `declarations`, as a set.
    pub fingerprints: Arc<BTreeSet<Fingerprint>>,
    /// The fingerprint of that set, which the peer's receipts have once it is up to date.
    pub set_fingerprint: Fingerprint,
    /// The fingerprints of the interests that were left out because no advertisement could match them.
    pub unadvertised: BTreeSet<Fingerprint>,
}

/// A declaration as it is sent.
pub struct PlannedDeclaration {
    pub text: Json,
    pub is_interest: bool,
}

/// Makes one link's plans, and caches what was slow to work out for the last one.
#[derive(Default)]
pub struct Planner {
    /// The result of [`interests::event_conditions`], by the subscription's version.
    event_conditions: HashMap<Position, Option<Arc<(Interest, Via)>>>,
    /// The compiled interests, by fingerprint. `None` means that the interest does not compile.
    compiled: HashMap<Fingerprint, Option<Arc<CompiledInterest>>>,
    /// The fingerprint of the knowledge for which `compiled` holds.
    knowledge: Fingerprint,
}

/// The interests that may cross a link, before covering.
#[derive(Default)]
struct Selection {
    /// An interest is here once for each of its paths.
    candidates: Vec<Candidate>,
    unadvertised: BTreeSet<Fingerprint>,
}

/// Equal values that have come by different paths.
struct Group<T> {
    value: T,
    paths: Vec<Via>,
}

impl Planner {
    /// Makes the plan for one link. `location` is where this gateway is.
    pub fn plan(&mut self, view: &LinkView<'_>, location: Option<&str>) -> Plan {
        let LinkView { snapshot, limits, peer, node, .. } = *view;
        let knowledge = snapshot.knowledge_fingerprint();
        let is_shared = snapshot.declarations_of(node).presences().all(|it| it.knowledge == knowledge);
        // The fingerprint says nothing of tables, or of labelled knowledge.
        let has_more =
            snapshot.knowledge_sources().any(|source| view.reader.passes(&snapshot.source_event_label(source)))
                || !snapshot.knowledge.labels_passed_by(&view.reader).is_empty();
        let shared_knowledge = (is_shared && !has_more).then_some(&**snapshot.knowledge.common());
        let checker = CoverChecker { policy: &snapshot.access.policy, knowledge: shared_knowledge, limits };

        let Selection { candidates, unadvertised } = self.select(view, checker, knowledge);
        let is_covered = checker.find_covered(&candidates);
        let mut candidates = without(candidates, |index| is_covered[index]);
        if peer.merge {
            let mergers = checker.merge(&candidates);
            let members: BTreeSet<_> = mergers.iter().flat_map(|merger| &merger.members).copied().collect();
            candidates = without(candidates, |index| members.contains(&index));
            candidates.extend(mergers.into_iter().map(|merger| merger.wide));
        }

        let mut others: Vec<_> = group_by_value(view.declarations_beside_interests(location)).into_values().collect();
        others.sort_by_key(|group| !matches!(group.value, DeclarationBody::Greeting { .. }));
        let others = others.into_iter().flat_map(|Group { value, paths }| {
            paths.into_iter().map(move |via| Declaration { body: value.clone(), via })
        });
        let interests = candidates
            .into_iter()
            .map(|it| Declaration { body: DeclarationBody::Interest(it.interest.into()), via: it.via });
        Plan::new(others.chain(interests), unadvertised)
    }

    /// Compiles the interests that may cross the link, and sets aside those that no advertisement could match.
    fn select(&mut self, view: &LinkView<'_>, checker: CoverChecker<'_>, knowledge: Fingerprint) -> Selection {
        let LinkView { snapshot, limits, peer, node, .. } = *view;
        let advertisements = snapshot
            .declarations_of(node)
            .iter()
            .filter_map(|it| if let DeclarationBody::Advertisement(it) = &it.body { Some(&**it) } else { None });
        let offers = peer.advertisements.then(|| Offers::new(advertisements, snapshot, limits));

        let mut cached = std::mem::take(&mut self.compiled);
        if std::mem::replace(&mut self.knowledge, knowledge) != knowledge {
            cached.clear();
        }
        let mut selection = Selection::default();
        for (fingerprint, Group { value: interest, paths }) in group_by_value(self.interests(view)) {
            let compile = || CompiledInterest::new(&interest, limits).ok().map(Arc::new);
            let compiled = cached.remove(&fingerprint).unwrap_or_else(compile);
            self.compiled.insert(fingerprint, compiled.clone());
            let candidate = Candidate { interest, via: Via::new(), compiled };
            if offers.as_ref().is_some_and(|offers| !offers.may_match(&candidate, checker, snapshot)) {
                selection.unadvertised.insert(fingerprint);
                continue;
            }
            selection.candidates.extend(paths.into_iter().map(|via| Candidate { via, ..candidate.clone() }));
        }
        selection
    }

    /// The interests of all subscriptions and compositions, as they would cross the link.
    fn interests(&mut self, view: &LinkView<'_>) -> Vec<(Interest, Via)> {
        let LinkView { snapshot, limits, .. } = *view;
        let mut cached = std::mem::take(&mut self.event_conditions);
        let mut all = Vec::new();
        let now = now();
        for entry in snapshot.subscriptions.table.iter().filter(|it| it.spec.status(now) == Status::Active) {
            let version = entry.meta.position;
            let event_conditions =
                cached.remove(&version).unwrap_or_else(|| interests::event_conditions(entry, limits).map(Arc::new));
            all.extend(event_conditions.as_ref().and_then(|it| view.subscription_interest(entry, it)));
            self.event_conditions.insert(version, event_conditions);
        }
        let of_compositions =
            snapshot.compositions.table.iter().flat_map(|it| interests::of_composition(it, &view.claims, snapshot));
        all.extend(of_compositions.filter_map(|interest| Some((view.restrict(interest).ok()?, Via::new()))));
        all
    }
}

impl Plan {
    fn new(declarations: impl Iterator<Item = Declaration>, unadvertised: BTreeSet<Fingerprint>) -> Self {
        let encode = |declaration: Declaration| {
            let text = Json::new(&declaration);
            let is_interest = matches!(declaration.body, DeclarationBody::Interest(_));
            (Fingerprint::of(text.text()), PlannedDeclaration { text, is_interest })
        };
        let declarations: IndexMap<_, _> = declarations.map(encode).collect();
        let fingerprints: BTreeSet<_> = declarations.keys().copied().collect();
        let set_fingerprint = Fingerprint::of_set(&fingerprints);
        Self { declarations, fingerprints: fingerprints.into(), set_fingerprint, unadvertised }
    }
}

fn without(all: Vec<Candidate>, is_left_out: impl Fn(usize) -> bool) -> Vec<Candidate> {
    all.into_iter().enumerate().filter(|(index, _)| !is_left_out(*index)).map(|(_, it)| it).collect()
}

/// Groups equal values by their fingerprint, and keeps the [shortest paths](shortest_paths) of each.
fn group_by_value<T: serde::Serialize>(all: impl IntoIterator<Item = (T, Via)>) -> BTreeMap<Fingerprint, Group<T>> {
    let mut groups = BTreeMap::new();
    for (value, via) in all {
        groups.entry(Fingerprint::of_json(&value)).or_insert(Group { value, paths: Vec::new() }).paths.push(via);
    }
    for group in groups.values_mut() {
        group.paths = shortest_paths(std::mem::take(&mut group.paths));
    }
    groups
}

/// Drops each path that contains a shorter one, as a declaration with the shorter path spreads at least as far.
fn shortest_paths(mut paths: Vec<Via>) -> Vec<Via> {
    paths.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    paths.into_iter().fold(Vec::new(), |mut kept, path| {
        if kept.len() < MAX_PATHS && !kept.iter().any(|shorter: &Via| shorter.is_subset(&path)) {
            kept.push(path);
        }
        kept
    })
}
