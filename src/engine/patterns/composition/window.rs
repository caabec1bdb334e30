//! The sliding window of a composition: the events that it holds, and which of them support each fact.
//!
//! An event in the window is a [`Member`]. Members are grouped into classes by their [`AccessRestriction`]. One ordered
//! set has an entry for each fact and each member that supports it, sorted by fact, class and time. So a range scan
//! answers "which member of this class supported this fact most recently?".
//!
//! A window has one owner. Its only lock is on a cache.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::{HashMap, HashSet};

use super::facts::{FactId, FactSet, FormId, Quad};
use super::plan::{CompositionKnowledge, CompositionPlan};
use crate::engine::access::Policy;
use crate::engine::graph::vocabulary::iri;
use crate::engine::graph::{HashedTerm, Scope};
use crate::engine::patterns::{InputState, InputStates, LabelRank};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::scalar::{Number, Scalar};
use crate::model::collections::hash;
use crate::model::{Event, Id, Label, Limits, Lineage, Mode, Position, Priority, Result, Timestamp};

/// Estimates of memory use, for [`Window::bytes`].
const BYTES_PER_MEMBER: usize = 500;
const BYTES_PER_ANCESTOR: usize = 100;
const BYTES_PER_SUPPORT: usize = 60;

/// What restricts who may read an event, or a composite that is made from it.
#[derive(Clone, Default)]
pub struct AccessRestriction {
    pub label: Label,
    /// The sources whose constraints, or whose publishers' constraints, apply to it.
    pub constraining_sources: BTreeSet<Id>,
}

impl AccessRestriction {
    /// The restriction on something that is derived from both.
    pub(super) fn joined(&self, other: &Self, policy: &Policy) -> Self {
        Self {
            label: policy.join(&self.label, &other.label),
            constraining_sources: &self.constraining_sources | &other.constraining_sources,
        }
    }

    /// Whether everyone who passes this restriction also passes `other`.
    pub(super) fn covers(&self, other: &Self, policy: &Policy) -> bool {
        self.constraining_sources.is_superset(&other.constraining_sources) && policy.covers(&self.label, &other.label)
    }
}

/// Identifies a member. An event that entails more under labelled knowledge is a member once for each such view, under
/// that view's label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId {
    /// The position of the event's input.
    pub position: Position,
    /// It is 0 for the common knowledge.
    pub variant: usize,
}

impl From<Position> for MemberId {
    fn from(position: Position) -> Self {
        Self { position, variant: 0 }
    }
}

/// What a composition's rule can use of an event, under one view of the knowledge.
#[derive(Clone, Default)]
pub struct EventFacts {
    pub facts: Vec<(FormId, Quad)>,
    confidence: Option<Number>,
}

impl EventFacts {
    /// Whether these have all the facts of `other`.
    pub fn include(&self, other: &Self) -> bool {
        let own: HashSet<_> = self.facts.iter().collect();
        other.facts.iter().all(|fact| own.contains(fact))
    }
}

/// An event that is offered to a window.
pub struct WindowArrival<'a> {
    pub id: MemberId,
    pub event: &'a Event,
    pub facts: EventFacts,
    pub restriction: AccessRestriction,
}

/// An event in the window.
#[derive(Clone)]
pub struct Member {
    pub(super) key: MemberId,
    pub id: Id,
    pub time: Timestamp,
    pub expires: Option<Timestamp>,
    pub priority: Priority,
    pub mode: Mode,
    pub confidence: Option<Number>,
    pub lineage: Arc<Lineage>,
    /// When it leaves the window, in milliseconds since the epoch.
    end: i64,
    /// A digest of its access restriction, which is its key in the window's `classes`.
    pub(super) class: u64,
    /// The facts that it supports, sorted.
    pub(super) facts: Box<[FactId]>,
}

/// The members that have the same access restriction.
pub(super) struct RestrictionClass {
    pub restriction: AccessRestriction,
    /// The `end` and the id of each member of the class.
    by_expiry: BTreeSet<(i64, MemberId)>,
}

