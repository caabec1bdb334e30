//! Bounds the memory that senders hold for large notifications and for concurrent requests, in a way that no owner can
//! exhaust.
//!
//! An attempt that hangs keeps its memory until it times out. So each owner may use only a share of the total, and
//! endpoints that are failing draw on a separate budget of the same size.
//!
//! Any task may acquire a permit. It takes the owner's semaphore first and the total second, so an owner who waits for
//! their share holds nothing of the total.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use hashbrown::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::{Error, Owner, Result};

const TOTAL_KIB: usize = 128 << 10;
/// A notification that is larger than this counts as this much, so that it can still be sent.
const OWNER_SHARE_KIB: usize = 16 << 10;
/// A concurrent request counts as at least this much, for its connection. That also bounds the number of sockets.
const MIN_REQUEST_KIB: usize = 16;

/// The budgets for endpoints that answer and for those that are failing.
#[derive(Default)]
pub struct MemoryBudget {
    healthy: Pool,
    failing: Pool,
}

/// Gives its memory back to the budget when it is dropped.
pub struct MemoryPermit {
    _of_owner: OwnedSemaphorePermit,
    _of_total: OwnedSemaphorePermit,
}

struct Pool {
    total: Arc<Semaphore>,
    /// An owner's share exists only while someone holds or awaits a part of it.
    shares: Mutex<HashMap<Owner, Weak<Semaphore>>>,
}

impl Default for Pool {
    fn default() -> Self {
        Self { total: Semaphore::new(TOTAL_KIB).into(), shares: Mutex::default() }
    }
}

impl Pool {
    fn share_of(&self, owner: &Owner) -> Arc<Semaphore> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        shares.get(owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            shares.retain(|_, share| share.strong_count() > 0);
            let share = Arc::new(Semaphore::new(OWNER_SHARE_KIB));
            shares.insert(owner.clone(), Arc::downgrade(&share));
            share
        })
    }
}

impl MemoryBudget {
    /// Waits until both the owner's share and the total have `bytes` free.
    pub async fn acquire(&self, owner: &Owner, is_failing: bool, bytes: usize) -> Result<MemoryPermit> {
        let pool = if is_failing { &self.failing } else { &self.healthy };
        let kib = (bytes >> 10).clamp(1, OWNER_SHARE_KIB) as u32;
        let of_owner = pool.share_of(owner).acquire_many_owned(kib).await.map_err(Error::internal)?;
        let of_total = Arc::clone(&pool.total).acquire_many_owned(kib).await.map_err(Error::internal)?;
        Ok(MemoryPermit { _of_owner: of_owner, _of_total: of_total })
    }

    /// Takes the memory for one more request to an endpoint that answers, if it is free at once.
    pub fn try_acquire(&self, owner: &Owner, bytes: usize) -> Option<MemoryPermit> {
        let kib = (bytes >> 10).clamp(MIN_REQUEST_KIB, OWNER_SHARE_KIB) as u32;
        let of_owner = self.healthy.share_of(owner).try_acquire_many_owned(kib).ok()?;
        let of_total = Arc::clone(&self.healthy.total).try_acquire_many_owned(kib).ok()?;
        Some(MemoryPermit { _of_owner: of_owner, _of_total: of_total })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_owner_whose_share_is_full_holds_up_nobody_else() {
        let budget = MemoryBudget::default();
        let acquire =
            |owner: &str, is_failing| budget.acquire(&owner.parse().unwrap(), is_failing, usize::MAX).now_or_never();
        let held = acquire("a", true);
        assert!(held.is_some() && acquire("a", true).is_none());
        assert!(acquire("a", false).is_some() && acquire("b", true).is_some());
        drop(held);
        assert!(acquire("a", true).is_some());
    }
}
