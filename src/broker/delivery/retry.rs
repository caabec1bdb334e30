//! The retry rule: what is retried, after what backoff, and when a notification becomes a dead letter.
//!
//! | The sink's [`Outcome`] | The notifications | The queue |
//! |---|---|---|
//! | `Delivered` | Are deleted | Goes on |
//! | `Retry` | Use up one attempt | Backs off by the [`RetrySchedule`] |
//! | `Retry`, at the schedule's end | Become dead letters | Goes on |
//! | `Refused`, for one notification | Becomes a dead letter | Goes on |
//! | `Refused`, for several | Are sent in smaller bundles, to find the one at fault | Goes on |
//! | `Gone` | Stay queued | Is disabled until its owner enables it |
//!
//! A backoff holds the whole queue, which keeps it in order. An endpoint's `retry_after` can lengthen it, and also
//! holds a queue that would go on. [`RetryState::decide`] is this table. Only a sink can tell which outcome an answer
//! in its protocol is: for HTTP statuses, see `connectors/http/outcome.rs`.
//!
//! All of this is plain data, with no I/O and no locks. Attempts and backoffs are stored with the queue, so they
//! outlast a restart.

use std::str::FromStr;
use std::time::Duration;

use super::sink::Outcome;
use crate::engine::access::Cleared;
use crate::model::{Bundle, Error, QueuedNotification, Result};
use crate::storage::{Backoff, FailedBatch, Settlement};

/// `--retry-schedule` is refused if it has a longer step. This is no cap on a backoff.
const MAX_SCHEDULE_STEP: Duration = Duration::from_secs(365 * 24 * 3600);
/// The shortest backoff before a peer is dialled again.
const MIN_RECONNECT_BACKOFF: Duration = Duration::from_millis(100);
/// However long an endpoint asks to be left alone, it is tried again within this time.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// The backoff after each failed attempt, as `--retry-schedule` gives it. Its length is the number of retries.
#[derive(Debug, Clone)]
pub struct RetrySchedule(Vec<Duration>);

impl RetrySchedule {
    /// About three days in all.
    pub const DEFAULT: &str = "1s,5s,15s,1m,5m,15m,30m,1h,2h,4h,8h,8h,8h,8h,8h,8h,8h,8h";

    /// The backoff when a notification fails that had failed `earlier_attempts` times before, or `None` to give up.
    ///
    /// If the endpoint has failed more often in a row than the notification has, that count chooses the step. So a
    /// queue whose head keeps expiring backs off too. Up to a tenth is added as jitter, so that queues that failed
    /// together do not all come back together.
    fn backoff(
        &self,
        earlier_attempts: u32,
        endpoint_failures: u32,
        retry_after: Option<Duration>,
    ) -> Option<Duration> {
        if earlier_attempts as usize >= self.0.len() {
            return None;
        }
        let step = self.0.get(earlier_attempts.max(endpoint_failures) as usize).or(self.0.last())?;
        let with_jitter = step.mul_f64(1.0 + fastrand::f64() / 10.0);
        Some(with_jitter.max(retry_after.unwrap_or_default()))
    }

    /// The backoff for a link to a peer, which never gives up: the step for so many failures in a row, up to `max`.
    pub fn reconnect_backoff(&self, failures: u32, max: Duration) -> Duration {
        self.backoff(0, failures, None).map_or(max, |backoff| backoff.clamp(MIN_RECONNECT_BACKOFF, max))
    }
}

impl FromStr for RetrySchedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let pause = |part: &str| {
            let pause = humantime::parse_duration(part.trim()).ok().filter(|pause| *pause <= MAX_SCHEDULE_STEP);
            pause.ok_or_else(|| {
                Error::invalid(format!("`{part}` is not a pause of up to a year, such as 200ms, 1s or 5m"))
            })
        };
        text.split(',').map(pause).collect::<Result<_>>().map(Self)
    }
}

/// What follows from an attempt. A `backoff` is how long the whole queue waits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decision {
    Delete,
    Retry {
        backoff: Duration,
    },
    DeadLetter {
        backoff: Option<Duration>,
    },
    /// The attempt does not count against the notifications, as it is not known which of them is at fault.
    SplitBundle {
        backoff: Option<Duration>,
    },
    /// The attempt does not count against the notifications.
    DisableEndpoint,
}

/// What a sender remembers of its endpoint's failures.
#[derive(Default)]
pub struct RetryState {
    /// How often the endpoint has failed in a row, as the database last reported.
    pub endpoint_failures: u32,
    /// How many notifications at the head of the queue were in a refused bundle, and are not settled yet.
    suspects: usize,
}

impl RetryState {
    /// The limits of the next bundle. After a refusal it holds half of the suspects, which bisects them.
    pub fn next_bundle(&self, configured: Bundle) -> Bundle {
        match self.suspects {
            0 => configured,
            suspects => Bundle { count: (suspects / 2).clamp(1, configured.count), delay: None, ..configured },
        }
    }

