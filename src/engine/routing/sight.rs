//! What labels allow on a way: whether anything flows, who may know of it, and which parties an expression may read.

use super::subscriptions::SubscriptionEntry;
use super::way::Way;
use super::{AnyMember, Snapshot};
use crate::engine::access::{Cleared, clear_route};
use crate::engine::filter::{Availability, EvalContext, PathRoot, Selection};
use crate::model::{EntryMetadata, Label, Notification, Owner};

const ROOTS: [PathRoot; 4] = [PathRoot::Publisher, PathRoot::Source, PathRoot::Subscriber, PathRoot::Consumer];

impl Snapshot {
    /// All else that an entry says of itself is its last writer's own words, which its expressions may read whatever its label.
    pub fn reads_attested_properties(&self, member: &dyn AnyMember) -> bool {
        member
            .party()
            .properties_read
            .iter()
            .filter_map(|id| self.vocabulary(id))
            .any(|vocabulary| vocabulary.spec.attested)
    }

    /// Whether a subscription's `up_to` reaches a label.
    pub(super) fn is_wanted_at(&self, subscription: &SubscriptionEntry, label: &Label) -> bool {
        let policy = &self.access.policy;
        subscription.spec.extras().up_to.as_deref().is_none_or(|most| {
            policy.rank_of_classification(label.classification.as_deref()) <= policy.rank_of_clearance(Some(most))
        })
    }
}

impl<'a> Way<'a> {
    /// In the order of [`EvalContext::parties`].
    fn parties(&self) -> [Option<&'a EntryMetadata>; 4] {
        let publisher = self.publisher.map(|entry| &entry.meta);
        let subscriber = self.subscriber.map(|entry| &entry.meta);
        [publisher, Some(&self.source.meta), subscriber, Some(&self.consumer.meta)]
    }

    /// Whether its source's owner may publish. If not, what they have published still takes the way, but nobody is told that it is a route.
    pub(super) fn has_active_source(&self) -> bool {
        self.snapshot.access.entry_reader(&self.source.meta).is_active()
    }

    pub(super) fn recipients_pass(&self, label: &Label) -> bool {
        let passes = |entry: &EntryMetadata| self.snapshot.access.entry_reader(entry).passes(label);
        passes(&self.consumer.meta) && self.subscription.is_none_or(|entry| passes(&entry.meta))
    }

    /// The label of a notification of an event, if one may take this way.
    pub fn carries(&self, of_event: &Label) -> Option<Label> {
        let label = match self.subscription {
            Some(entry) if !self.snapshot.is_wanted_at(entry, of_event) => return None,
            Some(entry) => self.snapshot.join_labels(of_event, &self.snapshot.member_label(&entry.meta, &entry.spec)),
            None => of_event.clone(),
        };
        self.recipients_pass(&label).then_some(label)
    }

    /// Addresses a notification to its consumer, if the access decision lets it go there.
    pub fn clear(&self, notification: Notification) -> Option<Cleared<Notification>> {
        let subscription = self.subscription.map(|entry| &entry.meta);
        clear_route(notification, subscription, &self.consumer.meta, &self.snapshot.access)
    }

    /// The consumer's URL, which the source's owner sees if the consumer is `direct`.
    pub fn address_for(&self, reader: &Owner) -> Option<String> {
        let consumer = &self.consumer.spec;
        consumer
            .endpoint
            .as_ref()
            .filter(|_| consumer.direct && *reader == self.source.meta.owner)
            .map(|it| it.url.clone())
    }

    /// What someone must pass to know of the way. Whether it is a route depends on all that its entries hold.
    pub fn label(&self) -> Label {
        let labels = self.members().map(|(meta, member)| self.snapshot.member_label(meta, member));
        labels.fold(self.snapshot.source_event_label(self.source), |so_far, label| {
            self.snapshot.join_labels(&so_far, &label)
        })
    }

    /// The parties that `author`'s constraint may not read.
    ///
    /// The author learns from the outcome, and so does whoever gets or misses the event. Only a party's own owner may
    /// let it decide what others get.
    pub fn hidden_from(&self, (author, member): (&EntryMetadata, &dyn AnyMember)) -> [bool; 4] {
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
        // Nothing is known of who is beyond a link, so a constraint must hold whoever that is.
        let is_link = self.consumer.meta.owner.is_peer();
        [publisher, source, subscriber || is_link, consumer || is_link]
    }

    /// A `select` copies what it reads: a party that the subscription may not see is absent, and the others add their labels.
    pub fn for_selection(&self, selection: &Selection, situation: &mut EvalContext<'a>, label: &mut Label) {
        let Some(subscription) = self.subscription else { return };
        for ((party, root), facts) in self.parties().into_iter().zip(ROOTS).zip(&mut situation.parties) {
            let is_read =
                |party: &&EntryMetadata| !party.label.is_empty() && selection.paths().any(|paths| paths.mentions(root));
            match party.filter(is_read) {
                Some(party) if self.snapshot.access.entry_reader(&subscription.meta).passes(&party.label) => {
                    *label = self.snapshot.join_labels(label, &party.label);
                }
                Some(_) => *facts = Availability::Absent,
                None => {}
            }
        }
    }
}
