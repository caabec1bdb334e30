//! The retry rule: what is retried, after what backoff, and when a notification becomes a dead letter.
//!
//! | The sink's [`Outcome`] | The notifications | The queue |
//! |---|---|---|
//! | `Delivered` | Are deleted | Goes on |
//! | `Retry` | Use up one attempt | Backs off by the [`RetrySchedule`] |
//! | `Retry`, at the schedule's end | Become dead letters | Goes on |
//! | `Retry` for an overload, among several requests | Stay queued | Goes on with fewer requests |
//! | `Retry` for a server error, at the consumer's `max_attempts` | Become a dead letter if the probe passes | Sends a probe |
//! | `Refused`, for one notification | Becomes a dead letter | Goes on |
//! | `Refused`, for several | Are sent in smaller bundles, to find the one at fault | Goes on |
//! | `Gone` | Stay queued | Is disabled until its owner enables it |
//!
//! A backoff holds the whole queue, which keeps it in order. An endpoint's `retry_after` can lengthen it, and also
//! holds a queue that would go on. [`Circumstances::decide`] is this table. Only a sink can tell which outcome an
//! answer in its protocol is: for HTTP statuses, see `connectors/http/outcome.rs`.
//!
//! A server error does not say whether the notification or the endpoint is at fault. So a notification that has used up
//! `max_attempts` is followed at once by the next one, as a *probe*. If the endpoint takes that, the first is set aside.
//! If it fails too, the endpoint is down, both stay, and the queue backs off. With nothing else in the queue, the first
//! is set aside unless the endpoint had begun to fail before it.
//!
//! All of this is plain data, with no I/O and no locks. Attempts and backoffs are stored with the queue, so they
//! outlast a restart.

use std::str::FromStr;
use std::time::Duration;

use super::sink::{Outcome, RetryCause};
use crate::engine::access::Cleared;
use crate::model::{Attempt, Bundle, Consumer, Error, Position, QueuedNotification, Result};
use crate::storage::{Backoff, Failure, FailureCount, Settlement};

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
        count: FailureCount,
    },
    /// The notification has used up `max_attempts`, which is `threshold`. `backoff` applies if there is no probe to
    /// send, and the notification stays.
    Probe {
        threshold: u32,
        backoff: Duration,
    },
    /// `is_refused` says that the endpoint has answered, and so is up.
    DeadLetter {
        backoff: Option<Duration>,
        is_refused: bool,
    },
    /// The attempt does not count against the notifications, as the other requests may have caused the overload.
    Throttle {
        backoff: Option<Duration>,
    },
    /// The attempt does not count against the notifications, as it is not known which of them is at fault.
    SplitBundle {
        backoff: Option<Duration>,
    },
    /// The attempt does not count against the notifications.
    DisableEndpoint,
}

/// What the sender knew when a request started, as far as it bears on the decision.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    endpoint_failures: u32,
    /// The most requests that were seen under way with it, itself included.
    pub crowd: usize,
    pub is_probe: bool,
    /// Whether its notifications were in a bundle that is being split.
    is_suspect: bool,
}

/// A batch that has been sent, and how its first notification had fared before.
#[derive(Clone, Copy, Default)]
pub struct SentBatch {
    pub count: usize,
    pub attempts: u32,
    pub server_errors: u32,
}

impl SentBatch {
    /// `notifications` is not empty.
    pub fn of(notifications: &[Cleared<QueuedNotification>]) -> Self {
        let QueuedNotification { attempts, server_errors, .. } = *notifications[0];
        Self { count: notifications.len(), attempts, server_errors }
    }
}

impl Circumstances {
    /// Applies the retry rule to an attempt.
    pub fn decide(
        &self,
        schedule: &RetrySchedule,
        max_attempts: Option<u32>,
        outcome: Outcome,
        batch: SentBatch,
    ) -> Decision {
        let capped = |retry_after: Option<Duration>| retry_after.map(|asked| asked.min(MAX_RETRY_AFTER));
        match outcome {
            Outcome::Delivered => Decision::Delete,
            Outcome::Retry { cause: RetryCause::Overloaded, retry_after } if self.crowd > 1 => {
                Decision::Throttle { backoff: capped(retry_after) }
            }
            Outcome::Retry { cause, retry_after } => {
                let Some(backoff) = schedule.backoff(batch.attempts, self.endpoint_failures, capped(retry_after))
                else {
                    return Decision::DeadLetter { backoff: capped(retry_after), is_refused: false };
                };
                let is_used_up = |max: &u32| !self.is_probe && batch.server_errors + 1 >= *max;
                match (cause, max_attempts.filter(is_used_up)) {
                    (RetryCause::ServerError, Some(_)) if batch.count > 1 => Decision::SplitBundle { backoff: None },
                    (RetryCause::ServerError, None) if batch.count > 1 && self.is_suspect && max_attempts.is_some() => {
                        Decision::SplitBundle { backoff: None }
                    }
                    (RetryCause::ServerError, Some(threshold)) => Decision::Probe { threshold, backoff },
                    (RetryCause::ServerError, None) => Decision::Retry { backoff, count: FailureCount::ServerError },
                    _ => Decision::Retry { backoff, count: FailureCount::Attempt },
                }
            }
            Outcome::Refused { retry_after } if batch.count > 1 => {
                Decision::SplitBundle { backoff: capped(retry_after) }
            }
            Outcome::Refused { retry_after } => Decision::DeadLetter { backoff: capped(retry_after), is_refused: true },
            Outcome::Gone => Decision::DisableEndpoint,
        }
    }
}

