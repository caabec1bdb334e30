//! Takes records out of keyed sources: on request, and at the end of their lifetime.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Admitted, Pipeline};
use crate::broker::commit::PagedLog;
use crate::broker::replica::Locked;
use crate::engine::access::Principal;
use crate::engine::routing::Keys;
use crate::model::{Error, ErrorKind, Id, Key, Result, excerpt, now};

impl Pipeline {
    pub async fn remove_record(&self, caller: Principal, source: &Id, key: String) -> Result<()> {
        let Locked { log, snapshot } = self.replica.lock().await?;
        let source = Admitted::new(caller, source, Arc::clone(&snapshot))?.source;
        let id = source.stamp.id.clone();
        let shown = excerpt(&key, 100);
        if source.spec.key.is_none() {
            return Err(Error::invalid(format!("the data source `{id}` has no `key`, so it holds no records")));
        }
        let mut pages = PagedLog::new(log);
        pages.read_state(source.stamp.key, &Keys { changing: [key.clone()].into(), ..Keys::default() }).await?;
        pages.log.read_snapshot_time(&mut pages.ledger, source.stamp.key).await?;
        let registry = Arc::clone(&snapshot);
        let limits = self.replica.limits;
        match pages.run(move |pages| pages.delete_each(&source, vec![key], &registry, &limits)).await? {
            (_, 0) => Err(Error::new(ErrorKind::NotFound, format!("the data source `{id}` holds no record `{shown}`"))),
            (pages, _) => pages.commit(&self.delivery, &snapshot).await,
        }
    }

    pub async fn remove_expired_records(&self) -> Result<()> {
        while self.replica.store.has_expired_records(now()).await? {
            let Locked { log, snapshot } = self.replica.lock().await?;
            let mut pages = PagedLog::new(log);
            let mut expired = BTreeMap::<Key, Keys>::new();
            for record in pages.log.expired_records(now()).await? {
                expired.entry(record.source).or_default().changing.insert(record.key);
            }
            let mut due = Vec::new();
            for (source, keys) in expired {
                pages.read_state(source, &keys).await?;
                due.extend(snapshot.sources.by_key(source).map(|source| (Arc::clone(source), keys.changing)));
            }
            if due.is_empty() {
                break;
            }
            let registry = Arc::clone(&snapshot);
            let limits = self.replica.limits;
            let remove = move |pages: &mut PagedLog| {
                due.into_iter()
                    .try_for_each(|(source, keys)| pages.remove_each(&source, Vec::from_iter(keys), &registry, &limits))
            };
            pages.run(remove).await?.0.commit(&self.delivery, &snapshot).await?;
        }
        Ok(())
    }
}
