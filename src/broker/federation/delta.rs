//! Brings the set of declarations that a peer holds in line with its plan.
//!
//! Each receipt has the fingerprint of the set that the peer holds. This gateway remembers the last few sets that its
//! deltas should have produced, so the fingerprint usually identifies the set, and the next parcel carries the
//! difference from the plan. If the fingerprint is unknown, as after a restart, the parcel asks the peer to list what
//! it holds.
//!
//! This is plain data. Each link keeps it behind a mutex.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::plan::Plan;
use super::wire::{Delta, Parcel, Receipt};
use crate::model::Fingerprint;

const MAX_KNOWN_SETS: usize = 4;
/// Roughly what a fingerprint takes in a parcel.
const BYTES_PER_FINGERPRINT: usize = 20;

/// A set of declarations that the peer may hold.
struct KnownSet {
    fingerprint: Fingerprint,
    members: Arc<BTreeSet<Fingerprint>>,
    /// How many interests the delta to this set added, until they are counted in the link's traffic.
    uncounted_interests: usize,
}

/// The sets that one peer may hold, the latest first.
#[derive(Default)]
pub struct DeltaTracker(VecDeque<KnownSet>);

impl DeltaTracker {
    fn remember(&mut self, fingerprint: Fingerprint, members: Arc<BTreeSet<Fingerprint>>, uncounted_interests: usize) {
        self.0.retain(|set| set.fingerprint != fingerprint);
        self.0.push_front(KnownSet { fingerprint, members, uncounted_interests });
        self.0.truncate(MAX_KNOWN_SETS);
    }

    /// The set that a receipt's fingerprint identifies, if it is remembered, listed in the receipt, or empty.
    fn held_set(&self, receipt: &Receipt) -> Option<Arc<BTreeSet<Fingerprint>>> {
        if let Some(known) = self.0.iter().find(|set| set.fingerprint == receipt.holds) {
            return Some(Arc::clone(&known.members));
        }
        let empty = BTreeSet::new();
        receipt
            .names
            .iter()
            .chain([&empty])
            .find(|set| Fingerprint::of_set(set) == receipt.holds)
            .cloned()
            .map(Arc::new)
    }

    /// How many interests the peer has gained by coming to hold a set. A second call for that set returns zero.
    pub fn take_interest_count(&mut self, held: Fingerprint) -> usize {
        let set = self.0.iter_mut().find(|set| set.fingerprint == held);
        set.map_or(0, |set| std::mem::take(&mut set.uncounted_interests))
    }

    /// A parcel of about `max_bytes` that brings the peer's set closer to the plan. It is empty if the two are equal.
    ///
    /// Nothing is dropped until everything is added, so that an interest is in force before its cover goes.
    pub fn next_delta(&mut self, plan: &Plan, receipt: &Receipt, max_bytes: usize) -> Parcel {
        if receipt.holds == plan.set_fingerprint {
            self.remember(plan.set_fingerprint, Arc::clone(&plan.fingerprints), 0);
            return Parcel::default();
        }
        let Some(held) = self.held_set(receipt) else { return Parcel { asks_for_names: true, ..Parcel::default() } };
        let mut next = BTreeSet::clone(&held);
        let mut add = Vec::new();
        let mut bytes = 0;
        let mut interests = 0;
        let mut missing = plan.declarations.iter().filter(|(fingerprint, _)| !held.contains(fingerprint)).peekable();
        while let Some((fingerprint, declaration)) = missing.next_if(|_| bytes <= max_bytes) {
            bytes += declaration.text.text().len();
            interests += usize::from(declaration.is_interest);
            next.insert(*fingerprint);
            add.push(declaration.text.clone());
        }
        let max_dropped = if missing.peek().is_none() { 1 + max_bytes / BYTES_PER_FINGERPRINT } else { 0 };
        let drop: Vec<_> = held.difference(&plan.fingerprints).copied().take(max_dropped).collect();
        drop.iter().for_each(|fingerprint| _ = next.remove(fingerprint));
        self.remember(receipt.holds, held, 0);
        self.remember(Fingerprint::of_set(&next), next.into(), interests);
        Parcel { delta: Some(Delta { base: receipt.holds, add, drop }), ..Parcel::default() }
    }
}
