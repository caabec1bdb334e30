//! What each owner has left to spend on one event.

use hashbrown::HashMap;

use crate::model::{Limits, Owner};

const FREE_STEPS: u64 = 512;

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

    /// Runs `work` on a subscription's `steps`, and on its owner's. The error says which of the two ran out.
    pub fn spend<T>(&mut self, owner: &Owner, steps: &mut u64, work: impl FnOnce() -> T) -> Result<T, String> {
        let Limits { subscription_budget, owner_budget, .. } = *self.limits;
        let owned = self.steps_left(owner);
        let allowed = (*steps).min(*owned);
        let is_own_limit = *steps <= *owned;
        let mut left = allowed;
        let outcome = super::run(&mut left, work);
        *steps -= allowed - left;
        *owned -= allowed - left;
        outcome.map_err(|_| match is_own_limit {
            true => format!("the subscription overran its budget of {subscription_budget} steps on this event (--subscription-budget)"),
            false => format!("its owner's subscriptions overran their budget of {owner_budget} steps on this event (--owner-budget)"),
        })
    }

    /// Runs one of an owner's filters. Work as small as most filters' is free, so that a wide fan-out drains nobody.
    pub fn evaluate<T>(&mut self, owner: &Owner, mut work: impl FnMut() -> T) -> Result<T, String> {
        super::run(&mut { FREE_STEPS }, &mut work)
            .or_else(|_| self.spend(owner, &mut { self.limits.subscription_budget }, work))
    }
}
