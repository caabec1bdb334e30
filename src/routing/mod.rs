//! The registry in memory, and the way from an event to who gets it.
//!
//! A [`Snapshot`] is the registry at one position of the log. It never changes: a [`Change`] makes
//! a new one, which shares all that the change did not touch.

mod change;
mod route;
mod shelf;
mod snapshot;
mod subscriptions;

pub use change::{Change, Item};
pub use route::{Lifted, Routed};
pub use shelf::Shelf;
pub use snapshot::Snapshot;
