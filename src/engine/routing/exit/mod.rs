//! The second access check, made when a notification leaves its queue.
//!
//! A notification may wait in a queue for days, while labels are raised and claims are withdrawn. So [`ExitCheck`]
//! compares the current labels and claims each time one is read. That check does not read the event's content. Term
//! labels and producers' constraints depend on the content, so a [`review`] evaluates them and stores its verdict with
//! the notification.
//!
//! Both only read a snapshot. They take no locks, and can run on any thread.

mod check;
mod review;

pub use self::check::ExitCheck;
pub use self::review::{ConstraintCheck, ReviewCase, ReviewCause, ReviewVerdict};
