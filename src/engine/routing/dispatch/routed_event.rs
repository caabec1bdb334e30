//! An event between parsing and commit, with the results of routing it.

use std::sync::Arc;

use super::reasoning::ReasonedContent;
use super::views::{IndexMatch, Recipient};
use crate::engine::access::Cleared;

use crate::engine::reasoning::Entailed;
use crate::engine::routing::entries::SubscriptionEntry;
use crate::model::{Event, Key, Label, Notification, Position, RecordChange, StreamInput, Timestamp};

/// An event, with all that routing it on one snapshot has produced.
pub struct RoutedEvent {
    pub event: Event,
    pub notifications: Vec<Cleared<Notification>>,
    /// Whether the publisher or the record gave the event's time. If not, the event's time is its time of arrival.
    pub is_time_stated: bool,
    /// A digest that is the same for equal records. It is empty unless the source is keyed.
    pub digest: String,
    pub follow_ups: FollowUps,
    /// For a derived event, the ancestors that a constraint reads.
    pub ancestors: Vec<Event>,
    /// The parsed content. It is computed again if it is needed after [`Self::free_graphs`].
    pub reasoned: Option<ReasonedContent>,
    /// How many subscriptions the index could not rule out.
    pub candidates: usize,
    /// For what a pattern or an alert sends, the version of the subscription that found it. The subscription may have been changed or
    /// deleted since.
    pub(in crate::engine::routing) matched_subscription: Option<Arc<SubscriptionEntry>>,
    /// For what an alert sends, the change that it reports.
    pub(in crate::engine::routing) change: Option<RecordChange>,
    /// For what an alert sends, the position at which its oldest record was labelled.
    pub labelled_at: Option<Position>,
    pub(super) index_matches: Vec<IndexMatch>,
}

/// What an event leads to, apart from its notifications.
#[derive(Default)]
pub struct FollowUps {
    /// The inputs of patterns and alerts.
    pub(in crate::engine::routing) subscription_inputs: Vec<StreamInput>,
    pub(in crate::engine::routing) composition_inputs: Vec<StreamInput>,
    /// The events which report that this one contradicts the knowledge.
    pub(in crate::engine::routing) inconsistencies: Vec<RoutedEvent>,
    /// Who would have had this keyed record but for labelled knowledge. Their `removed` gets the label of that.
    pub(in crate::engine::routing) exclusions: Vec<(Recipient, Label)>,
    /// When time alone may next change which subscriptions this keyed record matches.
    pub(in crate::engine::routing) recheck: Option<Timestamp>,
}

impl FollowUps {
    pub fn input_count(&self) -> usize {
        self.subscription_inputs.len() + self.composition_inputs.len()
    }

    pub fn has_inconsistency(&self) -> bool {
        !self.inconsistencies.is_empty()
    }
}

impl RoutedEvent {
    /// How many events of one commit keep their graphs until the commit, in case the registry changes and they have to
    /// be rerouted.
    pub const MAX_GRAPHS_KEPT: usize = 64;

    pub fn new(event: Event, reasoned: Option<ReasonedContent>) -> Self {
        Self {
            event,
            notifications: Vec::new(),
            is_time_stated: false,
            digest: String::new(),
            follow_ups: FollowUps::default(),
            ancestors: Vec::new(),
            reasoned,
            candidates: 0,
            matched_subscription: None,
            change: None,
            labelled_at: None,
            index_matches: Vec::new(),
        }
    }

    /// The event's graph, if it has one that has not been freed.
    pub(in crate::engine::routing) fn entailed(&self) -> Option<&Entailed> {
        self.reasoned.as_ref()?.entailed.as_ref()
    }

    /// Discards the results of routing.
    pub(in crate::engine::routing) fn clear_routing(&mut self) {
        self.notifications = Vec::new();
        self.follow_ups = FollowUps::default();
        self.index_matches = Vec::new();
    }

    /// Whether the index found that a subscription's query matches, or that its filter may.
    pub(in crate::engine::routing) fn was_matched_by_index(&self, subscription: Key) -> bool {
        self.index_matches.iter().any(|(key, outcome)| *key == subscription && outcome.is_some())
    }

    /// Frees the parsed content, to save memory while the event waits for its commit.
    pub fn free_graphs(&mut self) {
        self.reasoned = None;
        self.follow_ups.inconsistencies.iter_mut().for_each(Self::free_graphs);
    }
}
