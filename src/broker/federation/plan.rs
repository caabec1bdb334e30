//! The tidings that one peer should hold. They follow from the registry alone.
//!
//! A tiding that spreads names the gateways that it has been at, and goes to none of those. So it cannot keep itself alive round a
//! cycle. Gateways that do not lie beyond the link are left out of an interest, which in a tree leaves none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;
use indexmap::IndexMap;

use super::advertising::{self, Offers};
use super::cover::{Analysis, Candidate, Judge};
use super::interests;
use crate::engine::access::Reader;
use crate::engine::filter::PathRoot;
use crate::engine::routing::{AnyMember, Snapshot, SubscriptionEntry};
use crate::model::{
    Claims, Declaration, DeclarationBody, Fingerprint, Id, Interest, Json, Limits, Marking, Mode, Peer, Position,
    Presence, Result, Status, now,
};

/// Of one tiding, so many of the shortest paths are kept.
const MAX_PATHS: usize = 8;

type Via = BTreeSet<Id>;

pub struct Plan {
    /// By name, each with whether it is an interest. Those come last, and the greeting first.
    pub tidings: IndexMap<Fingerprint, (Json, bool)>,
    pub names: Arc<BTreeSet<Fingerprint>>,
    pub print: Fingerprint,
    /// Those of this gateway's interests that no advertisement fits.
    unadvertised: BTreeSet<Fingerprint>,
}

/// Why a subscription does not reach a peer.
pub enum Stay {
    Unheard,
    Mode,
    Label,
    Sources,
    Unadvertised,
    /// It is sent, and then asks of a source what only that source's own gateway knows.
    Producers,
}

/// What was slow to work out for the last plan.
#[derive(Default)]
pub struct Planner {
    /// By the subscription's version.
    selectors: HashMap<Position, Option<Arc<(Interest, Via)>>>,
    /// Under the knowledge with this fingerprint.
    analyses: (Fingerprint, HashMap<Fingerprint, Option<Arc<Analysis>>>),
}

/// One link, as the registry has it.
pub struct LinkView<'a> {
    snapshot: &'a Snapshot,
    limits: &'a Limits,
    own: &'a Id,
    node: &'a Id,
    peer: &'a Peer,
    link: Reader<'a>,
    claims: Claims,
    /// The peer, and the gateways that it reaches without this one.
    beyond: BTreeSet<&'a Id>,
}

/// Without the paths that hold a shorter one.
fn shortest(mut paths: Vec<Via>) -> Vec<Via> {
    paths.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    paths.into_iter().fold(Vec::new(), |mut kept, path| {
        if kept.len() < MAX_PATHS && !kept.iter().any(|shorter: &Via| shorter.is_subset(&path)) {
            kept.push(path);
        }
        kept
    })
}

fn without(all: Vec<Candidate>, is_left_out: impl Fn(usize) -> bool) -> Vec<Candidate> {
    all.into_iter().enumerate().filter(|(index, _)| !is_left_out(*index)).map(|(_, it)| it).collect()
}

/// Equal ones as one, by their fingerprint, with their [`shortest`] paths.
fn grouped<T: serde::Serialize>(all: impl IntoIterator<Item = (T, Via)>) -> BTreeMap<Fingerprint, (T, Vec<Via>)> {
    let mut groups = BTreeMap::new();
    for (one, via) in all {
        groups.entry(Fingerprint::of_json(&one)).or_insert((one, Vec::new())).1.push(via);
    }
    groups.into_iter().map(|(print, (one, paths))| (print, (one, shortest(paths)))).collect()
}

impl<'a> LinkView<'a> {
    pub fn new(snapshot: &'a Snapshot, own: &'a Id, node: &'a Id, limits: &'a Limits) -> Result<Self> {
        let queue = &snapshot.link_queue(node)?.meta;
        let peer = &snapshot.peers.require(node)?.spec;
        let link = snapshot.access.entry_reader(queue);
        let beyond = snapshot.declarations_of(node).presences().map(|it| &it.node).filter(|it| *it != own).collect();
        Ok(Self {
            snapshot,
            limits,
            own,
            node,
            peer,
            link,
            claims: interests::claims_of(queue, snapshot).unwrap_or_default(),
            beyond,
        })
    }

    fn passes(&self, label: &Marking) -> bool {
        self.link.passes(label)
    }

    /// The path of what has come from a peer, unless that keeps it from this link.
    fn onward(&self, from: &Id, via: &Via) -> Option<Via> {
        (from != self.node && !via.contains(self.node) && !via.contains(self.own))
            .then(|| via.iter().chain([from]).cloned().collect())
    }

