//! The registry in memory, and the way from an event to who gets it.
//!
//! A [`Snapshot`] is the registry at one position of the log. Once shared it never changes: a
//! [`Change`] is applied to a clone, which shares all that the change does not touch.
//!
//! Routes are not stored, as there may be as many as sources times subscriptions. A [`way`] is
//! checked when an event takes it ([`dispatch`]), when routes are listed ([`routes`]), and when one
//! of its entries changes ([`notices`]). What is to be written comes out as a [`Journal`].

mod announcement;
mod area_tree;
mod change;
mod compositions;
mod demand;
mod derived;
mod description;
mod dispatch;
mod explain;
mod follower;
mod history;
mod journal;
mod labels;
mod ledger;
mod links;
mod lookup;
mod member;
mod notices;
mod producer;
mod record_state;
mod release;
mod routes;
mod sending;
mod shelf;
mod sight;
mod snapshot;
mod source;
mod subscription;
mod subscriptions;
mod teller;
mod term_labels;
#[cfg(test)]
pub mod tests;
mod topic_tree;
mod wanted;
mod way;
mod zones;

pub use change::{Change, Item};
pub use compositions::Composer;
pub use dispatch::Routed;
pub use explain::Trial;
pub use follower::{Follower, Grief, Reading, Taken, Yield};
pub use history::Recall;
pub use journal::{Current, Holding, Journal};
pub use labels::Seen;
pub use ledger::{Keys, Ledger};
pub use lookup::Likeness;
pub use member::{AnyMember, Details, Member, Need, Reference};
pub use notices::CatchUp;
pub use record_state::{Former, Sighting, Succession};
pub use release::Release;
pub use routes::{Route, RouteQuery};
pub use shelf::Shelf;
pub use snapshot::Snapshot;
pub use source::Parameter;
pub use subscriptions::{SubscriptionEntry, why_scanned};
pub use term_labels::TermLabels;
pub use wanted::Demand;
pub use way::RouteKey;
