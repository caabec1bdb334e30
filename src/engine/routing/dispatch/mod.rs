//! Routing one event: from its bytes to the notifications that it leads to. This is the hot path.
//!
//! 1. [`reasoning`] parses the content into a graph, and adds what the knowledge entails. Most records are read in
//!    place instead, and get a graph only if a later step asks for it.
//! 2. [`event_labels`] raises the event's label by those of its source, its vocabulary and its terms.
//! 3. [`matching`] finds the subscriptions that match, through the indexes. An event for named consumers or for an area
//!    needs no subscription, and goes through [`announcement`].
//! 4. [`notifications`] checks the route to each consumer, and makes a notification, or an input for a pattern or an
//!    alert. [`shaping`] makes what that carries.
//! 5. [`composition_inputs`] adds an input for each composition that the event may trigger.
//!
//! Steps 3 and 4 are repeated for the [`views`] of the knowledge that could make a difference, and step 4 reads the
//! subscription's [`joins`]. For a keyed record, [`clock`] finds when time alone may change the outcome.
//!
//! The results collect in a [`RoutedEvent`]. [`derived`] has the rules for events that are made from others, and
//! [`links`] has those for forwarding to peers.
//!
//! # Concurrency
//!
//! Routing only reads the snapshot, so many events are routed at once, outside the log's lock. If the registry changes
//! before an event is committed, [`Snapshot::reroute`] brings the event up to date under the lock. The only shared
//! mutable state is the atomic counter behind [`FanOutBudget`].
//!
//! [`Snapshot::reroute`]: super::Snapshot::reroute

mod announcement;
mod clock;
mod composition_inputs;
mod derived;
mod event_labels;
mod fan_out;
mod inconsistencies;
mod joins;
mod links;
mod matching;
mod notifications;
mod reasoning;
mod rerouting;
mod routed_event;
mod shaping;
mod views;

pub use self::derived::Origin;
pub use self::fan_out::FanOutBudget;
pub use self::matching::{DispatchTargets, is_replayed, obstacles_to};
pub use self::notifications::NotificationBuilder;
pub use self::reasoning::{ReasonedContent, area_of};
pub use self::routed_event::{FollowUps, RoutedEvent};
pub use self::views::{Deliveries, Recipient};