    /// All but the interests.
    fn news(&self, location: Option<&str>) -> Vec<(DeclarationBody, Via)> {
        let snapshot = self.snapshot;
        let peer = self.peer;
        let location = location.filter(|_| peer.mode == Mode::Mobile).map(str::to_owned);
        let greeting = DeclarationBody::Greeting {
            lease: peer.lease().as_millis().try_into().unwrap_or(u64::MAX),
            since: peer.created.as_millisecond(),
            location,
        };
        let presence = Presence {
            node: self.own.clone(),
            knowledge: snapshot.knowledge_fingerprint(),
            wants_advertisements: peer.advertisements,
        };
        let advertises = snapshot.declarations_of(self.node).presences().any(|it| it.wants_advertisements);
        let offers = advertises.then(|| advertising::own(snapshot, self.limits)).into_iter().flatten();
        let own = [greeting, DeclarationBody::Presence(presence)].into_iter().chain(snapshot.catalogue(&self.link));
        let own = own.chain(offers.map(|it| DeclarationBody::Advertisement(it.into()))).map(|news| (news, Via::new()));
        let told = snapshot.declarations.iter().flat_map(|from| from.spec.iter().map(|it| (&from.meta.id, it)));
        let spreading =
            told.filter(|(_, it)| matches!(it.news, DeclarationBody::Presence(_) | DeclarationBody::Advertisement(_)));
        let others =
            spreading.filter_map(|(from, Declaration { news, via })| Some((news.clone(), self.onward(from, via)?)));
        let may_go = |(news, _): &(DeclarationBody, Via)| {
            if let DeclarationBody::Advertisement(it) = news { advertises && self.passes(&it.label) } else { true }
        };
        own.chain(others).filter(may_go).collect()
    }

    /// An interest as it would cross.
    fn admit(&self, interest: Interest) -> Result<Interest, Stay> {
        let sources = interest
            .sources
            .map(|all| all.into_iter().filter(|it| self.beyond.contains(&it.node)).collect::<BTreeSet<_>>());
        match &sources {
            _ if !interest.mode.includes(self.peer.mode) => Err(Stay::Mode),
            _ if !self.passes(&interest.label) => Err(Stay::Label),
            // Until then it is not known what covers what.
            _ if !self.beyond.contains(self.node) => Err(Stay::Unheard),
            Some(sources) if sources.is_empty() => Err(Stay::Sources),
            _ => Ok(Interest {
                claims: interests::within(&interest.claims, &self.claims, &self.snapshot.access.policy),
                sources,
                ..interest
            }),
        }
    }

    /// A subscription's interest as it would cross, with its path. A peer's is held to the claims of the link that it came by.
    fn of_subscription(&self, entry: &SubscriptionEntry, (interest, via): &(Interest, Via)) -> Option<(Interest, Via)> {
        let snapshot = self.snapshot;
        let Some(from) = entry.meta.owner.peer() else {
            return Some((self.admit(interests::completed(interest, entry, snapshot)?).ok()?, Via::new()));
        };
        let via = self.onward(&from, via)?.into_iter().filter(|it| self.beyond.contains(it)).collect();
        let queue = &snapshot.link_queue(&from).ok()?.meta;
        if !snapshot.access.entry_reader(queue).passes(&entry.meta.label) {
            return None;
        }
        let claims =
            interests::within(&interest.claims, &interests::claims_of(queue, snapshot)?, &snapshot.access.policy);
        Some((self.admit(Interest { claims, label: Marking::clone(&entry.meta.label), ..interest.clone() }).ok()?, via))
    }

    /// Why one of this gateway's subscriptions gets nothing over the link, if it does not. One that is covered does.
    pub fn stay(&self, entry: &SubscriptionEntry, plan: &Plan) -> Option<Stay> {
        let (interest, _) = interests::selectors(entry, self.limits).filter(|_| !entry.meta.owner.is_peer())?;
        match self.admit(interests::completed(&interest, entry, self.snapshot)?) {
            Ok(interest) if plan.unadvertised.contains(&Fingerprint::of_json(&interest)) => Some(Stay::Unadvertised),
            Ok(_) => {
                let reads_them = entry
                    .spec
                    .paths()
                    .iter()
                    .any(|it| it.mentions(PathRoot::Source) || it.mentions(PathRoot::Publisher));
                (reads_them || entry.spec.plan.producer.is_some()).then_some(Stay::Producers)
            }
            Err(stay) => Some(stay),
        }
    }
}

