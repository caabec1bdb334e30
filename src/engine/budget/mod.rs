//! Step budgets, which stop untrusted work such as a user's query or filter when it runs for too long.
//!
//! Work runs inside [`run`] and calls [`charge`] as it goes. The charge that exceeds the budget unwinds the stack back
//! to `run`, which returns [`Overrun`]:
//!
//! ```text
//! let mut steps = 10_000;
//! let outcome = budget::run(&mut steps, || loop { budget::charge(1) });   // Err(Overrun), and steps is 0
//! ```
//!
//! Unwinding is the only way out of Oxigraph's evaluator, which swallows errors in filters and has loops that never
//! look at a cancellation token. Code that runs under a budget must therefore leave nothing half changed that outlives
//! the call.
//!
//! A step is roughly one triple looked at or one value copied, so an overrun is repeatable. A deadline on the clock is
//! a backstop for work that steps describe badly, such as a slow regular expression.
//!
//! # Concurrency
//!
//! The meter is thread-local, and there are no locks. A budget covers only the thread that called [`run`], so the work
//! must be synchronous and must not be handed to another thread.

mod allowance;
mod interest;
mod owner_budgets;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

pub use allowance::{spend_allowance, within_allowance};
pub use interest::{Interest, stop_if_unwanted, while_wanted};
pub use owner_budgets::OwnerBudgets;

#[cfg(panic = "abort")]
compile_error!("infod stops runaway queries by unwinding, so it cannot be built with panic = \"abort\"");

const STEPS_BETWEEN_CLOCK_READINGS: u64 = 2048;
/// The time that the deadline allows for each step. It is far more than a step takes, even in a debug build on a busy
/// machine.
const TIME_PER_STEP: Duration = Duration::from_micros(2);
const MIN_TIME_ALLOWED: Duration = Duration::from_secs(1);
const BYTES_PER_STEP: usize = 32;
/// What starting a budget takes from the [allowance].
const STEPS_PER_RUN: u64 = 8;

/// The error of work that used up its steps or passed its deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Overrun;

/// The state of the budget that the current thread is running under.
struct Meter {
    left: Cell<u64>,
    /// The clock is next read when `left` falls below this.
    next_reading: Cell<u64>,
    /// Set when the clock is first read, so that short work never reads the clock.
    deadline: Cell<Option<Instant>>,
}

thread_local! {
    static METER: Meter =
        const { Meter { left: Cell::new(u64::MAX), next_reading: Cell::new(0), deadline: Cell::new(None) } };
}

/// The budget that a call of [`run`] has interrupted.
struct Paused {
    left: u64,
    next_reading: u64,
    /// The time that was left until its deadline.
    time_left: Option<Duration>,
}

impl Meter {
    #[inline]
    fn start(&self, steps: u64) -> Paused {
        Paused {
            left: self.left.replace(steps),
            next_reading: self.next_reading.replace(steps.saturating_sub(STEPS_BETWEEN_CLOCK_READINGS)),
            time_left: self.deadline.take().map(|deadline| deadline.saturating_duration_since(Instant::now())),
        }
    }

    /// Goes back to the outer budget, and returns the steps that the inner one has left.
    #[inline]
    fn resume(&self, outer: Paused) -> u64 {
        self.next_reading.set(outer.next_reading);
        self.deadline.set(outer.time_left.map(|time_left| Instant::now() + time_left));
        self.left.replace(outer.left)
    }

    #[cold]
    fn read_clock(&self) {
        stop_if_unwanted();
        let now = Instant::now();
        let left = self.left.get();
        let allowed = MIN_TIME_ALLOWED.max(TIME_PER_STEP.saturating_mul(left.try_into().unwrap_or(u32::MAX)));
        let deadline = self.deadline.get().unwrap_or(now + allowed);
        self.deadline.set(Some(deadline));
        if now > deadline && has_deadlines() {
            stop();
        }
        self.next_reading.set(left.saturating_sub(STEPS_BETWEEN_CLOCK_READINGS));
    }
}

/// Runs `work`, and subtracts the steps that it used from `steps`. An overrun sets `steps` to zero.
///
/// Budgets do not nest: the steps and the time of an inner budget are not charged to the outer one.
pub fn run<T>(steps: &mut u64, work: impl FnOnce() -> T) -> Result<T, Overrun> {
    spend_allowance(STEPS_PER_RUN);
    stop_if_unwanted();
    let outer = METER.with(|meter| meter.start(*steps));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let left = METER.with(|meter| meter.resume(outer));
    match outcome {
        Ok(value) => {
            *steps = left;
            Ok(value)
        }
        Err(cause) if cause.is::<Overrun>() => {
            *steps = 0;
            Err(Overrun)
        }
        Err(cause) => panic::resume_unwind(cause),
    }
}

/// Runs work that is bounded in some other way, without charging the current budget for it.
pub fn uncharged<T>(work: impl FnOnce() -> T) -> T {
    run(&mut { u64::MAX }, work).unwrap_or_else(|Overrun| stop())
}

/// Charges steps to the current budget, and unwinds if that has too few left. Outside [`run`], work is unlimited.
#[inline]
pub fn charge(steps: u64) {
    spend_allowance(steps);
    METER.with(|meter| {
        let Some(left) = meter.left.get().checked_sub(steps) else { stop() };
        meter.left.set(left);
        if left < meter.next_reading.get() {
            meter.read_clock();
        }
    });
}

/// Charges for copying or scanning this many bytes of text.
#[inline]
pub fn charge_bytes(bytes: usize) {
    charge(1 + (bytes / BYTES_PER_STEP) as u64);
}

/// Unit tests count only steps, so that their outcomes do not depend on the machine's load.
const fn has_deadlines() -> bool {
    !cfg!(test)
}

/// Ends the work that [`run`] is running, as an overrun.
#[cold]
pub fn stop() -> ! {
    // Unlike `panic!`, this skips the panic hook: an overrun is an answer, not a bug.
    panic::resume_unwind(Box::new(Overrun))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_work_is_stopped() {
        let mut steps = 10_000;
        let outcome: Result<(), _> = run(&mut steps, || {
            loop {
                charge(1);
            }
        });
        assert_eq!((outcome, steps), (Err(Overrun), 0));
    }

    #[test]
    fn an_inner_overrun_costs_the_outer_budget_nothing() {
        let mut outer = 100;
        let inner = run(&mut outer, || {
            charge(30);
            run(&mut 5, || charge(1000))
        });
        assert_eq!((inner, outer), (Ok(Err(Overrun)), 70));
    }
}
