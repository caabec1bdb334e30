//! An event on its way from being read to being committed.

use std::sync::Arc;

use super::SubscriptionEntry;
use super::understanding::Understood;
use crate::engine::access::Cleared;
use crate::engine::matching::MatchOutcome;
use crate::engine::reasoning::Entailed;
use crate::model::{Event, Key, Notification, StreamInput};

/// An event with all that one snapshot makes of it.
pub struct RoutedEvent {
    pub event: Event,
    pub notifications: Vec<Cleared<Notification>>,
    /// Whether the publisher or the record says when it happened.
    pub is_time_stated: bool,
    /// The same for equal records. Only a keyed source's have one.
    pub digest: String,
    pub follow_ups: Sequel,
    /// Those of a derived event's ancestors that a constraint reads.
    pub ancestors: Vec<Event>,
    /// It is worked out again if it is needed after it was [let go](Self::free_graphs).
    pub reasoned: Option<Understood>,
    /// How many subscriptions the index could not rule out.
    pub candidates: usize,
    /// For a pattern's match, the subscription as it was defined for its rows. It may have changed or gone since.
    pub(super) found_by: Option<Arc<SubscriptionEntry>>,
    /// What the index found, by subscription.
    pub(super) found: Vec<(Key, MatchOutcome)>,
}

/// What an event leads to, beside its notifications.
#[derive(Default)]
pub struct Sequel {
    pub(super) for_patterns: Vec<StreamInput>,
    pub(super) for_compositions: Vec<StreamInput>,
    /// The news that it contradicts the knowledge.
    pub(super) inconsistency: Option<Box<RoutedEvent>>,
}

impl RoutedEvent {
    /// How many events of one commit keep their graphs until then, in case the registry changes before it.
    pub const MAX_GRAPHS_KEPT: usize = 64;

    pub fn new(event: Event, understood: Option<Understood>) -> Self {
        Self {
            event,
            notifications: Vec::new(),
            is_time_stated: false,
            digest: String::new(),
            follow_ups: Sequel::default(),
            ancestors: Vec::new(),
            reasoned: understood,
            candidates: 0,
            found_by: None,
            found: Vec::new(),
        }
    }

    /// Its graph, if it has one and that was not let go.
    pub(super) fn entailed(&self) -> Option<&Entailed> {
        self.reasoned.as_ref()?.entailed.as_ref()
    }

    /// Forgets whom it was found to be for.
    pub(super) fn start_again(&mut self) {
        (self.notifications, self.follow_ups, self.found) = Default::default();
    }

    /// Whether the index found that a subscription's query matches, or that its filter may.
    pub(super) fn was_found(&self, subscription: Key) -> bool {
        self.found.iter().any(|(key, _)| *key == subscription)
    }

    /// Frees its graphs.
    pub fn free_graphs(&mut self) {
        self.reasoned = None;
        self.follow_ups.inconsistency.iter_mut().for_each(|news| news.free_graphs());
    }
}
