//! Limits the work that all of one owner's subscriptions may do on one event.
//!
//! Each subscription has a budget of its own (`--subscription-budget`). Without a second limit (`--owner-budget`), an
//! owner could multiply that by adding subscriptions. Work is therefore charged to both.

use hashbrown::HashMap;

use crate::model::{Limits, Owner};

/// A filter that finishes within this many steps is not charged to its owner.
const FREE_STEPS: u64 = 512;

/// The steps that each owner has left for one event. It belongs to the thread that routes the event.
pub struct OwnerBudgets<'a> {
    pub limits: &'a Limits,
    owners: HashMap<Owner, u64>,
}

impl<'a> OwnerBudgets<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self { limits, owners: HashMap::new() }
    }

    /// The steps that an owner has left.
    pub fn steps_left(&mut self, owner: &Owner) -> &mut u64 {
        self.owners.entry(owner.clone()).or_insert(self.limits.owner_budget)
    }

    /// Runs `work`, and charges it to both a subscription's `steps` and its owner's budget. The error is a message for
    /// the user, which says which of the two ran out.
    pub fn spend<T>(&mut self, owner: &Owner, steps: &mut u64, work: impl FnOnce() -> T) -> Result<T, String> {
        let Limits { subscription_budget, owner_budget, .. } = *self.limits;
        let owner_steps = self.steps_left(owner);
        let allowed = (*steps).min(*owner_steps);
        let is_subscription_limit = *steps <= *owner_steps;
        let mut left = allowed;
        let outcome = super::run(&mut left, work);
        *steps -= allowed - left;
        *owner_steps -= allowed - left;
        outcome.map_err(|_| match is_subscription_limit {
            true => format!("the subscription overran its budget of {subscription_budget} steps on this event (--subscription-budget)"),
            false => format!("its owner's subscriptions overran their budget of {owner_budget} steps on this event (--owner-budget)"),
        })
    }

    /// Runs one of an owner's filters. Work as small as that of most filters is free, so that an event with many
    /// subscribers uses up nobody's budget. Larger work is run again from the start, and charged.
    pub fn evaluate<T>(&mut self, owner: &Owner, mut work: impl FnMut() -> T) -> Result<T, String> {
        super::run(&mut { FREE_STEPS }, &mut work)
            .or_else(|_| self.spend(owner, &mut { self.limits.subscription_budget }, work))
    }
}