    /// Applies the retry rule to an attempt. `earlier_attempts` are those of the batch's first notification.
    pub fn decide(
        &self,
        schedule: &RetrySchedule,
        outcome: Outcome,
        batch_size: usize,
        earlier_attempts: u32,
    ) -> Decision {
        let capped = |retry_after: Option<Duration>| retry_after.map(|asked| asked.min(MAX_RETRY_AFTER));
        match outcome {
            Outcome::Delivered => Decision::Delete,
            Outcome::Retry { retry_after } => {
                match schedule.backoff(earlier_attempts, self.endpoint_failures, capped(retry_after)) {
                    Some(backoff) => Decision::Retry { backoff },
                    None => Decision::DeadLetter { backoff: capped(retry_after) },
                }
            }
            Outcome::Refused { retry_after } if batch_size > 1 => {
                Decision::SplitBundle { backoff: capped(retry_after) }
            }
            Outcome::Refused { retry_after } => Decision::DeadLetter { backoff: capped(retry_after) },
            Outcome::Gone => Decision::DisableEndpoint,
        }
    }

    /// Adds a decision on a batch, which is not empty, to the turn's settlement. `reason` says why the attempt failed.
    pub fn apply(
        &mut self,
        decision: Decision,
        batch: &[Cleared<QueuedNotification>],
        reason: String,
        settlement: &mut Settlement,
    ) {
        let positions = batch.iter().map(|notification| notification.id.position);
        match decision {
            Decision::Delete => {
                settlement.delivered.extend(positions);
                self.suspects = self.suspects.saturating_sub(batch.len());
                if self.endpoint_failures > 0 {
                    settlement.failures.get_or_insert(0);
                }
            }
            Decision::Retry { backoff } => {
                settlement.backoff = Some(Backoff::For(backoff));
                settlement.failures = Some(self.endpoint_failures.saturating_add(1));
                settlement.failed = Some(FailedBatch { positions: positions.collect(), is_dead: false, reason });
            }
            Decision::DeadLetter { backoff } => {
                // Notifications that joined a bundle late have not had all their attempts, and stay queued.
                let exhausted = batch.iter().filter(|notification| notification.attempts >= batch[0].attempts);
                let positions = exhausted.map(|notification| notification.id.position).collect();
                self.suspects = 0;
                settlement.backoff = backoff.map(Backoff::For);
                settlement.failures = Some(0);
                settlement.failed = Some(FailedBatch { positions, is_dead: true, reason });
            }
            Decision::SplitBundle { backoff } => {
                self.suspects = batch.len();
                settlement.backoff = backoff.map(Backoff::For);
            }
            Decision::DisableEndpoint => settlement.backoff = Some(Backoff::Disabled),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_followed_to_its_end_and_retry_after_only_lengthens_it() {
        let schedule: RetrySchedule = "10s, 1m".parse().unwrap();
        let seconds = |earlier, asked| {
            schedule.backoff(earlier, 0, Some(Duration::from_secs(asked))).map(|pause| pause.as_secs())
        };
        assert!(matches!(seconds(0, 1), Some(10..=11)));
        assert_eq!((seconds(1, 100), seconds(2, 0)), (Some(100), None));
        assert!(matches!(schedule.backoff(0, 7, None).map(|pause| pause.as_secs()), Some(60..=66)));
    }

    #[test]
    fn the_default_lasts_about_three_days() {
        let total: Duration = RetrySchedule::DEFAULT.parse::<RetrySchedule>().unwrap().0.iter().sum();
        assert_eq!((total.as_secs() + 1800) / 3600, 72);
    }

    #[test]
    fn each_outcome_has_its_decision() {
        let schedule: RetrySchedule = "0s".parse().unwrap();
        let decide = |outcome, batch_size, earlier_attempts| {
            RetryState::default().decide(&schedule, outcome, batch_size, earlier_attempts)
        };
        let retry = Outcome::Retry { retry_after: None };
        let refused = Outcome::Refused { retry_after: None };
        assert_eq!(decide(Outcome::Delivered, 1, 0), Decision::Delete);
        assert_eq!(decide(retry, 1, 0), Decision::Retry { backoff: Duration::ZERO });
        assert_eq!(decide(retry, 1, 1), Decision::DeadLetter { backoff: None });
        assert_eq!(decide(refused, 1, 0), Decision::DeadLetter { backoff: None });
        assert_eq!(decide(refused, 2, 0), Decision::SplitBundle { backoff: None });
        assert_eq!(decide(Outcome::Gone, 1, 0), Decision::DisableEndpoint);
        let for_ever = Outcome::Retry { retry_after: Some(Duration::MAX) };
        assert_eq!(decide(for_ever, 1, 0), Decision::Retry { backoff: MAX_RETRY_AFTER });
    }
}