impl Planner {
    fn interests(&mut self, view @ LinkView { snapshot, limits, .. }: &LinkView<'_>) -> Vec<(Interest, Via)> {
        let mut earlier = std::mem::take(&mut self.selectors);
        let mut all = Vec::new();
        let now = now();
        for entry in snapshot.subscriptions.table.iter().filter(|it| it.spec.status(now) == Status::Active) {
            let version = entry.meta.position;
            let selectors =
                earlier.remove(&version).unwrap_or_else(|| interests::selectors(entry, limits).map(Arc::new));
            all.extend(selectors.as_ref().and_then(|it| view.of_subscription(entry, it)));
            self.selectors.insert(version, selectors);
        }
        let needed =
            snapshot.compositions.table.iter().flat_map(|it| interests::of_composition(it, &view.claims, snapshot));
        all.extend(needed.filter_map(|interest| Some((view.admit(interest).ok()?, Via::new()))));
        all
    }

    /// The interests that may cross, once for each of their paths, and the fingerprints of those that no advertisement fits.
    fn candidates(
        &mut self,
        view: &LinkView<'_>,
        judge: Judge<'_>,
        knowledge: Fingerprint,
    ) -> (Vec<Candidate>, BTreeSet<Fingerprint>) {
        let LinkView { snapshot, limits, peer, node, .. } = *view;
        let told = snapshot.declarations_of(node);
        let advertisements = told
            .iter()
            .filter_map(|it| if let DeclarationBody::Advertisement(it) = &it.news { Some(&**it) } else { None });
        let offers = peer.advertisements.then(|| Offers::new(advertisements, snapshot, limits));

        let (basis, mut earlier) = std::mem::replace(&mut self.analyses, (knowledge, HashMap::new()));
        let mut candidates = Vec::new();
        let mut unadvertised = BTreeSet::new();
        for (print, (interest, paths)) in grouped(self.interests(view)) {
            let known = earlier.remove(&print).filter(|_| basis == knowledge);
            let analysis = known.unwrap_or_else(|| Analysis::of(&interest, limits).ok().map(Arc::new));
            self.analyses.1.insert(print, analysis.clone());
            let first = Candidate { interest, via: Via::new(), analysis };
            if offers.as_ref().is_some_and(|offers| !offers.may_match(&first, judge, snapshot)) {
                unadvertised.insert(print);
                continue;
            }
            candidates.extend(paths.into_iter().map(|via| Candidate {
                interest: first.interest.clone(),
                via,
                analysis: first.analysis.clone(),
            }));
        }
        (candidates, unadvertised)
    }

    /// `location` is this gateway's own.
    pub fn plan(&mut self, view: &LinkView<'_>, location: Option<&str>) -> Plan {
        let LinkView { snapshot, limits, peer, node, .. } = *view;
        let knowledge = snapshot.knowledge_fingerprint();
        let is_shared = snapshot.declarations_of(node).presences().all(|it| it.knowledge == knowledge);
        let judge =
            Judge { policy: &snapshot.access.policy, knowledge: is_shared.then_some(&snapshot.knowledge), limits };
        let (candidates, unadvertised) = self.candidates(view, judge, knowledge);
        let covered = judge.covered(&candidates);
        let mut candidates = without(candidates, |index| covered[index]);
        if peer.merge {
            let (wide, members): (Vec<_>, Vec<_>) = judge.merged(&candidates).into_iter().unzip();
            let members: BTreeSet<_> = members.into_iter().flatten().collect();
            candidates = without(candidates, |index| members.contains(&index));
            candidates.extend(wide);
        }

        let mut news: Vec<_> = grouped(view.news(location)).into_values().collect();
        news.sort_by_key(|(news, _)| !matches!(news, DeclarationBody::Greeting { .. }));
        let news = news
            .into_iter()
            .flat_map(|(news, paths)| paths.into_iter().map(move |via| Declaration { news: news.clone(), via }));
        let interests = candidates
            .into_iter()
            .map(|it| Declaration { news: DeclarationBody::Interest(it.interest.into()), via: it.via });
        let written = news
            .chain(interests)
            .map(|tiding| (Json::new(&tiding), matches!(tiding.news, DeclarationBody::Interest(_))));
        let tidings: IndexMap<_, _> = written.map(|written| (Fingerprint::of(written.0.text()), written)).collect();
        let names: BTreeSet<_> = tidings.keys().copied().collect();
        Plan { tidings, print: Fingerprint::of_set(&names), names: names.into(), unadvertised }
    }
}
