//! The matching of one event: what each watcher has found, and what that has cost.
//!
//! A shape's search serves all its members, so it runs on a budget of its own, which their owners
//! share. If it overruns, each member is searched for alone, and only those that overrun by
//! themselves fail. One subscription's cost can therefore never fail another owner's.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::clause::with_large_stack;
use super::general;
use super::output::Delivered;
use super::search::{search, search_alone};
use super::selector::Method;
use super::table::{Member, Table};
use super::{CompiledQuery, Eligibility, IndexEntry};
use crate::engine::budget::{self, OwnerBudgets};
use crate::engine::graph::{ScratchTerms, TermId};
use crate::engine::reasoning::Entailed;
use crate::engine::sparql::{Evaluator, Row};
use crate::model::{Key, Limits, Owner, Timestamp};

/// What a watcher delivers, or why it could not be evaluated.
pub type MatchOutcome = Result<Delivered, String>;

/// A search this short is not worth dividing among several owners.
const NEGLIGIBLE_STEPS: u64 = 256;

pub struct Round<'a> {
    event: &'a Entailed,
    terms: ScratchTerms<'a>,
    evaluator: Evaluator,
    audience: Eligibility<'a>,
    /// `None` for a watcher that is not admitted.
    accounts: IndexMap<Key, Option<Account<'a>>, hashbrown::DefaultHashBuilder>,
    purse: OwnerBudgets<'a>,
}

struct Account<'a> {
    selector: &'a CompiledQuery,
    owner: &'a Owner,
    steps: u64,
    state: State,
}

enum State {
    /// With its solutions so far, or its seeds.
    Open(Vec<Row>),
    Matched,
    Failed(String),
}

impl<'a> Round<'a> {
    pub fn new(event: &'a Entailed, now: Timestamp, limits: &'a Limits, audience: Eligibility<'a>) -> Self {
        let terms = ScratchTerms::new(event.view());
        let purse = OwnerBudgets::new(limits);
        Self { event, terms, evaluator: Evaluator::at(now), audience, accounts: IndexMap::default(), purse }
    }

    /// Opens the watcher's account, if it has none, and says where it is.
    pub fn include(&mut self, key: Key, selector: &'a CompiledQuery) -> usize {
        let entry = self.accounts.entry(key);
        let steps = self.purse.limits.subscription_budget;
        let index = entry.index();
        entry.or_insert_with(|| {
            (self.audience.admit)(key).map(|owner| Account { selector, owner, steps, state: State::Open(Vec::new()) })
        });
        index
    }

    pub fn search(&mut self, table: &'a Table) {
        let sole_owner = table.owners.iter().next().filter(|_| table.owners.len() == 1);
        let allowed = self
            .purse
            .limits
            .subscription_budget
            .min(sole_owner.map_or(u64::MAX, |(owner, _)| *self.purse.steps_left(owner)));
        let mut left = allowed;
        let mut open = table.size;
        let event = self.event;
        let scopes = self.audience.scopes;
        let outcome = budget::run(&mut left, || {
            search(table, event, scopes, |member, bindings| {
                let next = self.accounts.len();
                let account = self.include(member.key, &member.selector);
                // One that is not admitted is counted off `open` once, when its account is new.
                if account == next || matches!(self.accounts[account], Some(Account { state: State::Open(_), .. })) {
                    open -= usize::from(!self.take(account, member, bindings));
                } else {
                    budget::charge(1);
                }
                open > 0
            });
        });
        // A lone member's second search is the one that it pays for.
        let used = if outcome.is_err() && table.size == 1 { 0 } else { allowed - left };
        if sole_owner.is_some() || used > NEGLIGIBLE_STEPS {
            for (owner, members) in table.owners.iter() {
                let share = u128::from(used) * *members as u128 / table.size as u128;
                let owned = self.purse.steps_left(owner);
                *owned = owned.saturating_sub(share as u64);
            }
        }
        if outcome.is_err() {
            let members = table.cells.iter().flat_map(|(_, cell)| cell.members());
            let members: BTreeMap<_, _> = members.map(|member| ((member.key, member.filing), member)).collect();
            members.into_values().for_each(|member| self.search_again(member));
        }
    }

