//! What labels allow on a way: whether anything flows, who may know of it, and which parties an expression may read.

use super::subscriptions::SubscriptionEntry;
use super::way::Way;
use super::{AnyMember, Snapshot};
use crate::engine::access::{Cleared, clear_route};
use crate::engine::filter::{Given, Root, Selection, Situation};
use crate::model::{Label, Notification, Owner, Stamp};

const ROOTS: [Root; 4] = [Root::Publisher, Root::Source, Root::Subscriber, Root::Consumer];

impl Snapshot {
    /// All else that an entry says of itself is its last writer's own words, which its expressions may read whatever its label.
    pub fn reads_attested(&self, member: &dyn AnyMember) -> bool {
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
    /// In the order of [`Situation::parties`].
    fn parties(&self) -> [Option<&'a Stamp>; 4] {
        let publisher = self.publisher.map(|entry| &entry.stamp);
        let subscriber = self.subscriber.map(|entry| &entry.stamp);
        [publisher, Some(&self.source.stamp), subscriber, Some(&self.consumer.stamp)]
    }

    /// Whether its source's owner may publish. If not, what they have published still takes the way, but nobody is told that it is a route.
    pub(super) fn has_active_source(&self) -> bool {
        self.snapshot.access.behind(&self.source.stamp).is_active()
    }

    pub(super) fn recipients_pass(&self, label: &Label) -> bool {
        let passes = |entry: &Stamp| self.snapshot.access.behind(entry).passes(label);
        passes(&self.consumer.stamp) && self.subscription.is_none_or(|entry| passes(&entry.stamp))
    }

    /// The label of a notification of an event, if one may take this way.
    pub fn carries(&self, of_event: &Label) -> Option<Label> {
        let label = match self.subscription {
            Some(entry) if !self.snapshot.is_wanted_at(entry, of_event) => return None,
            Some(entry) => self.snapshot.join(of_event, &self.snapshot.member_label(&entry.stamp, &entry.spec)),
            None => of_event.clone(),
        };
        self.recipients_pass(&label).then_some(label)
    }

    /// Addresses a notification to its consumer, if the access decision lets it go there.
    pub fn clear(&self, notification: Notification) -> Option<Cleared<Notification>> {
        let subscription = self.subscription.map(|entry| &entry.stamp);
        clear_route(notification, subscription, &self.consumer.stamp, &self.snapshot.access)
    }

    /// The consumer's URL, which the source's owner sees if the consumer is `direct`.
    pub fn address_for(&self, reader: &Owner) -> Option<String> {
        let consumer = &self.consumer.spec;
        consumer
            .endpoint
            .as_ref()
            .filter(|_| consumer.direct && *reader == self.source.stamp.owner)
            .map(|it| it.url.clone())
    }

    /// What someone must pass to know of the way. Whether it is a route depends on all that its entries hold.
    pub fn label(&self) -> Label {
        let labels = self.members().map(|(stamp, member)| self.snapshot.member_label(stamp, member));
        labels.fold(self.snapshot.flow_label(self.source), |so_far, label| self.snapshot.join(&so_far, &label))
    }

    /// The parties that `author`'s constraint may not read.
    ///
    /// The author learns from the outcome, and so does whoever gets or misses the event. Only a party's own owner may
    /// let it decide what others get.
    pub fn hidden_from(&self, (author, member): (&Stamp, &dyn AnyMember)) -> [bool; 4] {
        let of_properties = self.snapshot.with_vocabularies(&Label::default(), &member.party().properties_read);
        let [publisher, source, subscriber, consumer] = self.parties().map(|party| {
            let Some(party) = party.filter(|party| !(party.label.is_empty() && of_properties.is_empty())) else {
                return false;
            };
            let label = match party.key == author.key && !self.snapshot.reads_attested(member) {
                true => of_properties.clone(),
                false => self.snapshot.join(&party.label, &of_properties),
            };
            let is_released = party.owner == author.owner || self.recipients_pass(&label);
            !(is_released && self.snapshot.access.behind(author).passes(&label))
        });
        // Nothing is known of who is beyond a link, so a constraint must hold whoever that is.
        let is_link = self.consumer.stamp.owner.is_peer();
        [publisher, source, subscriber || is_link, consumer || is_link]
    }

    /// A `select` copies what it reads: a party that the subscription may not see is absent, and the others add their labels.
    pub fn for_selection(&self, selection: &Selection, situation: &mut Situation<'a>, label: &mut Label) {
        let Some(subscription) = self.subscription else { return };
        for ((party, root), facts) in self.parties().into_iter().zip(ROOTS).zip(&mut situation.parties) {
            let is_read =
                |party: &&Stamp| !party.label.is_empty() && selection.paths().any(|paths| paths.mentions(root));
            match party.filter(is_read) {
                Some(party) if self.snapshot.access.behind(&subscription.stamp).passes(&party.label) => {
                    *label = self.snapshot.join(label, &party.label);
                }
                Some(_) => *facts = Given::Absent,
                None => {}
            }
        }
    }
}
