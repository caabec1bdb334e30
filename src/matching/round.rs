//! The matching of one event: what each watcher has found, and what that has cost.
//!
//! A shape's search serves all its members, so it runs on a budget of its own, which their owners
//! share. If it overruns, each member is searched for alone, and only those that overrun by
//! themselves fail. One subscription's cost can therefore never fail another owner's.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Watcher;
use super::general;
use super::output::Delivered;
use super::search::search;
use super::selector::Method;
use super::table::{Member, Table};
use crate::budget::{self, Purse};
use crate::graph::{Scratch, TermId};
use crate::model::{Key, Limits, Timestamp};
use crate::reasoning::Entailed;
use crate::sparql::{Evaluator, Row};

/// What a watcher delivers, or why it could not be evaluated.
pub type Outcome = Result<Delivered, String>;

/// A search this short is not worth dividing among several owners.
const NEGLIGIBLE_STEPS: u64 = 256;
const STACK: usize = 4 << 20;

pub struct Round<'a> {
    event: &'a Entailed,
    terms: Scratch<'a>,
    evaluator: Evaluator,
    admit: &'a dyn Fn(Key) -> bool,
    accounts: IndexMap<Key, Account, hashbrown::DefaultHashBuilder>,
    purse: Purse<'a>,
}

struct Account {
    watcher: Arc<Watcher>,
    steps: u64,
    state: State,
}

enum State {
    /// With its solutions so far, or its seeds.
    Open(Vec<Row>),
    Matched,
    Failed(String),
    NotAdmitted,
}

impl<'a> Round<'a> {
    pub fn new(event: &'a Entailed, now: Timestamp, limits: &'a Limits, admit: &'a dyn Fn(Key) -> bool) -> Self {
        let (terms, purse) = (Scratch::new(event.view()), Purse::new(limits));
        Self { event, terms, evaluator: Evaluator::at(now), admit, accounts: IndexMap::default(), purse }
    }

    /// Opens the watcher's account, if it has none, and says where it is.
    pub fn include(&mut self, watcher: &Arc<Watcher>) -> usize {
        let entry = self.accounts.entry(watcher.key);
        let index = entry.index();
        entry.or_insert_with(|| Account {
            watcher: Arc::clone(watcher),
            steps: self.purse.limits.subscription_budget,
            state: if (self.admit)(watcher.key) { State::Open(Vec::new()) } else { State::NotAdmitted },
        });
        index
    }

    pub fn search(&mut self, table: &Table) {
        let sole_owner = table.owners.keys().next().filter(|_| table.owners.len() == 1);
        let allowed =
            self.purse.limits.subscription_budget.min(sole_owner.map_or(u64::MAX, |owner| *self.purse.of(owner)));
        let (mut left, mut open, event) = (allowed, table.members.len(), self.event);
        let outcome = budget::run(&mut left, || {
            search(table, event, |member, bindings| {
                let is_first = !self.accounts.contains_key(&member.watcher.key);
                let account = self.include(&member.watcher);
                if is_first || matches!(self.accounts[account].state, State::Open(_)) {
                    open -= usize::from(!self.take(account, member, bindings));
                } else {
                    budget::charge(1);
                }
                open > 0
            });
        });
        // A lone member's second search is the one that it pays for.
        let used = if outcome.is_err() && table.members.len() == 1 { 0 } else { allowed - left };
        if sole_owner.is_some() || used > NEGLIGIBLE_STEPS {
            for (owner, members) in &table.owners {
                let share = u128::from(used) * *members as u128 / table.members.len() as u128;
                let owned = self.purse.of(owner);
                *owned = owned.saturating_sub(share as u64);
            }
        }
        if outcome.is_err() {
            table.members.iter().for_each(|(_, member)| self.search_alone(member));
        }
    }

    /// Takes one solution into an account, and says whether more are of use.
    fn take(&mut self, account: usize, member: &Member, bindings: &[Option<TermId>]) -> bool {
        let Account { watcher, steps, state } = &mut self.accounts[account];
        let State::Open(rows) = state else { return false };
        let record = || record(member, bindings, rows, &self.terms, &self.evaluator);
        let is_free =
            member.filing().residue.is_empty() && member.filing().slots.is_empty() && is_settled_by_one(watcher);
        match if is_free { Ok(true) } else { self.purse.spend(&watcher.owner, steps, record) } {
            Ok(false) => return true,
            Ok(true) => *state = State::Matched,
            Err(reason) => *state = State::Failed(reason),
        }
        false
    }

    fn search_alone(&mut self, member: &Member) {
        let account = self.include(&member.watcher);
        let Account { watcher, steps, state } = &mut self.accounts[account];
        let State::Open(rows) = state else { return };
        if let Method::Exact = watcher.selector.method {
            rows.clear();
        }
        let outcome = self.purse.spend(&watcher.owner, steps, || {
            budget::charge(member.filing().tuples.len() as u64);
            let (mut table, mut settled) = (Table::new(Arc::clone(&member.filing().shape)), false);
            table.insert(member);
            search(&table, self.event, |_, bindings| {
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

    pub fn finish(mut self) -> Vec<(Key, Outcome)> {
        self.accounts.sort_unstable_keys();
        let (event, evaluator) = (self.event, &self.evaluator);
        let outcomes = self.accounts.into_iter().filter_map(|(key, Account { watcher, mut steps, state })| {
            let selector = &watcher.selector;
            let rows = match state {
                State::NotAdmitted => return None,
                State::Matched => return Some((key, Ok(None))),
                State::Failed(reason) => return Some((key, Err(reason))),
                State::Open(rows) if rows.is_empty() && !matches!(selector.method, Method::Always(_)) => return None,
                State::Open(rows) => rows,
            };
            let enough = selector.output.needs_one_solution();
            let evaluate = || {
                let solutions = match &selector.method {
                    Method::Exact => rows,
                    Method::Probed(clause) => general::solutions(clause, Some(&rows), event, evaluator, enough)?,
                    Method::Always(clause) => general::solutions(clause, None, event, evaluator, enough)?,
                };
                selector.output.present(solutions, event.view(), evaluator)
            };
            let outcome = stacker::maybe_grow(STACK, STACK, || self.purse.spend(&watcher.owner, &mut steps, evaluate));
            let outcome = outcome.and_then(|evaluated| evaluated.map_err(|error| format!("the query failed: {error}")));
            Some((key, outcome.transpose()?))
        });
        outcomes.collect()
    }
}

fn is_settled_by_one(watcher: &Watcher) -> bool {
    matches!(watcher.selector.method, Method::Exact) && watcher.selector.output.needs_one_solution()
}

/// Keeps a solution that passes the member's residue, and says whether that settles the match.
fn record(
    member: &Member,
    bindings: &[Option<TermId>],
    rows: &mut Vec<Row>,
    terms: &Scratch<'_>,
    evaluator: &Evaluator,
) -> bool {
    let filing = member.filing();
    if !filing.residue.iter().all(|condition| condition.holds(evaluator, terms, bindings)) {
        return false;
    }
    if is_settled_by_one(&member.watcher) {
        return true;
    }
    budget::charge(1 + filing.slots.len() as u64);
    let value = |slot: &Option<u16>| Some(terms.view.hashed(bindings[usize::from((*slot)?)]?).clone());
    rows.push(filing.slots.iter().map(value).collect());
    false
}
