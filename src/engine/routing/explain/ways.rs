//! The labels and the constraints between an event and each of a subscription's consumers.

use super::{Findings, MatchExplainer};
use crate::engine::access::Lapse;
use crate::engine::budget::OwnerBudgets;
use crate::engine::filter::{Availability, Filter};
use crate::engine::reasoning::Prover;
use crate::engine::routing::derived::Origin;
use crate::engine::routing::way::{ConsumerEntry, Objection, Way};
use crate::engine::routing::{AnyMember, RoutedEvent, VisibleRegistry};
use crate::model::{
    EntryMetadata, EventKind, Explanation, Fate, Ground, Key, Kind, Label, Obstacle, ProofStep, excerpt,
};

const MAX_CONSUMERS: usize = 100;
/// Of the consumers whose ways are shown in the proof.
const MAX_SHOWN: usize = 3;

impl Way<'_> {
    fn name_of(&self, entry: &EntryMetadata) -> String {
        let is_it = |other: Option<&EntryMetadata>| other.is_some_and(|other| other.key == entry.key);
        let kinds = [
            (Kind::Publisher, self.publisher.map(|it| &it.meta)),
            (Kind::Source, Some(&self.source.meta)),
            (Kind::Subscriber, self.subscriber.map(|it| &it.meta)),
            (Kind::Consumer, Some(&self.consumer.meta)),
        ];
        let kind = kinds.into_iter().find(|(_, other)| is_it(*other)).map(|(kind, _)| kind);
        kind.map_or("the subscription".to_owned(), |kind| format!("the {kind} `{}`", entry.id))
    }

    /// Why it does not carry what has this label. The reader must pass the way's own.
    pub(super) fn why_not_carried(&self, of_event: &Label) -> Option<String> {
        let snapshot = self.snapshot;
        let subscription = self.subscription?;
        if !snapshot.is_wanted_at(subscription, of_event) {
            let level = snapshot.access.policy.classification(of_event);
            let most = subscription.spec.extras().up_to.as_deref()?;
            return Some(format!("the event is {level}, and the subscription's `up_to` is {most}"));
        }
        let label = snapshot.join_labels(of_event, &snapshot.member_label(&subscription.meta, &subscription.spec));
        [&subscription.meta, &self.consumer.meta].into_iter().find_map(|entry| {
            let reader = snapshot.access.entry_reader(entry);
            let lack = reader.check(&label).err()?;
            Some(match reader.inactive_reason() {
                Some(why) => format!("nothing passes through {}, as {why}", self.name_of(entry)),
                None => format!("the label needs {lack}, which the stored claims of {} lack", self.name_of(entry)),
            })
        })
    }

    /// Why a notification of an event that it carries would stay in its queue, or soon may.
    fn lapse_warning(&self, of_event: &Label) -> Option<String> {
        let label = self.carries(of_event)?;
        let access = &self.snapshot.access;
        let entries = [&self.subscription?.meta, &self.consumer.meta];
        let cure = |entry: &EntryMetadata| format!("`{}` calls with a token that has them", entry.owner);
        if let Some(entry) = entries.into_iter().find(|entry| !access.entry_reader(entry).may_receive(&label)) {
            let name = self.name_of(entry);
            return Some(format!("the stored claims of {name} have lapsed, so it is held back until {}", cure(entry)));
        }
        entries.into_iter().find_map(|entry| match access.lapse_of(entry)? {
            Lapse::Due(time) => {
                Some(format!("the stored claims of {} lapse at {time}, unless {}", self.name_of(entry), cure(entry)))
            }
            Lapse::Past => None,
        })
    }

    /// Without the values that it reads.
    pub(super) fn told(&self, objection: &Objection<'_>, seen: &VisibleRegistry<'_>) -> String {
        match objection {
            _ if !seen.reader.passes(&self.label()) => {
                "a constraint does not hold, on a way with an entry that the caller may not see".to_owned()
            }
            Objection::Producer => format!(
                "the properties of the data source `{}` and its publisher do not satisfy `producer`",
                self.source.meta.id
            ),
            Objection::Constraint((author, member), filter) => {
                match member.profile().constraint.as_ref().filter(|_| is_own(*member, filter)) {
                    Some(text) => {
                        format!("the constraint of {} does not hold: {}", self.name_of(author), excerpt(text, 200))
                    }
                    None => "the filter does not hold of the parties".to_owned(),
                }
            }
        }
    }
}

/// Whether it is an entry's `constraint`, and not a subscription's `filter`.
fn is_own(member: &dyn AnyMember, filter: &Filter) -> bool {
    member.party().constraint.as_deref().is_some_and(|own| std::ptr::eq(own, filter))
}