/// The notifications that have used up `max_attempts`, and wait for the outcome of a probe.
struct Probe {
    threshold: u32,
    /// What is recorded if they are set aside.
    verdict: Failure,
    backoff: Duration,
    /// Whether the endpoint had not failed before the notification's first attempt.
    is_first_failure: bool,
}

/// What a sender remembers of its endpoint's failures.
#[derive(Default)]
pub struct RetryState {
    /// How often the endpoint has failed in a row, as the database last reported.
    pub endpoint_failures: u32,
    /// How many notifications at the head of the queue were in a bundle that is being split, and are not settled yet.
    suspects: usize,
    probe: Option<Probe>,
}

impl RetryState {
    /// Whether nothing is being retried or looked into.
    pub fn is_healthy(&self) -> bool {
        self.endpoint_failures == 0 && self.suspects == 0 && self.probe.is_none()
    }

    pub fn is_probing(&self) -> bool {
        self.probe.is_some()
    }

    /// Leaves the notifications that wait for a probe in the queue, to be tried again.
    pub fn abandon_probe(&mut self) {
        self.probe = None;
    }

    /// If the next request is a probe, it must pass the notifications that have had this many server errors.
    pub fn probe_threshold(&self) -> Option<u32> {
        self.probe.as_ref().map(|probe| probe.threshold)
    }

    /// Notes the notifications that the probe passes. If it has nothing to carry, their fate is decided without it.
    pub fn aim_probe(&mut self, passed: Vec<Position>, has_notification: bool, settlement: &mut Settlement) {
        let Some(probe) = &mut self.probe else { return };
        let positions = &mut probe.verdict.positions;
        positions.extend(passed);
        positions.sort_unstable();
        positions.dedup();
        match self.probe.take_if(|_| !has_notification) {
            Some(probe) if probe.is_first_failure && probe.verdict.positions.len() == 1 => {
                settlement.failed.push(probe.verdict)
            }
            Some(probe) => settlement.backoff = Some(Backoff::For(probe.backoff)),
            None => {}
        }
    }

    /// The limits of a consumer's next bundle, if it has bundles. After a refusal it holds half of the suspects, which
    /// bisects them.
    pub fn next_bundle(&self, consumer: &Consumer) -> Option<Bundle> {
        let configured = consumer.options().bundle?;
        Some(match self.suspects {
            0 => configured,
            suspects => Bundle { count: (suspects / 2).clamp(1, configured.count), delay: None, ..configured },
        })
    }

    /// The circumstances of a request that starts now, as one of `crowd`.
    pub fn circumstances(&self, crowd: usize) -> Circumstances {
        Circumstances {
            endpoint_failures: self.endpoint_failures,
            crowd,
            is_probe: self.is_probing(),
            is_suspect: self.suspects > 0,
        }
    }

