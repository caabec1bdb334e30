//! The audit log: recording refusals and the operator's policy, and reading it.
//!
//! Changes of the registry are recorded by their own [`Transaction`](super::Transaction). A refusal is written at once
//! the first time. Its repeats are counted in memory, behind a mutex, until the next [`Registry::flush_refusals`].

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::Registry;
use super::request::Page;
use crate::engine::access::Principal;
use crate::model::{AuditRecord, Owner, Result};
use crate::storage::AuditQuery;

/// Bounds how many lines a flood of refusals writes between two flushes.
const MAX_DISTINCT_REFUSALS: usize = 100;
/// How long a refused request waits for its line to be written.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// The refusals since the last flush. Each one's `count` is the number of its repeats that are not written yet.
#[derive(Default)]
pub(super) struct RecentRefusals(Mutex<HashMap<RefusalKey, AuditRecord>>);

/// Refusals that agree in these fields are repeats of each other.
#[derive(PartialEq, Eq, Hash)]
struct RefusalKey {
    who: Option<Owner>,
    target: String,
    status: Option<u16>,
    why: String,
}

impl RefusalKey {
    fn of(record: &AuditRecord) -> Self {
        Self { who: record.who.clone(), target: record.target.clone(), status: record.status, why: record.why.clone() }
    }
}

/// One line of the audit log: a change of the registry or of the policy, or a refused request.
#[derive(Serialize, ToSchema)]
pub struct AuditLine {
    #[schema(format = DateTime)]
    time: String,
    /// Who acted. It is null for the gateway itself, and for a caller without a valid token.
    who: Option<Owner>,
    /// `created`, `replaced`, `deleted`, `recalled`, `refused` or `configured`.
    action: &'static str,
    /// The resource's path. For a refusal, the request's method comes before the path.
    target: String,
    /// The HTTP status of a refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    /// The reason for the change or the refusal. It is null if the reader does not pass the entry's label.
    why: Option<String>,
    /// How many identical refusals this line represents.
    count: u64,
}

impl RecentRefusals {
    /// Counts a repeat, or returns a refusal that is the first of its kind and so is to be written at once.
    fn record(&self, mut refusal: AuditRecord) -> Option<AuditRecord> {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);

        if recent.len() >= MAX_DISTINCT_REFUSALS && !recent.contains_key(&RefusalKey::of(&refusal)) {
            refusal.target = "*".to_owned();
            refusal.why = "too many different refusals to list one by one".to_owned();
        }
        if let Some(earlier) = recent.get_mut(&RefusalKey::of(&refusal)) {
            earlier.count += 1;
            earlier.time = refusal.time;
            return None;
        }
        recent.insert(RefusalKey::of(&refusal), AuditRecord { count: 0, ..refusal.clone() });
        Some(refusal)
    }
}

impl Registry {
    /// Records a refused request. The first of its kind is written before this returns, and repeats are only counted.
    pub async fn record_refusal(&self, refusal: AuditRecord) {
        let Some(refusal) = self.refusals.record(refusal) else { return };
        let store = self.replica.store.clone();
        // The store logs any failure. The write has a task of its own, so that it finishes even if the caller hangs up.
        let _ = tokio::time::timeout(WRITE_TIMEOUT, tokio::spawn(async move { store.append_audit(&[refusal]).await }))
            .await;
    }

    /// Writes one line for each refusal that has been repeated since the last flush.
    pub async fn flush_refusals(&self) -> Result<()> {
        let recent = std::mem::take(&mut *self.refusals.0.lock().unwrap_or_else(PoisonError::into_inner));
        let repeats: Vec<_> = recent.into_values().filter(|record| record.count > 0).collect();
        if repeats.is_empty() { Ok(()) } else { self.replica.store.append_audit(&repeats).await }
    }

    /// Records the settings that affect access, if they differ from those recorded last.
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

    /// Reads a page of the audit log, for an auditor or an administrator.
    pub async fn audit_log(&self, caller: &Principal, query: AuditQuery) -> Result<Page<AuditLine>> {
        caller.require_auditor()?;
        self.flush_refusals().await?;
        let snapshot = self.replica.fresh().await?;
        let limit = query.limit;
        let mut records = self.replica.store.audit_log(&AuditQuery { limit: limit + 1, ..query }).await?;
        let next = (records.len() > limit).then(|| records[limit - 1].0.to_string());
        records.truncate(limit);
        let line = |(_, AuditRecord { time, who, action, target, status, why, label, count }): (i64, AuditRecord)| {
            let why = snapshot.access.caller_reader(caller).passes(&label).then_some(why);
            AuditLine { time: time.to_string(), who, action, target, status, why, count }
        };
        Ok(Page { items: records.into_iter().map(line).collect(), next })
    }
}
