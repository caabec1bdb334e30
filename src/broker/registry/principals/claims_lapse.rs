//! The lapse of stored claims.
//!
//! An entry acts with the claims that it was written with, while its owner is away. With `--claims-lifetime`, those
//! lapse unless the owner calls with them from time to time. This module records the calls, warns of a coming lapse,
//! and records the lapse. The rules are in [`access`](crate::engine::access).
//!
//! Each operation looks at the cached snapshot first, and takes the log's lock only if there is something to write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use crate::broker::registry::Registry;
use crate::engine::access::{Lapse, Principal, clear_route};
use crate::engine::routing::{EntryContent, Journal, Snapshot};
use crate::model::{
    Content, EntryMetadata, Event, EventKind, Kind, LastCall, Notification, Owner, Priority, Result, Timestamp, now,
};

/// The entries that a lapse affects: consumers, subscriptions, and sources that take a demand key.
fn entries_using_stored_claims(snapshot: &Snapshot) -> impl Iterator<Item = &EntryMetadata> {
    let on_demand = snapshot.registrations().filter(|(_, registration)| registration.demand_key.is_some());
    let consumers = snapshot.consumers.iter_after(None).map(|entry| &entry.meta);
    let subscriptions = snapshot.subscriptions.table.iter_after(None).map(|entry| &entry.meta);
    consumers.chain(subscriptions).chain(on_demand.map(|(source, _)| &source.meta))
}

/// The warning for an entry whose stored claims are about to lapse, or have lapsed.
pub fn lapse_warning(kind: Kind, entry: &EntryMetadata, snapshot: &Snapshot) -> Option<String> {
    let registration = || snapshot.sources.get(&entry.id)?.spec.registration.as_deref();
    let effect = match kind {
        Kind::Consumer | Kind::Subscription => "what needs them is held back",
        Kind::Source if registration().is_some_and(|it| it.demand_key.is_some()) => "its publisher is paused",
        _ => return None,
    };
    let owner = &entry.owner;
    Some(match snapshot.access.lapse_of(entry)? {
        Lapse::Due(time) => {
            format!(
                "its stored claims lapse at {time}, unless `{owner}` calls with a token that has them; then {effect}"
            )
        }
        Lapse::Past => format!(
            "its stored claims have lapsed, and {effect} until `{owner}` calls with a token that has them; a PUT gives it those of a newer one"
        ),
    })
}

/// Sends a notice to every consumer of each of the `owners` whose stored claims have just become due to lapse.
fn notify_of_lapses(before: &Snapshot, after: &Snapshot, owners: &BTreeSet<&Owner>, journal: &mut Journal) {
    let mut lapse_times = BTreeMap::<&Owner, Timestamp>::new();
    for entry in entries_using_stored_claims(after).filter(|entry| owners.contains(&entry.owner)) {
        if let (None, Some(Lapse::Due(end))) = (before.access.lapse_of(entry), after.access.lapse_of(entry)) {
            lapse_times.insert(&entry.owner, end);
        }
    }
    for (owner, end) in &lapse_times {
        tracing::warn!(%owner, %end, "stored claims lapse unless their owner calls with them");
    }
    for consumer in after.consumers.iter_after(None).map(|entry| &entry.meta) {
        let Some(end) = lapse_times.get(&consumer.owner) else { continue };
        let reason = "its owner has not lately called with the claims that their entries were written with; from `lapses`, \
            what needs those claims is held back until they do";
        let content = Content::json(&json!({"owner": consumer.owner, "lapses": end, "reason": reason}));
        let event = Event::new(EventKind::ClaimsLapsing, &consumer.id, &consumer.owner, content);
        let event = Event { priority: Priority::HIGHEST, ..event };
        let notice = clear_route(Notification::for_event(&event, &consumer.owner), None, consumer, &after.access);
        journal.append(event, notice);
    }
}

impl Registry {
    /// Records that the caller has called with their claims, which postpones the lapse of those that their entries
    /// store.
    pub async fn record_call(&self, caller: &Principal) -> Result<()> {
        let calls_in = |snapshot: &Snapshot| {
            snapshot.access.calls_to_record(caller, now()).filter(|_| snapshot.access.admit(caller).is_ok())
        };
        if calls_in(&self.replica.cached()).is_none() {
            return Ok(());
        }
        let record = async {
            let mut transaction = self.begin(None).await?;
            let before = Arc::clone(&transaction.before);
            let Some(calls) = calls_in(&before) else { return Ok(()) };
            let previous = before.access.calls.get(caller.name()).map(|entry| &entry.meta);
            transaction.write_principal_entry(
                Kind::Calls,
                caller.name(),
                previous,
                Some(EntryContent::Calls(calls)),
            )?;
            transaction.commit().await.map(drop)
        };
        // A transaction's future is large, and every request would carry it.
        Box::pin(record).await
    }

    /// Gives a full lifetime to claims that were stored while claims could not lapse. A gateway calls this as it
    /// starts.
    pub async fn start_claims_lifetimes(&self) -> Result<()> {
        let snapshot = self.replica.cached();
        if !entries_using_stored_claims(&snapshot).any(|entry| snapshot.access.lacks_call(entry)) {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        let before = Arc::clone(&transaction.before);
        let mut by_owner = BTreeMap::<&Owner, Vec<&EntryMetadata>>::new();
        for entry in entries_using_stored_claims(&before).filter(|entry| before.access.lacks_call(entry)) {
            by_owner.entry(&entry.owner).or_default().push(entry);
        }
        for (owner, entries) in by_owner {
            let last_change = transaction.log.writer().last_metadata(Kind::Calls, &owner.record_id()).await?;
            let calls = before.access.backfill_calls(owner, &entries, last_change.as_ref(), now());
            let previous = before.access.calls.get(owner);
            if previous.is_none_or(|previous| previous.spec != calls) {
                transaction.write_principal_entry(
                    Kind::Calls,
                    owner,
                    previous.map(|it| &it.meta),
                    Some(EntryContent::Calls(calls)),
                )?;
            }
        }
        transaction.commit().await.map(drop)
    }

    /// Marks stored claims as due to lapse, or as lapsed, when their owner has not called with them for long enough.
    pub async fn lapse_claims(&self) -> Result<()> {
        if self.replica.cached().access.aged_calls(now()).next().is_none() {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        let before = Arc::clone(&transaction.before);
        let lapsed = |calls: &[LastCall]| calls.iter().filter(|call| call.has_lapsed).count();
        let mut owners = BTreeSet::new();
        for (entry, calls) in before.access.aged_calls(now()) {
            transaction.set_audit_reason(match lapsed(&calls) > lapsed(&entry.spec) {
                true => "stored claims lapsed, as their owner has not called with them (--claims-lifetime)",
                false => "stored claims lapse soon, unless their owner calls with them (--claims-lifetime)",
            });
            transaction.write_principal_entry(
                Kind::Calls,
                &entry.meta.owner,
                Some(&entry.meta),
                Some(EntryContent::Calls(calls)),
            )?;
            owners.insert(&entry.meta.owner);
        }
        notify_of_lapses(&before, &transaction.after, &owners, &mut transaction.log.journal);
        transaction.commit().await.map(drop)
    }
}