    /// Takes one solution into an account, and says whether more are of use.
    fn take(&mut self, account: usize, member: &Member, bindings: &[Option<TermId>]) -> bool {
        let Some(Account { selector, owner, steps, state }) = &mut self.accounts[account] else { return false };
        let State::Open(rows) = state else { return false };
        let record = || record(member, bindings, rows, &self.terms, &self.evaluator);
        let is_free =
            member.filing().residue.is_empty() && member.filing().slots.is_empty() && is_settled_by_one(selector);
        match if is_free { Ok(true) } else { self.purse.spend(owner, steps, record) } {
            Ok(false) => return true,
            Ok(true) => *state = State::Matched,
            Err(reason) => *state = State::Failed(reason),
        }
        false
    }

    /// For one member of a table whose search has overrun, on that member's own budget.
    fn search_again(&mut self, member: &'a Member) {
        let account = self.include(member.key, &member.selector);
        let Some(Account { selector, owner, steps, state }) = &mut self.accounts[account] else { return };
        let State::Open(rows) = state else { return };
        if let Method::Exact = selector.method() {
            rows.clear();
        }
        let outcome = self.purse.spend(owner, steps, || {
            budget::charge(member.filing().rows().into());
            let watcher = IndexEntry::unscoped(member.key, owner, Arc::clone(&member.selector));
            let mut settled = false;
            search_alone(&watcher, member.filing, self.event, |_, bindings| {
                settled = record(member, bindings, rows, &self.terms, &self.evaluator);
                !settled
            });
            settled
        });
        match outcome {
            Ok(false) => {}
            Ok(true) => *state = State::Matched,
            Err(reason) => *state = State::Failed(reason),
        }
    }

    pub fn finish(mut self) -> Vec<(Key, MatchOutcome)> {
        self.accounts.sort_unstable_keys();
        let event = self.event;
        let evaluator = &self.evaluator;
        let outcomes = self.accounts.into_iter().filter_map(|(key, account)| {
            let Account { selector, owner, mut steps, state } = account?;
            let rows = match state {
                State::Matched => return Some((key, Ok(None))),
                State::Failed(reason) => return Some((key, Err(reason))),
                State::Open(rows) if rows.is_empty() && !selector.is_evaluated_on_every_event() => return None,
                State::Open(rows) => rows,
            };
            let enough = selector.output().needs_one_solution();
            let evaluate = || {
                let solutions = match selector.method() {
                    Method::Exact => rows,
                    Method::Probed(clause) => general::solutions(clause, Some(&rows), event, evaluator, enough)?,
                    Method::Always(clause) => general::solutions(clause, None, event, evaluator, enough)?,
                };
                selector.output().present(solutions, event.view(), evaluator)
            };
            let outcome = with_large_stack(|| self.purse.spend(owner, &mut steps, evaluate));
            let outcome = outcome.and_then(|evaluated| evaluated.map_err(|error| format!("the query failed: {error}")));
            Some((key, outcome.transpose()?))
        });
        outcomes.collect()
    }
}

fn is_settled_by_one(selector: &CompiledQuery) -> bool {
    matches!(selector.method(), Method::Exact) && selector.output().needs_one_solution()
}

/// Keeps a solution that passes the member's residue, and says whether that settles the match.
pub(super) fn record(
    member: &Member,
    bindings: &[Option<TermId>],
    rows: &mut Vec<Row>,
    terms: &ScratchTerms<'_>,
    evaluator: &Evaluator,
) -> bool {
    let filing = member.filing();
    if !filing.residue.iter().all(|condition| condition.holds(evaluator, terms, bindings)) {
        return false;
    }
    if is_settled_by_one(&member.selector) {
        return true;
    }
    budget::charge(1 + filing.slots.len() as u64);
    let value = |slot: &Option<u16>| Some(terms.view.hashed(bindings[usize::from((*slot)?)]?).clone());
    rows.push(filing.slots.iter().map(value).collect());
    false
}
