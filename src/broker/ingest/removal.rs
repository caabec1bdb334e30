//! Takes records out of keyed sources: on request, and at the end of their lifetime.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::releases::follow_releases;
use super::{Admitted, Ingest};
use crate::broker::commit::{LogTransaction, block_on};
use crate::engine::access::Principal;
use crate::engine::routing::KeysToLoad;
use crate::model::{Error, ErrorKind, Id, Key, Result, excerpt, now};

impl Ingest {
    /// Deletes one record for its publisher. Each route that holds it is sent a removal.
    pub async fn remove_record(&self, caller: Principal, source: &Id, key: String) -> Result<()> {
        let source_key = Admitted::new(caller.clone(), source, self.replica.fresh().await?)?.source.meta.key;
        let mut log = self.log.turn().await?.begin_in_lane(&[source_key]).await?;
        let source = Admitted::new(caller, source, Arc::clone(&log.snapshot))?.source;
        if source.meta.key != source_key {
            return Err(Error::conflict("the data source was replaced during the request; try again"));
        }
        let id = source.meta.id.clone();
        let shown = excerpt(&key, 100);
        if source.spec.key.is_none() {
            return Err(Error::invalid(format!("the data source `{id}` has no `key`, so it holds no records")));
        }
        log.read_records(source.meta.key, &KeysToLoad { changing: [key.clone()].into(), ..KeysToLoad::default() })
            .await?;
        log.read_snapshot_time(source.meta.key).await?;
        log.claim_positions().await?;
        let delete = move |log: &mut LogTransaction| {
            let deleted = log.delete_records(&source, vec![key])?;
            follow_releases(log).map(|()| deleted)
        };
        let (log, deleted) = log.run_blocking(delete).await?;
        if deleted == 0 {
            return Err(Error::new(ErrorKind::NotFound, format!("the data source `{id}` holds no record `{shown}`")));
        }
        log.commit().await
    }

    /// Removes the records whose lifetime has ended, some in each transaction, until none is left.
    pub async fn remove_expired_records(&self) -> Result<()> {
        while self.replica.store.has_expired_records(now()).await? {
            let mut log = self.log.begin().await?;
            let mut expired = BTreeMap::<Key, KeysToLoad>::new();
            for record in log.writer().expired_records(now()).await? {
                expired.entry(record.source).or_default().changing.insert(record.key);
            }
            let mut due = Vec::new();
            for (source, keys) in expired {
                log.read_records(source, &keys).await?;
                due.extend(log.snapshot.sources.by_key(source).map(|source| (Arc::clone(source), keys.changing)));
            }
            if due.is_empty() {
                break;
            }
            let remove = move |log: &mut LogTransaction| {
                due.into_iter().try_for_each(|(source, keys)| log.remove_records(&source, Vec::from_iter(keys)))?;
                // An expired copy may be among them, which its release is about to read.
                block_on(log.write_page())?;
                follow_releases(log)
            };
            let (log, ()) = log.run_blocking(remove).await?;
            log.commit().await?;
        }
        Ok(())
    }
}
