//! Stops work whose result nobody waits for any more.
//!
//! Whoever waits holds an [`Interest`], and the work runs in [`while_wanted`]. Once the interest is dropped, the work is
//! unwound: when it next starts a budget, has taken a few thousand more steps, or calls [`stop_if_unwanted`].

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Weak};

/// What unwanted work unwinds with.
struct Unwanted;

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// The work is wanted for as long as this lives.
#[derive(Default)]
pub struct Interest(Arc<()>);

/// Tells whether an [`Interest`] still lives.
pub struct Watch(Weak<()>);

impl Interest {
    pub fn watch(&self) -> Watch {
        Watch(Arc::downgrade(&self.0))
    }
}

/// Runs `work`, or returns `None` if it was stopped. The work must have no effect but its result.
pub fn while_wanted<T>(watch: Watch, work: impl FnOnce() -> T) -> Option<T> {
    let outer = WATCH.replace(Some(watch));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    WATCH.set(outer);
    match outcome {
        Ok(value) => Some(value),
        Err(cause) if cause.is::<Unwanted>() => None,
        Err(cause) => panic::resume_unwind(cause),
    }
}

/// Unwinds if this thread's work is no longer wanted.
#[inline]
pub fn stop_if_unwanted() {
    if WATCH.with_borrow(|watch| watch.as_ref().is_some_and(|watch| watch.0.strong_count() == 0)) {
        panic::resume_unwind(Box::new(Unwanted));
    }
}
