//! What labels allow on a route: which events may take it, who may know of it, and which parties an expression may
//! read.

use std::sync::Arc;

use super::candidate::{CandidateRoute, Observer};
use crate::engine::access::{Cleared, Reader, clear_route};
use crate::engine::filter::{Availability, EvalContext, PathRoot};
use crate::engine::knowledge::LabelSet;
use crate::engine::reasoning::Knowledge;
use crate::engine::routing::entries::AnyMember;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{EntryMetadata, Label, Notification, Owner};

const PARTY_ROOTS: [PathRoot; 4] = [PathRoot::Publisher, PathRoot::Source, PathRoot::Subscriber, PathRoot::Consumer];

impl Snapshot {
    /// Whether a member's expressions read attested properties. Everything else in an entry was written by its last
    /// writer, so its own expressions may read that whatever its label.
    pub fn reads_attested_properties(&self, member: &dyn AnyMember) -> bool {
        member
            .party()
            .properties_read
            .iter()
            .filter_map(|id| self.vocabulary(id))
            .any(|vocabulary| vocabulary.spec.attested)
    }
}

impl<'a> CandidateRoute<'a> {
    /// The parties, in the order of [`EvalContext::parties`].
    fn parties(&self) -> [Option<&'a EntryMetadata>; 4] {
        let publisher = self.publisher.map(|entry| &entry.meta);
        let subscriber = self.subscriber.map(|entry| &entry.meta);
        [publisher, Some(&self.source.meta), subscriber, Some(&self.consumer.meta)]
    }

    /// The labels of the knowledge by which the route is served, as far as its observer passes them too.
    pub fn knowledge_labels(&self) -> LabelSet {
        let own = self.snapshot.labels_of_route(self.subscription, self.consumer);
        match self.observer {
            Observer::Recipients => own,
            Observer::Reader(reader) => own.filter(|label| reader.passes(label)),
            Observer::Anyone => LabelSet::default(),
        }
    }

    pub fn knowledge(&self) -> Arc<Knowledge> {
        self.snapshot.knowledge.view(&self.knowledge_labels())
    }

    /// The route as a gateway would have it that has only the knowledge which `observer` may know.
    pub fn observed_by(self, observer: &'a Reader<'a>) -> Self {
        Self { observer: Observer::Reader(observer), ..self }
    }

    /// The label of the route's knowledge if something that `work_out` finds of the route depends on it, and otherwise none.
    pub fn label_needed_for<T: PartialEq>(&self, mut work_out: impl FnMut(&Self) -> T) -> Label {
        let labels = self.knowledge_labels();
        match labels.is_empty() || work_out(self) == work_out(&Self { observer: Observer::Anyone, ..*self }) {
            true => Label::default(),
            false => labels.joined(&self.snapshot.access.policy),
        }
    }

    /// Whether the source's owner may publish at present. If not, what they have already published still takes the
    /// route, but the route is not reported to anyone.
    pub(in crate::engine::routing) fn has_active_source(&self) -> bool {
        self.snapshot.access.entry_reader(&self.source.meta).is_active()
    }

    /// Whether the stored claims of both the consumer and the subscription pass a label.
    pub(super) fn recipients_pass(&self, label: &Label) -> bool {
        let passes = |entry: &EntryMetadata| self.snapshot.access.entry_reader(entry).passes(label);
        passes(&self.consumer.meta) && self.subscription.is_none_or(|entry| passes(&entry.meta))
    }

    /// The label that a notification of an event has on this route. `None` if the event's label keeps it off the route.
    pub fn notification_label(&self, of_event: &Label) -> Option<Label> {
        self.unchecked_label(of_event).filter(|label| self.recipients_pass(label))
    }

    /// As [`Self::notification_label`], without asking whether the recipients pass the label. [`Self::clear`] asks that
    /// in any case.
    pub(in crate::engine::routing) fn unchecked_label(&self, of_event: &Label) -> Option<Label> {
        Some(match self.subscription {
            Some(entry) if !self.snapshot.is_within_up_to(entry, of_event) => return None,
            Some(entry)
                if !entry.spec.plan.joins.is_empty()
                    && !self
                        .snapshot
                        .is_within_up_to(entry, &self.snapshot.label_of_joins(&entry.spec.party.sources_read)) =>
            {
                return None;
            }
            Some(entry) => self.snapshot.join_labels(of_event, &self.snapshot.member_label(&entry.meta, &entry.spec)),
            None => of_event.clone(),
        })
    }

    /// Addresses a notification to the route's consumer, if the access decision allows it.
    pub fn clear(&self, notification: Notification) -> Option<Cleared<Notification>> {
        let subscription = self.subscription.map(|entry| &entry.meta);
        clear_route(notification, subscription, &self.consumer.meta, &self.snapshot.access)
    }

    /// The consumer's URL, if `reader` owns the source and the consumer is `direct`.
    pub fn address_for(&self, reader: &Owner) -> Option<String> {
        let consumer = &self.consumer.spec;
        consumer
            .endpoint
            .as_ref()
            .filter(|_| consumer.direct && *reader == self.source.meta.owner)
            .and_then(|it| it.url.clone())
    }

    /// The label that a reader must pass to know of the route. It joins the labels of all the entries, because whether
    /// this is a route depends on all of them.
    pub fn label(&self) -> Label {
        let labels = self.members().map(|(meta, member)| self.snapshot.member_label(meta, member));
        labels.fold(self.snapshot.source_event_label(self.source), |so_far, label| {
            self.snapshot.join_labels(&so_far, &label)
        })
    }

    /// For each party, whether it is hidden from the constraint of `author`.
    ///
    /// The outcome of a constraint reveals something to its author, and to whoever gets or misses the event. So the
    /// author must pass the party's label. The recipients must pass it too, unless the author owns the party.
    pub fn parties_hidden_from(&self, author: &EntryMetadata, member: &dyn AnyMember) -> [bool; 4] {
        let of_properties = self.snapshot.join_vocabulary_labels(&Label::default(), &member.party().properties_read);
        let [publisher, source, subscriber, consumer] = self.parties().map(|party| {
            let Some(party) = party.filter(|party| !(party.label.is_empty() && of_properties.is_empty())) else {
                return false;
            };
            let label = match party.key == author.key && !self.snapshot.reads_attested_properties(member) {
                true => of_properties.clone(),
                false => self.snapshot.join_labels(&party.label, &of_properties),
            };
            let is_released = party.owner == author.owner || self.recipients_pass(&label);
            !(is_released && self.snapshot.access.entry_reader(author).passes(&label))
        });
        // The recipients beyond a link are unknown, so a constraint must hold whoever they are.
        let is_link = self.consumer.meta.owner.is_peer();
        [publisher, source, subscriber || is_link, consumer || is_link]
    }

    /// Prepares the context and the label for an output or an alert, which copies what it reads into the notification. A party
    /// that the subscription may not see becomes absent. Each other party that is read adds its label.
    pub fn restrict_for_output(&self, context: &mut EvalContext<'a>, label: &mut Label) {
        let Some(subscription) = self.subscription else { return };
        for ((party, root), record) in self.parties().into_iter().zip(PARTY_ROOTS).zip(&mut context.parties) {
            let is_read = |party: &&EntryMetadata| {
                !party.label.is_empty() && subscription.spec.plan.shaping_paths().any(|paths| paths.mentions(root))
            };
            match party.filter(is_read) {
                Some(party) if self.snapshot.access.entry_reader(&subscription.meta).passes(&party.label) => {
                    *label = self.snapshot.join_labels(label, &party.label);
                }
                Some(_) => *record = Availability::Absent,
                None => {}
            }
        }
    }
}
