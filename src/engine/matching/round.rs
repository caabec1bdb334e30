//! Matches one event: collects the solutions found for each entry, and charges their cost to the right budgets.
//!
//! One search serves all the entries of a table, so it runs on a budget of its own, and their owners share the cost. If
//! that search overruns, it is repeated for each entry alone, on that entry's budget, and only those that overrun by
//! themselves fail. So one owner's costly subscription can never make another owner's fail.
//!
//! An [`EventMatcher`] belongs to one call on one thread, and only reads the index.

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

/// What a matching entry delivers, or the reason why it could not be evaluated.
pub type MatchOutcome = Result<Delivered, String>;

/// The cost of a search this short is not worth dividing among several owners.
const NEGLIGIBLE_STEPS: u64 = 256;

/// The state of matching one event against an index.
pub struct Round<'a> {
    event: &'a Entailed,
    terms: ScratchTerms<'a>,
    evaluator: Evaluator,
    audience: Eligibility<'a>,
    /// The entries met so far. `None` marks one that is not eligible for this event.
    accounts: IndexMap<Key, Option<Account<'a>>, hashbrown::DefaultHashBuilder>,
    purse: OwnerBudgets<'a>,
}

/// An entry that may match the event.
struct Account<'a> {
    selector: &'a CompiledQuery,
    owner: &'a Owner,
    /// What is left of its own budget.
    steps: u64,
    state: State,
}

enum State {
    /// Not decided yet. It holds the solutions so far or, for a probed query, the seeds.
    Open(Vec<Row>),
    /// It delivers the event, and needs no more solutions.
    Matched,
    Failed(String),
}

impl<'a> Round<'a> {
    pub fn new(event: &'a Entailed, now: Timestamp, limits: &'a Limits, audience: Eligibility<'a>) -> Self {
        let terms = ScratchTerms::new(event.view());
        let purse = OwnerBudgets::new(limits);
        Self { event, terms, evaluator: Evaluator::at(now), audience, accounts: IndexMap::default(), purse }
    }

    /// Makes the entry a candidate if it is not one yet, and returns its index in `candidates`.
    pub fn include(&mut self, key: Key, selector: &'a CompiledQuery) -> usize {
        let entry = self.accounts.entry(key);
        let steps = self.purse.limits.subscription_budget;
        let index = entry.index();
        entry.or_insert_with(|| {
            (self.audience.admit)(key).map(|owner| Account { selector, owner, steps, state: State::Open(Vec::new()) })
        });
        index
    }

    /// Searches one table for all its entries at once.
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
                // An entry that is not eligible is subtracted from `undecided` once, when it is first met.
                if account == next || matches!(self.accounts[account], Some(Account { state: State::Open(_), .. })) {
                    open -= usize::from(!self.take(account, member, bindings));
                } else {
                    budget::charge(1);
                }
                open > 0
            });
        });
        // If the table's only entry overran, it pays for its second search and not for this one.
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

    /// Gives one solution to a candidate, and returns whether the candidate wants more.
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

    /// Repeats a search that overran, for one of the table's entries and on that entry's own budget.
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

    /// Evaluates the general queries, applies each query's output, and returns the outcomes sorted by key.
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

/// Whether the first solution from the index decides both the match and what is delivered.
fn is_settled_by_one(selector: &CompiledQuery) -> bool {
    matches!(selector.method(), Method::Exact) && selector.output().needs_one_solution()
}

/// Tests a solution against the residual conditions. Returns true if it passes and that settles the match. If it passes
/// but more solutions are needed, it is appended to `rows`.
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
