//! One candidate route from a source to a consumer, and the checks that decide what may take it.
//!
//! A [`CandidateRoute`] gathers up to five entries: a publisher, a source, a subscriber, a subscription and a consumer.
//! An event takes it only if the subscription and the consumer pass the event's label ([`visibility`]), and if the
//! constraints of all five hold ([`constraints`]). The same checks, made without an event, say whether it is a route at
//! all. A condition on the event then counts as possibly true.
//!
//! A candidate is a few references into a snapshot. It is built when needed, never stored, and takes no locks.

mod candidate;
mod constraints;
mod producer_filter;
mod route_key;
mod visibility;

pub use self::candidate::CandidateRoute;
pub use self::constraints::{FailedCheck, NoRouteReason, RouteConstraint};
pub use self::route_key::RouteKey;
