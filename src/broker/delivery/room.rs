//! A bound on the large notifications that senders hold, shared so that nobody's endpoints can use it all up.
//!
//! A request that hangs keeps its room until its time limit. So each owner has only a part of the whole, and endpoints
//! that are failing have room of their own.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use hashbrown::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::{Error, Owner, Result};

/// In KiB. A notification that is larger than an owner's part counts as that much.
const FOR_ALL: usize = 128 << 10;
const FOR_AN_OWNER: usize = 16 << 10;

pub struct Room {
    /// For endpoints that answer, and for those that are failing.
    all: [Arc<Semaphore>; 2],
    parts: Mutex<HashMap<(Owner, bool), Weak<Semaphore>>>,
}

impl Default for Room {
    fn default() -> Self {
        Self { all: [FOR_ALL; 2].map(|size| Semaphore::new(size).into()), parts: Mutex::default() }
    }
}

impl Room {
    fn part(&self, key: (Owner, bool)) -> Arc<Semaphore> {
        let mut parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner);
        parts.retain(|_, part| part.strong_count() > 0);
        parts.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let part = Arc::new(Semaphore::new(FOR_AN_OWNER));
            parts.insert(key, Arc::downgrade(&part));
            part
        })
    }

    pub async fn take(&self, owner: &Owner, is_failing: bool, bytes: usize) -> Result<[OwnedSemaphorePermit; 2]> {
        let size = (bytes >> 10).clamp(1, FOR_AN_OWNER) as u32;
        let own = self.part((owner.clone(), is_failing)).acquire_many_owned(size).await.map_err(Error::internal)?;
        let all = Arc::clone(&self.all[usize::from(is_failing)]);
        Ok([own, all.acquire_many_owned(size).await.map_err(Error::internal)?])
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_owner_whose_part_is_full_holds_up_nobody_else() {
        let room = Room::default();
        let take = |owner: &str, is_failing| room.take(&owner.parse().unwrap(), is_failing, usize::MAX).now_or_never();
        let held = take("a", true);
        assert!(held.is_some() && take("a", true).is_none());
        assert!(take("a", false).is_some() && take("b", true).is_some());
        drop(held);
        assert!(take("a", true).is_some());
    }
}
