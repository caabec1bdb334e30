//! How long to wait after each failure.

use std::str::FromStr;
use std::time::Duration;

use crate::model::{Error, Result};

const LONGEST_PAUSE: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug, Clone)]
pub struct RetrySchedule(Vec<Duration>);

impl RetrySchedule {
    /// About three days in all.
    pub const DEFAULT: &str = "1s,5s,15s,1m,5m,15m,30m,1h,2h,4h,8h,8h,8h,8h,8h,8h,8h,8h";

    /// The pause after a notification that had failed `earlier` times fails again; `None` to give up.
    ///
    /// It follows the endpoint's `failures` in a row if those are more, so that a queue whose head keeps expiring backs
    /// off too. Up to a tenth is added, so that queues that failed together do not all come back together.
    pub fn pause(&self, earlier: u32, failures: u32, retry_after: Option<Duration>) -> Option<Duration> {
        if earlier as usize >= self.0.len() {
            return None;
        }
        let planned =
            self.0.get(earlier.max(failures) as usize).or(self.0.last())?.mul_f64(1.0 + fastrand::f64() / 10.0);
        Some(planned.max(retry_after.unwrap_or_default()))
    }

    /// For what never gives up: the pause after so many failures in a row, and no more than `longest`.
    pub fn pause_within(&self, failures: u32, longest: Duration) -> Duration {
        self.pause(0, failures, None).map_or(longest, |pause| pause.clamp(Duration::from_millis(100), longest))
    }
}

impl FromStr for RetrySchedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let pause = |part: &str| {
            let pause = humantime::parse_duration(part.trim()).ok().filter(|pause| *pause <= LONGEST_PAUSE);
            pause.ok_or_else(|| {
                Error::invalid(format!("`{part}` is not a pause of up to a year, such as 200ms, 1s or 5m"))
            })
        };
        text.split(',').map(pause).collect::<Result<_>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_followed_to_its_end_and_retry_after_only_lengthens_it() {
        let schedule: RetrySchedule = "10s, 1m".parse().unwrap();
        let seconds =
            |earlier, asked| schedule.pause(earlier, 0, Some(Duration::from_secs(asked))).map(|pause| pause.as_secs());
        assert!(matches!(seconds(0, 1), Some(10..=11)));
        assert_eq!((seconds(1, 100), seconds(2, 0)), (Some(100), None));
        assert!(matches!(schedule.pause(0, 7, None).map(|pause| pause.as_secs()), Some(60..=66)));
    }

    #[test]
    fn the_default_lasts_about_three_days() {
        let total: Duration = RetrySchedule::DEFAULT.parse::<RetrySchedule>().unwrap().0.iter().sum();
        assert_eq!((total.as_secs() + 1800) / 3600, 72);
    }
}
