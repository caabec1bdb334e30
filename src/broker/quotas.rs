//! Enforces each principal's quotas on publishing.
//!
//! Rates are leaky buckets in this gateway's memory, under one short lock, so each gateway allows the whole rate.
//! Backlogs are counted in the background by the registry, which stores here the owners who are over their backlog
//! quota.

use std::num::NonZeroU64;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use arc_swap::ArcSwap;
use hashbrown::{HashMap, HashSet};

use crate::model::{Error, ErrorKind, Owner, Quota, Result};

/// The `Retry-After` for a quota that time alone does not free.
const RETRY_AFTER_SECONDS: u32 = 30;

/// What each principal has used of their quotas, as this gateway knows it.
#[derive(Default)]
pub struct Quotas {
    buckets: Mutex<HashMap<(Owner, Rate), Bucket>>,
    /// The owners whose backlog was over their quota when it was last counted.
    pub over_backlog: ArcSwap<HashSet<Owner>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rate {
    Events,
    Bytes,
}

/// Holds one second's worth, and leaks at the quota's rate.
struct Bucket {
    level: f64,
    at: Instant,
}

impl Bucket {
    /// Fails with the seconds to wait if there is no room. An empty bucket accepts more than a second's worth, so that
    /// a large batch is only delayed and can still get through.
    fn check_room(&mut self, amount: f64, rate: f64, now: Instant) -> Result<(), u32> {
        self.level = (self.level - rate * now.duration_since(self.at).as_secs_f64()).max(0.0);
        self.at = now;
        let excess = self.level + amount.min(rate) - rate;
        if excess > 0.0 { Err((excess / rate).ceil() as u32) } else { Ok(()) }
    }
}

pub fn over_quota(detail: String) -> Error {
    Error::new(ErrorKind::OverQuota(RETRY_AFTER_SECONDS), detail)
}

pub fn over_backlog(owner: &Owner, max: u64) -> Error {
    over_quota(format!(
        "`{owner}` has more than {max} undelivered notifications (the quota `backlog`); see to the queues first"
    ))
}

impl Quotas {
    /// Takes an amount from a rate, or refuses it whole. With 0, it only asks whether there is room for 1.
    pub fn spend(&self, owner: &Owner, quota: &Quota, rate: Rate, amount: usize) -> Result<()> {
        let (max, name) = match rate {
            Rate::Events => (quota.events_per_second, "events"),
            Rate::Bytes => (quota.bytes_per_second, "bytes"),
        };
        let Some(max) = max.map(NonZeroU64::get) else { return Ok(()) };
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let bucket = buckets.entry((owner.clone(), rate)).or_insert(Bucket { level: 0.0, at: now });
        bucket.check_room(amount.max(1) as f64, max as f64, now).map_err(|seconds| {
            let detail = format!(
                "`{owner}` may publish {max} {name} a second (the quota `{name}_per_second`); try again in {seconds} s"
            );
            Error::new(ErrorKind::OverQuota(seconds), detail)
        })?;
        bucket.level += amount as f64;
        Ok(())
    }

    pub fn check_backlog(&self, owner: &Owner, quota: &Quota) -> Result<()> {
        let max = quota.backlog.filter(|_| self.over_backlog.load().contains(owner));
        max.map_or(Ok(()), |max| Err(over_backlog(owner, max)))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_large_batch_passes_once_and_is_then_paid_off() {
        let start = Instant::now();
        let mut bucket = Bucket { level: 0.0, at: start };
        assert_eq!(bucket.check_room(50.0, 10.0, start), Ok(()));
        bucket.level += 50.0;
        assert_eq!(bucket.check_room(10.0, 10.0, start), Err(5));
        assert_eq!(bucket.check_room(10.0, 10.0, start + Duration::from_secs(4)), Err(1));
        assert_eq!(bucket.check_room(10.0, 10.0, start + Duration::from_secs(5)), Ok(()));
    }
}