/// The state of one running composition.
pub struct Window {
    pub(super) plan: Arc<CompositionPlan>,
    /// The common knowledge, with the composition's own.
    pub knowledge: Arc<Knowledge>,
    /// The same for other views, each with the view that it was made from.
    labelled_knowledge: Mutex<Vec<(Arc<Knowledge>, Arc<Knowledge>)>>,
    /// The highest variant that any member has had.
    max_variant: usize,
    /// The memory of the composition's own knowledge.
    knowledge_bytes: usize,
    pub(super) facts: FactSet,
    pub(super) members: HashMap<MemberId, Member>,
    pub(super) classes: HashMap<u64, RestrictionClass>,
    /// Which members support which facts.
    supports: BTreeSet<Support>,
    /// The `end` and the id of each member.
    by_expiry: BTreeSet<(i64, MemberId)>,
    /// The latest event time that any member has had, in milliseconds since the epoch.
    pub(super) latest: i64,
    bytes: usize,
}

/// Says that a member states or entails a fact. The order of the fields is the order of sorting.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Support {
    fact: FactId,
    class: u64,
    /// The member's event time, in milliseconds since the epoch.
    time: i64,
    member: MemberId,
}

impl Support {
    fn first(fact: FactId, class: u64, time: i64) -> Self {
        Self { fact, class, time, member: Position(i64::MIN).into() }
    }

    fn last(fact: FactId, class: u64, time: i64) -> Self {
        Self { fact, class, time, member: Position(i64::MAX).into() }
    }
}

/// The lowest confidence that the event states, if it states any.
fn confidence(entailed: &Entailed) -> Option<Number> {
    let view = entailed.view();
    thread_local! {
        static NAMES: [HashedTerm; 2] = [iri("urn:infod:confidence"), iri("urn:infod:field:confidence")];
    }
    let predicates = NAMES.with(|names| names.each_ref().map(|name| view.find(name)));
    let stated =
        predicates.into_iter().flatten().flat_map(|predicate| view.matching([None, Some(predicate), None], Scope::Top));
    let values = stated.filter_map(|[.., value]| Scalar::of_term(view.value_of(value)?));
    values
        .filter_map(
            |value| if let Scalar::Number(number) = value.interpreted().into_owned() { Some(number) } else { None },
        )
        .min()
}

impl Member {
    fn size(&self) -> usize {
        BYTES_PER_MEMBER + BYTES_PER_ANCESTOR * self.lineage.ancestors.len() + BYTES_PER_SUPPORT * self.facts.len()
    }

    fn support(&self, fact: FactId) -> Support {
        Support { fact, class: self.class, time: self.time.as_millisecond(), member: self.key }
    }
}

impl Window {
    /// An empty window.
    pub fn new(plan: Arc<CompositionPlan>, CompositionKnowledge { knowledge, bytes }: CompositionKnowledge) -> Self {
        Self {
            plan,
            knowledge,
            labelled_knowledge: Mutex::default(),
            max_variant: 0,
            knowledge_bytes: bytes,
            facts: FactSet::default(),
            members: HashMap::new(),
            classes: HashMap::new(),
            supports: BTreeSet::new(),
            by_expiry: BTreeSet::new(),
            latest: i64::MIN,
            bytes: 0,
        }
    }

    /// Goes on under other facts, and returns whether it can. The members keep what they have entailed. It cannot if the
    /// composition has knowledge of its own, which must be laid over those facts anew.
    pub fn move_onto(&mut self, common: &Arc<Knowledge>) -> bool {
        if !self.has_own_knowledge() {
            self.knowledge = Arc::clone(common);
        }
        !self.has_own_knowledge()
    }

    pub fn has_own_knowledge(&self) -> bool {
        self.plan.has_own_knowledge()
    }

