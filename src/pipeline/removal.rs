//! Takes records out of keyed sources: on request, and at the end of their lifetime.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Admitted, Pipeline};
use crate::access::Principal;
use crate::model::{Error, ErrorKind, Id, Key, Result, excerpt, now};
use crate::replica::Locked;
use crate::routing::{Keys, Ledger};
use crate::workers;

impl Pipeline {
    pub async fn remove_record(&self, caller: Principal, source: &Id, key: String) -> Result<()> {
        let locked = self.replica.lock().await?;
        let source = Admitted::new(caller, source, Arc::clone(&locked.snapshot))?.source;
        let (id, shown) = (&source.stamp.id, excerpt(&key, 100));
        if source.spec.key.is_none() {
            return Err(Error::invalid(format!("the data source `{id}` has no `key`, so it holds no records")));
        }
        match self.remove(locked, [(source.stamp.key, [key].into())].into()).await? {
            0 => Err(Error::new(ErrorKind::NotFound, format!("the data source `{id}` holds no record `{shown}`"))),
            _ => Ok(()),
        }
    }

    pub async fn remove_expired_records(&self) -> Result<()> {
        while self.replica.store.has_expired_records(now()).await? {
            let mut locked = self.replica.lock().await?;
            let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
            for record in locked.log.expired_records(now()).await? {
                keys.entry(record.source).or_default().insert(record.key);
            }
            if self.remove(locked, keys).await? == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Counts those that were there.
    async fn remove(
        &self,
        Locked { mut log, snapshot }: Locked,
        keys: BTreeMap<Key, BTreeSet<String>>,
    ) -> Result<usize> {
        let mut ledger = Ledger::default();
        for (source, keys) in &keys {
            log.read_into(&mut ledger, *source, &Keys { changing: keys.clone(), ..Keys::default() }).await?;
        }
        let mut journal = log.journal();
        let registry = Arc::clone(&snapshot);
        let limits = self.replica.limits;
        let (journal, removed) = workers::at_once(move || {
            let sources = keys.iter().filter_map(|(source, keys)| Some((registry.sources.by_key(*source)?, keys)));
            let records = sources.flat_map(|(source, keys)| keys.iter().map(move |key| (source, key)));
            let removed =
                records.filter(|(source, key)| ledger.remove(source, key, &registry, &mut journal, &limits)).count();
            Ok((journal, removed))
        })
        .await?;
        self.delivery.commit(log, &snapshot, &journal).await?;
        Ok(removed)
    }
}