    /// Adds a decision on a batch, which is not empty, to the settlement. `attempt` is its entry in the attempt log.
    pub fn apply(
        &mut self,
        decision: Decision,
        circumstances: Circumstances,
        batch: &[Cleared<QueuedNotification>],
        attempt: &Attempt,
        settlement: &mut Settlement,
    ) {
        let failure = |count, is_dead: bool| Failure {
            // Notifications that joined a bundle late have not had all their attempts, and stay queued.
            positions: batch
                .iter()
                .filter(|it| !is_dead || it.attempts >= batch[0].attempts)
                .map(|it| it.id.position)
                .collect(),
            count,
            is_dead,
            reason: attempt.error.clone().unwrap_or_default(),
            label: attempt.label.clone(),
        };
        let failures = circumstances.endpoint_failures.saturating_add(u32::from(!circumstances.is_probe));
        let probe = self.probe.take_if(|_| circumstances.is_probe);
        if matches!(decision, Decision::Delete | Decision::DeadLetter { is_refused: true, .. }) {
            settlement.failed.extend(probe.map(|probe| probe.verdict));
        }
        let mut back_off = |backoff: Option<Duration>| {
            settlement.backoff = settlement.backoff.max(backoff.map(Backoff::For));
        };
        match decision {
            Decision::Delete => {
                self.suspects = self.suspects.saturating_sub(if circumstances.is_suspect { batch.len() } else { 0 });
                if self.endpoint_failures > 0 {
                    settlement.failures.get_or_insert(0);
                }
            }
            Decision::Retry { backoff, count } => {
                back_off(Some(backoff));
                settlement.failures = Some(failures);
                // Only a bundle's first notification is charged with a server error. A probe would otherwise pass the
                // others, which have never been tried alone.
                let mut first = failure(count, false);
                let others =
                    Failure { positions: first.positions.split_off(1), ..failure(FailureCount::Attempt, false) };
                settlement.failed.extend([first, others]);
            }
            Decision::Probe { threshold, backoff } => {
                self.suspects = 0;
                settlement.failures = Some(failures);
                settlement.failed.push(failure(FailureCount::ServerError, false));
                let mut verdict = failure(FailureCount::Nothing, true);
                verdict.reason += &format!(" on the last of {threshold} tries (`max_attempts`)");
                let is_first_failure = circumstances.endpoint_failures <= batch[0].attempts;
                self.probe = Some(Probe { threshold, verdict, backoff, is_first_failure });
            }
            Decision::DeadLetter { backoff, .. } => {
                self.suspects = 0;
                back_off(backoff);
                settlement.failures = Some(0);
                settlement.failed.push(failure(FailureCount::Attempt, true));
            }
            Decision::Throttle { backoff } => back_off(backoff),
            Decision::SplitBundle { backoff } => {
                self.suspects = batch.len();
                back_off(backoff);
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

    fn retry(cause: RetryCause) -> Outcome {
        Outcome::Retry { cause, retry_after: None }
    }

    #[test]
    fn each_outcome_has_its_decision() {
        let schedule: RetrySchedule = "0s".parse().unwrap();
        let decide = |outcome, count, attempts| {
            Circumstances::default().decide(&schedule, None, outcome, SentBatch { count, attempts, server_errors: 0 })
        };
        let down = retry(RetryCause::Unavailable);
        let refused = Outcome::Refused { retry_after: None };
        assert_eq!(decide(Outcome::Delivered, 1, 0), Decision::Delete);
        assert_eq!(decide(down, 1, 0), Decision::Retry { backoff: Duration::ZERO, count: FailureCount::Attempt });
        assert_eq!(decide(down, 1, 1), Decision::DeadLetter { backoff: None, is_refused: false });
        assert_eq!(decide(refused, 1, 0), Decision::DeadLetter { backoff: None, is_refused: true });
        assert_eq!(decide(refused, 2, 0), Decision::SplitBundle { backoff: None });
        assert_eq!(decide(Outcome::Gone, 1, 0), Decision::DisableEndpoint);
        let for_ever = Outcome::Retry { cause: RetryCause::Overloaded, retry_after: Some(Duration::MAX) };
        assert_eq!(decide(for_ever, 1, 0), Decision::Retry { backoff: MAX_RETRY_AFTER, count: FailureCount::Attempt });
    }

    #[test]
    fn only_server_errors_use_up_max_attempts() {
        let schedule: RetrySchedule = "0s,0s,0s,0s".parse().unwrap();
        let decide = |cause, count, server_errors| {
            let batch = SentBatch { count, attempts: 3, server_errors };
            Circumstances::default().decide(&schedule, Some(2), retry(cause), batch)
        };
        let backoff = Duration::ZERO;
        assert_eq!(
            decide(RetryCause::ServerError, 1, 0),
            Decision::Retry { backoff, count: FailureCount::ServerError }
        );
        assert_eq!(decide(RetryCause::ServerError, 1, 1), Decision::Probe { threshold: 2, backoff });
        assert_eq!(decide(RetryCause::ServerError, 5, 1), Decision::SplitBundle { backoff: None });
        assert_eq!(decide(RetryCause::Unavailable, 1, 1), Decision::Retry { backoff, count: FailureCount::Attempt });
    }

    #[test]
    fn an_overload_among_several_requests_costs_no_attempt() {
        let crowded = Circumstances { crowd: 2, ..Circumstances::default() };
        let batch = SentBatch { count: 1, ..SentBatch::default() };
        let decision = crowded.decide(&"1s".parse().unwrap(), None, retry(RetryCause::Overloaded), batch);
        assert_eq!(decision, Decision::Throttle { backoff: None });
    }
}
