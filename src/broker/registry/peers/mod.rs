//! The entries that the gateway makes from what its peers send: their subscriptions, and mirrors of their sources.
//!
//! [`federation`](crate::broker::federation) calls these operations, from any task. Each decides in a transaction of
//! its own, and none is audited. The entry that an administrator writes to set up a link is in `kinds::peer`.

mod declarations;
mod mirrors;
