//! Stored claims lapse unless their owner goes on calling with a token that has them.
//!
//! An identity provider does not say when it withdraws a claim; its tokens just stop having it. So the registry keeps
//! each principal's [`LastCall`] with each set of claims. When a call has grown old, its owner is first warned, and it
//! lapses a while after that. Both are changes in the log, so all gateways agree on them, and no call lapses without
//! its warning.
//!
//! A lapse stops nothing from being queued. It only keeps notifications from [leaving](Reader::may_receive), until the
//! owner calls again.

use std::time::Duration;

use super::{Authority, Principal, Reader, Role};
use crate::model::{Claims, Entry, EntryMetadata, Label, LastCall, Owner, Timestamp};

/// How long an identity provider's claims last, unless the operator sets one lifetime for all claims.
const DEFAULT_LIFETIME: Duration = Duration::from_hours(7 * 24);
/// A principal may call with several tokens. Beyond this many sets of claims, the oldest is forgotten.
const MAX_CALLS: usize = 32;
/// A call is recorded again once its lifetime divided by this has passed, so that most requests write nothing.
const RENEWALS_PER_LIFETIME: u32 = 10;

/// The state of an entry's stored claims when no recent call has them all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lapse {
    /// They will lapse at this time.
    Due(Timestamp),
    /// They have lapsed.
    Past,
}

/// How long before a lapse its warning comes: two sevenths of the lifetime, which is two days by default.
fn notice_period(lifetime: Duration) -> Duration {
    lifetime / 7 * 2
}

fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// When a call lapses, or `None` until its owner has been warned. A late warning postpones the lapse.
fn lapse_time(call: &LastCall, lifetime: Duration) -> Option<Timestamp> {
    Some(later(call.time, lifetime).max(later(call.warned?, notice_period(lifetime))))
}

impl Authority {
    fn calls_of(&self, name: &Owner) -> &[LastCall] {
        self.calls.get(name).map_or(&[], |entry| &entry.spec)
    }

    /// How long a principal's stored claims last, or `None` if they do not lapse. Claims from a provider that has been
    /// removed from the settings still lapse.
    fn claims_lifetime(&self, name: &Owner) -> Option<Duration> {
        let is_of_provider = || self.is_of_provider(name) || self.calls_of(name).iter().any(|call| call.is_of_provider);
        self.policy.claims_lifetime.or_else(|| is_of_provider().then_some(DEFAULT_LIFETIME))
    }

    fn is_of_provider(&self, name: &Owner) -> bool {
        let prefix = name.as_str().split_once(':').map(|(prefix, _)| prefix);
        self.policy.providers.iter().any(|provider| Some(provider.as_str()) == prefix)
    }

    fn new_call(&self, name: &Owner, claims: Claims, time: Timestamp) -> LastCall {
        LastCall { claims, time, is_of_provider: self.is_of_provider(name), warned: None, has_lapsed: false }
    }

    /// The caller's calls with the present one added, or `None` if a recent call already has its claims.
    pub fn calls_to_record(&self, caller: &Principal, now: Timestamp) -> Option<Vec<LastCall>> {
        let lifetime = self.claims_lifetime(caller.name()).filter(|_| !caller.is_vouched)?;
        let is_recent =
            |call: &LastCall| call.warned.is_none() && later(call.time, lifetime / RENEWALS_PER_LIFETIME) > now;
        let calls = self.calls_of(caller.name());
        if calls.iter().any(|call| is_recent(call) && self.policy.holds_all(&call.claims, caller.token_claims())) {
            return None;
        }
        let others = calls.iter().filter(|call| !self.policy.holds_all(caller.token_claims(), &call.claims)).cloned();
        let latest = self.new_call(caller.name(), caller.token_claims().clone(), now);
        Some([latest].into_iter().chain(others).take(MAX_CALLS.max(calls.len())).collect())
    }

    /// Whether an entry's claims can lapse but have no call on record. That happens if the entry was written before
    /// claims were given a lifetime.
    pub fn lacks_call(&self, entry: &EntryMetadata) -> bool {
        let is_on_record = |call: &LastCall| self.policy.holds_all(&call.claims, &entry.stored_claims.claims);
        !entry.stored_claims.is_vouched
            && self.claims_lifetime(&entry.owner).is_some()
            && !self.calls_of(&entry.owner).iter().any(is_on_record)
    }

