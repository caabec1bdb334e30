//! An allowance: a limit on the steps of all the budgets in some work together.
//!
//! It is for trying work where it must not take long, such as on an async thread. Work that goes beyond its allowance
//! is abandoned as a whole. That is no verdict on it, as an overrun is: the caller runs it again elsewhere.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

/// What an abandoned piece of work unwinds with.
struct Abandoned;

thread_local! {
    static LEFT: Cell<u64> = const { Cell::new(u64::MAX) };
}

/// Runs `work`, or returns `None` if that takes `steps` or more. The work must have no effect but its result.
pub fn within_allowance<T>(steps: u64, work: impl FnOnce() -> T) -> Option<T> {
    let outer = LEFT.replace(steps);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let left = LEFT.replace(outer);
    match outcome {
        // Something inside may have caught the unwinding, and made a wrong result of it.
        Ok(value) => (left > 0).then_some(value),
        Err(cause) if cause.is::<Abandoned>() => None,
        Err(cause) => panic::resume_unwind(cause),
    }
}

/// Takes steps from the allowance, without charging any budget for them.
#[inline]
pub fn spend_allowance(steps: u64) {
    let left = LEFT.get();
    if left != u64::MAX {
        LEFT.set(left.saturating_sub(steps));
        if left <= steps {
            panic::resume_unwind(Box::new(Abandoned));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::budget::{Overrun, charge, run};

    #[test]
    fn an_allowance_covers_all_budgets_and_is_never_taken_for_an_overrun() {
        let work = || [(); 4].map(|()| run(&mut 1000, || charge(300)));
        assert_eq!(within_allowance(2000, work), Some([Ok(()); 4]));
        assert_eq!(within_allowance(1000, work), None);
        assert_eq!(within_allowance(1000, || run(&mut 10, || charge(20))), Some(Err(Overrun)));
    }
}