    /// A view of the labelled knowledge, with the composition's own.
    pub fn knowledge_over(&self, view: &Arc<Knowledge>, limits: &Limits) -> Result<Arc<Knowledge>> {
        if !self.plan.has_own_knowledge() {
            return Ok(Arc::clone(view));
        }
        let mut known = self.labelled_knowledge.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, extended)) = known.iter().find(|(from, _)| Arc::ptr_eq(from, view)) {
            return Ok(Arc::clone(extended));
        }
        let extended = self.plan.extend(view, limits.window_bytes / 2, limits)?.knowledge;
        known.push((Arc::clone(view), Arc::clone(&extended)));
        Ok(extended)
    }

    /// What the rule can use of an event. `source` is the URL of the event's source.
    pub fn facts_of(&self, event: &Event, entailed: &Entailed, source: &str) -> EventFacts {
        EventFacts { facts: self.plan.facts(event, entailed, source), confidence: confidence(entailed) }
    }

    /// Roughly how much memory the window takes, including the composition's own knowledge.
    pub fn bytes(&self) -> usize {
        self.bytes + self.facts.bytes + self.knowledge_bytes
    }

    /// When the next member expires, in milliseconds since the epoch.
    pub fn next_deadline(&self) -> Option<i64> {
        self.by_expiry.first().map(|(end, _)| *end)
    }

    /// Adds an event, and returns whether it did. An event is left out if it has nothing that the rule asks for, or if
    /// it has already expired.
    pub fn add(&mut self, WindowArrival { id, event, facts, restriction }: WindowArrival<'_>) -> bool {
        let arrived = event.received.as_millisecond();
        let end = (arrived + self.plan.window).min(event.expires.map_or(i64::MAX, Timestamp::as_millisecond));
        let EventFacts { facts: quads, confidence } = facts;
        if quads.is_empty() || end <= arrived {
            return false;
        }
        let facts: BTreeSet<_> = quads.into_iter().map(|(form, quad)| self.facts.intern(form, quad)).collect();
        let member = Member {
            key: id,
            id: event.id.clone(),
            time: event.time,
            expires: event.expires,
            mode: event.mode,
            priority: event.priority,
            confidence,
            lineage: event.lineage_to_pass_on(),
            end,
            class: hash((restriction.label.json(), &restriction.constraining_sources)),
            facts: facts.into_iter().collect(),
        };
        self.insert(member, restriction);
        true
    }

    fn insert(&mut self, member: Member, restriction: AccessRestriction) {
        let Member { key, end, time, .. } = member;
        self.max_variant = self.max_variant.max(key.variant);
        self.supports.extend(member.facts.iter().map(|fact| member.support(*fact)));
        self.classes
            .entry(member.class)
            .or_insert(RestrictionClass { restriction, by_expiry: BTreeSet::new() })
            .by_expiry
            .insert((end, key));
        self.by_expiry.insert((end, key));
        self.latest = self.latest.max(time.as_millisecond());
        self.bytes += member.size();
        self.members.insert(key, member);
    }

    fn variants(&self, position: Position) -> impl Iterator<Item = MemberId> + use<> {
        (0..=self.max_variant).map(move |variant| MemberId { position, variant })
    }

    /// Removes the event of an input.
    pub fn remove(&mut self, position: Position, input_states: &mut InputStates) {
        self.variants(position).for_each(|key| self.remove_member(key, input_states));
    }

    /// Removes a member, and the facts that only it supported.
    fn remove_member(&mut self, key: MemberId, input_states: &mut InputStates) {
        let Some(member) = self.members.remove(&key) else { return };
        for &fact in &member.facts {
            self.supports.remove(&member.support(fact));
            if self.classes_of(fact).next().is_none() {
                self.facts.remove(fact);
            }
        }
        self.by_expiry.remove(&(member.end, key));
        if let Some(class) = self.classes.get_mut(&member.class) {
            class.by_expiry.remove(&(member.end, key));
            if class.by_expiry.is_empty() {
                self.classes.remove(&member.class);
            }
        }
        self.bytes -= member.size();
        if !self.variants(key.position).any(|other| self.members.contains_key(&other)) {
            input_states.insert(key.position, InputState::Dropped);
        }
    }

    /// Removes the members that have expired by `now`.
    pub fn advance_time(&mut self, now: Timestamp, input_states: &mut InputStates) {
        while let Some(&(_, key)) = self.by_expiry.first().filter(|(end, _)| *end <= now.as_millisecond()) {
            self.remove_member(key, input_states);
        }
    }

    /// The highest rank among the members' labels. `None` if the window is empty.
    pub fn eviction_rank(&self, policy: &Policy) -> Option<LabelRank> {
        self.classes.values().map(|class| LabelRank::of(&class.restriction.label, policy)).max()
    }

    /// Removes one member early to free memory, and returns its label.
    ///
    /// It starts at the largest class, and moves on to the largest strictly more restricted class for as long as there
    /// is one. It then removes the member of that class that would expire first. So no event is evicted to make room
    /// for one that its readers may not see.
    pub fn evict(&mut self, policy: &Policy, input_states: &mut InputStates) -> Option<Label> {
        let largest_class = |below: Option<&RestrictionClass>| {
            let is_above = |class: &&RestrictionClass| {
                below.is_none_or(|it| {
                    class.restriction.covers(&it.restriction, policy)
                        && !it.restriction.covers(&class.restriction, policy)
                })
            };
            self.classes.values().filter(is_above).max_by_key(|class| class.by_expiry.len())
        };
        let class = std::iter::successors(largest_class(None), |class| largest_class(Some(class))).last()?;
        let label = class.restriction.label.clone();
        let &(_, key) = class.by_expiry.first()?;
        self.remove_member(key, input_states);
        Some(label)
    }

    /// Ever smaller copies of the window, which leave out members that are more restricted than the one with this key.
    /// The first copy lacks the highest classification, the second also lacks the one below it, and so on. The last
    /// holds only what all that member's readers may see. The caller retries a firing on these when it has overrun its
    /// budget.
    pub fn less_restricted_copies<'a>(
        &'a self,
        key: MemberId,
        policy: &Policy,
    ) -> impl Iterator<Item = Self> + use<'a> {
        let own = self.members.get(&key).map(|member| &self.classes[&member.class].restriction);
        let level = |restriction: &AccessRestriction| LabelRank::of(&restriction.label, policy).level;
        let classes_where = |is_visible: &dyn Fn(&AccessRestriction) -> bool| -> HashSet<u64> {
            self.classes.iter().filter(|(_, class)| is_visible(&class.restriction)).map(|(digest, _)| *digest).collect()
        };
        let levels: BTreeSet<_> = self.classes.values().map(|class| level(&class.restriction)).collect();
        let ceilings = levels.into_iter().rev().filter(|ceiling| own.is_some_and(|own| level(own) <= *ceiling));
        let mut views: Vec<_> = ceilings.map(|ceiling| classes_where(&|other| level(other) <= ceiling)).collect();
        views.extend(own.map(|own| classes_where(&|other| own.covers(other, policy))));
        views.dedup();
        views
            .into_iter()
            .filter(|classes| classes.len() < self.classes.len())
            .map(|classes| self.copy_of_classes(&classes))
    }

    /// A copy of the window with only the members of these classes.
    fn copy_of_classes(&self, classes: &HashSet<u64>) -> Self {
        let knowledge = CompositionKnowledge { knowledge: Arc::clone(&self.knowledge), bytes: 0 };
        let mut copy = Self::new(Arc::clone(&self.plan), knowledge);
        for class in classes.iter().map(|digest| &self.classes[digest]) {
            for member in class.by_expiry.iter().map(|(_, key)| &self.members[key]) {
                let quads = member.facts.iter().filter_map(|fact| self.facts.get(*fact));
                let facts: BTreeSet<_> = quads.map(|(form, quad)| copy.facts.intern(form, quad.clone())).collect();
                copy.insert(Member { facts: facts.into_iter().collect(), ..member.clone() }, class.restriction.clone());
            }
        }
        copy
    }

    /// The join of all the members' labels.
    pub fn label(&self, policy: &Policy) -> Label {
        self.classes.values().fold(Label::default(), |so_far, class| policy.join(&so_far, &class.restriction.label))
    }

    /// The classes that have a member which supports the fact.
    pub(super) fn classes_of(&self, fact: FactId) -> impl Iterator<Item = u64> {
        let from = move |class: u64| {
            let rest = Support::first(fact, class, i64::MIN)..=Support::last(fact, u64::MAX, i64::MAX);
            self.supports.range(rest).next().map(|support| support.class)
        };
        std::iter::successors(from(0), move |class| from(class.checked_add(1)?))
    }

    /// The members of a class that support the fact and lie within `times`, in the order of their times.
    pub(super) fn supporters(
        &self,
        fact: FactId,
        class: u64,
        times: RangeInclusive<i64>,
    ) -> impl DoubleEndedIterator<Item = MemberId> {
        let range = Support::first(fact, class, *times.start())..=Support::last(fact, class, *times.end());
        self.supports.range(range).map(|support| support.member)
    }
}