    /// The calls of the owner of `entries`, as if they had called now with the claims of each.
    ///
    /// `last_change` is the last change to their calls. An entry that is older than that change once had a call, which
    /// an earlier release of infod deleted when it lapsed. In that release built-in roles did not lapse, so only the
    /// built-in roles are recorded for such an entry, and only if its owner has no calls on record.
    pub fn backfill_calls(
        &self,
        name: &Owner,
        entries: &[&EntryMetadata],
        last_change: Option<&EntryMetadata>,
        now: Timestamp,
    ) -> Vec<LastCall> {
        let known = self.calls_of(name);
        let mut calls = Vec::<LastCall>::new();
        for entry in entries {
            let mut claims = entry.stored_claims.claims.clone();
            if last_change.is_some_and(|change| change.position > entry.position) {
                if !known.is_empty() {
                    continue;
                }
                claims.roles.retain(|role| Role::is_built_in(role));
                claims = Claims { roles: claims.roles, ..Claims::default() };
            }
            if !calls.iter().any(|call| self.policy.holds_all(&call.claims, &claims)) {
                calls.push(self.new_call(name, claims, now));
            }
        }
        calls.extend_from_slice(known);
        calls
    }

    /// Finds each principal with a call that is due for its warning or its lapse, and gives their calls after that
    /// step.
    pub fn aged_calls(&self, now: Timestamp) -> impl Iterator<Item = (&Entry<Vec<LastCall>>, Vec<LastCall>)> {
        self.calls.values().filter_map(move |entry| {
            let lifetime = self.claims_lifetime(&entry.meta.owner)?;
            let is_due = |call: &LastCall| {
                let warning = later(call.time, lifetime - notice_period(lifetime));
                !call.has_lapsed && lapse_time(call, lifetime).unwrap_or(warning) <= now
            };
            let aged = |call: &LastCall| match call.warned {
                _ if !is_due(call) => call.clone(),
                None => LastCall { warned: Some(now), ..call.clone() },
                Some(_) => LastCall { has_lapsed: true, ..call.clone() },
            };
            entry.spec.iter().any(is_due).then(|| (&**entry, entry.spec.iter().map(aged).collect()))
        })
    }

    /// Whether an entry's stored claims have lapsed, or when they will. `None` if they do not lapse, or if a call that
    /// has them all has had no warning yet.
    pub fn lapse_of(&self, entry: &EntryMetadata) -> Option<Lapse> {
        let reader = self.entry_reader(entry);
        let calls = reader.live_calls()?;
        let lifetime = self.claims_lifetime(&entry.owner)?;
        let mut lapse = Lapse::Past;
        for call in calls.filter(|call| self.sees_as_much(&call.claims, &entry.stored_claims.claims)) {
            let end = lapse_time(call, lifetime)?;
            if !matches!(lapse, Lapse::Due(other) if other > end) {
                lapse = Lapse::Due(end);
            }
        }
        Some(lapse)
    }
}

impl<'a> Reader<'a> {
    /// The reader's calls that have not lapsed and had the role that its entry needs. `None` if its claims do not
    /// lapse.
    fn live_calls(&self) -> Option<impl Iterator<Item = &'a LastCall> + use<'a>> {
        let authority = self.authority;
        let role = self.role?;
        let calls = authority.calls.get(self.name).filter(|_| !self.is_vouched)?;
        authority.claims_lifetime(self.name)?;
        Some(calls.spec.iter().filter(move |call| !call.has_lapsed && role.is_among(&call.claims.roles)))
    }

    /// Whether the reader passes a label by claims that have not lapsed, and so may be sent what has that label.
    pub fn may_receive(&self, label: &Label) -> bool {
        match self.live_calls() {
            Some(mut calls) => calls.any(|call| self.check_capped(label, Some(&call.claims)).is_ok()),
            None => self.passes(label),
        }
    }
}
