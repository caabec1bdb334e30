//! The audit log: refusals and the operator's policy go in here, and changes with their [`transaction`](super::transaction).

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Page, Registry};
use crate::engine::access::Principal;
use crate::model::{AuditRecord, Kind, Owner, Result};
use crate::storage::AuditQuery;

/// Bounds what a flood of refusals writes between two flushes.
const MAX_DISTINCT: usize = 100;
/// A refusal does not wait longer than this for its line.
const PATIENCE: Duration = Duration::from_secs(2);

/// The refusals since the last flush, each with how many repeats are not written yet.
#[derive(Default)]
pub(super) struct Refusals(Mutex<HashMap<RefusalKey, AuditRecord>>);

/// Who, what, the status, and why.
type RefusalKey = (Option<Owner>, String, Option<u16>, String);

/// A change of the registry or of the policy, or a refusal.
#[derive(Serialize, ToSchema)]
pub struct AuditLine {
    #[schema(format = DateTime)]
    time: String,
    /// Null for the gateway itself, and for a caller without a valid token.
    who: Option<Owner>,
    /// `created`, `replaced`, `deleted`, `refused` or `configured`.
    action: &'static str,
    /// The resource's path. That of a refusal follows the request's method.
    target: String,
    /// Of a refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    /// Null if the reader does not pass the entry's label.
    why: Option<String>,
    /// How many like refusals the line stands for.
    count: u64,
}

impl Refusals {
    /// Gives the refusal back if it is to be written now.
    fn note(&self, mut refusal: AuditRecord) -> Option<AuditRecord> {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = |record: &AuditRecord| (record.who.clone(), record.target.clone(), record.status, record.why.clone());
        if recent.len() >= MAX_DISTINCT && !recent.contains_key(&key(&refusal)) {
            refusal.target = "*".to_owned();
            refusal.why = "too many different refusals to list one by one".to_owned();
        }
        if let Some(earlier) = recent.get_mut(&key(&refusal)) {
            (earlier.count, earlier.time) = (earlier.count + 1, refusal.time);
            return None;
        }
        recent.insert(key(&refusal), AuditRecord { count: 0, ..refusal.clone() });
        Some(refusal)
    }
}

impl Registry {
    /// The first of its kind is written before this returns, and its repeats are counted.
    pub async fn record_refusal(&self, refusal: AuditRecord) {
        let (Some(refusal), store) = (self.refusals.note(refusal), self.replica.store.clone()) else { return };
        // The store logs a failure. In a task of its own, the line is written even if the caller hangs up.
        let _ = tokio::time::timeout(PATIENCE, tokio::spawn(async move { store.append_audit(&[refusal]).await })).await;
    }

    pub async fn flush_refusals(&self) -> Result<()> {
        let recent = std::mem::take(&mut *self.refusals.0.lock().unwrap_or_else(PoisonError::into_inner));
        let repeats: Vec<_> = recent.into_values().filter(|record| record.count > 0).collect();
        if repeats.is_empty() { Ok(()) } else { self.replica.store.append_audit(&repeats).await }
    }

    /// Writes the settings that bear on access, if they differ from those last written.
    pub async fn record_policy(&self, settings: String) -> Result<()> {
        let last = AuditQuery { action: Some(AuditRecord::CONFIGURED), limit: 1, ..AuditQuery::default() };
        if self.replica.store.audit_log(&last).await?.iter().any(|(_, record)| record.why == settings) {
            return Ok(());
        }
        self.replica
            .store
            .append_audit(&[AuditRecord::new(None, AuditRecord::CONFIGURED, "policy".to_owned(), settings)])
            .await
    }

    pub async fn audit_log(&self, caller: &Principal, query: AuditQuery) -> Result<Page<AuditLine>> {
        caller.require_role_for(Kind::Principal)?;
        self.flush_refusals().await?;
        let snapshot = self.replica.fresh().await?;
        let most = query.limit;
        let mut records = self.replica.store.audit_log(&AuditQuery { limit: most + 1, ..query }).await?;
        let next = (records.len() > most).then(|| records[most - 1].0.to_string());
        records.truncate(most);
        let line = |(_, AuditRecord { time, who, action, target, status, why, label, count }): (i64, AuditRecord)| {
            let why = snapshot.access.caller_reader(caller).passes(&label).then_some(why);
            AuditLine { time: time.to_string(), who, action, target, status, why, count }
        };
        Ok(Page { items: records.into_iter().map(line).collect(), next })
    }
}