impl<'a> MatchExplainer<'a> {
    pub(super) fn check_ways(
        &self,
        routed: &RoutedEvent,
        mut prover: Option<&mut Prover<'_>>,
        findings: &mut Findings,
    ) {
        let Some(origins) = self.snapshot().origins(&routed.event, &routed.ancestors, self.limits) else {
            return findings.stop(Obstacle::Source, "the event's source has been deleted");
        };
        let mut consumers = self.consumers();
        if consumers.is_empty() {
            findings.stop(
                Obstacle::Consumer,
                "the subscription has no consumer that is open to it, and that the caller may see",
            );
        }
        let sent = routed.notifications.iter().filter(|it| it.failure.is_none()).map(|it| it.consumer);
        let sent: hashbrown::HashSet<Key> =
            sent.chain(routed.follow_ups.for_patterns.iter().map(|it| it.consumer)).collect();
        let is_in_time = routed.event.expires.is_none_or(|end| end > routed.event.received);
        consumers.sort_by_key(|entry| (!sent.contains(&entry.meta.key), &entry.meta.id));
        for (index, consumer) in consumers.into_iter().take(MAX_CONSUMERS).enumerate() {
            let mut own = Findings::default();
            for origin in origins.iter().filter(|_| routed.event.kind != EventKind::Match) {
                let prover = prover.as_deref_mut().filter(|_| index < MAX_SHOWN);
                self.check_way(routed, origin, consumer, prover, &mut own);
            }
            let id = consumer.meta.id.clone();
            let reason = own.obstacles.first().map(|(_, reason)| reason.clone());
            let notified =
                is_in_time && sent.contains(&consumer.meta.key) && self.subscription.spec.plan.pattern.is_none();
            let lapse = own.explanation.warnings.pop().filter(|_| sent.contains(&consumer.meta.key));
            if let Some(warning) = lapse.filter(|it| !findings.explanation.warnings.contains(it)) {
                findings.warn(warning);
            }
            let is_real = *self.placeholder_consumer != id;
            findings.explanation.consumers.extend(is_real.then_some(Fate { id, notified, reason }));
            findings.obstacles.append(&mut own.obstacles);
            if index < MAX_SHOWN && (sent.is_empty() || sent.contains(&consumer.meta.key)) {
                findings.supports.append(&mut own.supports);
                findings.explanation.proof.append(&mut own.explanation.proof);
            }
        }
    }

    fn check_way(
        &self,
        routed: &RoutedEvent,
        origin: &Origin<'_>,
        consumer: &ConsumerEntry,
        mut prover: Option<&mut Prover<'_>>,
        findings: &mut Findings,
    ) {
        let event = &routed.event;
        let way = self.snapshot().way(origin.source, Some(self.subscription), consumer);
        if let Some(reason) = way.why_not_carried(&event.label) {
            return findings.stop(Obstacle::Label, reason);
        }
        findings.explanation.warnings.extend(way.lapse_warning(&event.label));
        let entailed = routed.entailed();
        let situation = way.situation(entailed.into(), Some(event.received));
        let published = origin.published(event, situation.event);
        let objection = way.objection(&situation, published, &mut OwnerBudgets::new(self.limits)).ok().flatten();
        // What a derived event's producers read is another event, and a hidden entry's values stay hidden.
        let is_open = event.lineage.is_none() && self.visible.reader.passes(&way.label());
        if let Some(objection) = objection.filter(|it| !is_open || matches!(it, Objection::Producer)) {
            return findings.stop(Obstacle::Constraint, way.told(&objection, &self.visible));
        }
        for (author, filter) in way.constraints().filter(|_| is_open) {
            let (obstacle, whose) = match is_own(author.1, filter) {
                true => (Obstacle::Constraint, format!("the constraint of {}", way.name_of(author.0))),
                false => (Obstacle::Filter, "the filter".to_owned()),
            };
            let what = match *self.placeholder_consumer == consumer.meta.id || author.0.key == consumer.meta.key {
                true => whose,
                false => format!("{whose}, for the consumer `{}`", consumer.meta.id),
            };
            let situation = situation.with_hidden_parties_as(way.hidden_from(author), Availability::Pending);
            let step = filter.explain(&what, &situation, prover.as_deref_mut());
            findings.add(obstacle, ProofStep::new(Ground::Condition, what, step.holds).with_premises(vec![step]));
        }
    }

    /// For an event that its producers keep from the reader: that, and nothing of its content.
    /// `None` if they let it out to another's consumer, as the verdict would then tell of it.
    pub(super) fn withheld(&self, routed: &RoutedEvent) -> Option<Explanation> {
        let snapshot = self.snapshot();
        let event = &routed.event;
        let mut findings = Findings::default();
        let origins = snapshot.origins(event, &routed.ancestors, self.limits)?;
        let mut purse = OwnerBudgets::new(self.limits);
        for consumer in self.consumers() {
            let reason = origins.iter().find_map(|origin| {
                let way = snapshot.way(origin.source, Some(self.subscription), consumer);
                let published = origin.published(event, routed.entailed().into());
                Some(way.told(&way.producers_objection(published, event.received, &mut purse)?, &self.visible))
            });
            findings.stop(Obstacle::Constraint, reason?);
        }
        (!findings.obstacles.is_empty()).then(|| findings.conclude(false))
    }
}
