//! Deleting entries of any kind.

use std::sync::Arc;

use super::form::Form;
use crate::broker::commit::LogTransaction;
use crate::broker::registry::Registry;
use crate::broker::registry::request::Target;
use crate::engine::access::Principal;
use crate::engine::routing::{KeysToLoad, RegistryChange, RouteSurvey};
use crate::model::{Error, Id, Kind, Result};

/// A keyed source with more records is emptied before it is deleted, by this many in each transaction.
const REMOVAL_BATCH: usize = 500;

impl Registry {
    /// Deletes an entry. With the target's `cascade`, the entries that refer to it are changed or deleted too.
    pub async fn delete<F: Form>(self: &Arc<Self>, caller: &Principal, target: &Target) -> Result<()> {
        let (registry, caller, target) = (Arc::clone(self), caller.clone(), target.clone());
        // In a task of its own, so that a caller who leaves does not leave a source half emptied.
        let task = tokio::spawn(async move { registry.delete_entry(&caller, F::KIND, &target).await });
        task.await.map_err(Error::internal)?
    }

    async fn delete_entry(&self, caller: &Principal, kind: Kind, target: &Target) -> Result<()> {
        caller.require_role_for(kind)?;
        self.wait_for_composites(caller, kind, &target.id).await?;
        let survey = self.survey_deletion(caller, kind, &target.id).await?;
        let mut start = None;
        loop {
            let mut transaction = self.begin(Some(caller)).await?;
            // Later records are left to the last transaction, so that a publisher cannot keep this going.
            let start = *start.get_or_insert(transaction.log.journal.position);
            let key = transaction.require_changeable(caller, kind, target)?.key;
            transaction.delete(caller, kind, &target.id, target.cascade)?;
            let keyed = transaction.before.sources.by_key(key).filter(|source| source.spec.key.is_some()).cloned();
            if let Some(source) = keyed {
                let keys = transaction.log.writer().first_record_keys(key, start, REMOVAL_BATCH).await?;
                if keys.len() == REMOVAL_BATCH {
                    // The deletion is allowed, but is not written yet. Only the removals are committed.
                    let mut log = transaction.log;
                    let changing = keys.iter().cloned().collect();
                    log.read_records(key, &KeysToLoad { changing, ..KeysToLoad::default() }).await?;
                    let remove = move |log: &mut LogTransaction| log.remove_records(&source, keys);
                    log.run_blocking(remove).await?.0.commit().await?;
                    continue;
                }
            }
            transaction.survey = survey;
            return transaction.commit().await.map(drop);
        }
    }

    async fn survey_deletion(&self, caller: &Principal, kind: Kind, id: &Id) -> Result<Option<RouteSurvey>> {
        let snapshot = self.replica.cached();
        let Some(meta) = snapshot.meta(kind, id).filter(|meta| caller.require_owner_or_admin(kind, meta).is_ok())
        else {
            return Ok(None);
        };
        let change = RegistryChange { kind, meta: meta.clone(), content: None };
        if !snapshot.has_many_candidates(&change) {
            return Ok(None);
        }
        let limits = self.replica.limits;
        self.workers.run(caller.name(), move || Ok(snapshot.survey_routes(change, &limits))).await
    }
}
