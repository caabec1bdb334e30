//! Matches one event: collects the solutions found for each entry, and charges their cost to the right budgets.
//!
//! One search serves all the entries of a table, so it runs on a budget of its own, and their owners share the cost. If
//! that search overruns, it is repeated for each entry alone, on that entry's budget, and only those that overrun by
//! themselves fail. So one owner's costly subscription can never make another owner's fail.
//!
//! An [`EventMatcher`] belongs to one call on one thread, and only reads the index.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::clause::with_large_stack;
use super::entry::{Eligibility, IndexEntry};
use super::general;
use super::output::Delivered;
use super::query::{CompiledQuery, Strategy};
use super::search::{search, search_alone};
use super::table::{Posting, ShapeTable};
use crate::engine::budget::{self, OwnerBudgets};
use crate::engine::graph::{ScratchTerms, TermId};
use crate::engine::reasoning::Entailed;
use crate::engine::sparql::{Evaluator, Row};
use crate::model::{Key, Limits, Owner, Timestamp};

/// What a matching entry delivers, or the reason why it could not be evaluated.
pub type MatchOutcome = Result<Delivered, String>;

/// The cost of a search this short is not worth dividing among several owners.
pub const NEGLIGIBLE_STEPS: u64 = 256;

/// The state of matching one event against an index.
pub struct EventMatcher<'a> {
    event: &'a Entailed,
    evaluator: Evaluator,
    eligibility: Eligibility<'a>,
    /// The entries met so far. `None` marks one that is not eligible for this event.
    candidates: IndexMap<Key, Option<Candidate<'a>>, hashbrown::DefaultHashBuilder>,
    budgets: OwnerBudgets<'a>,
}

/// An entry that may match the event.
struct Candidate<'a> {
    query: &'a CompiledQuery,
    owner: &'a Owner,
    /// The steps that are left of the subscription's own budget.
    steps: u64,
    state: CandidateState,
}

enum CandidateState {
    /// Not decided yet. It holds the solutions so far or, for a probed query, the seeds.
    Undecided(Vec<Row>),
    /// It delivers the event, and needs no more solutions.
    Matched,
    Failed(String),
}

impl<'a> EventMatcher<'a> {
    pub fn new(event: &'a Entailed, now: Timestamp, limits: &'a Limits, eligibility: Eligibility<'a>) -> Self {
        let budgets = OwnerBudgets::new(limits);
        Self { event, evaluator: Evaluator::at(now), eligibility, candidates: IndexMap::default(), budgets }
    }

    /// Makes the entry a candidate if it is not one yet, and returns its index in `candidates`.
    pub fn include(&mut self, key: Key, query: &'a CompiledQuery) -> usize {
        let entry = self.candidates.entry(key);
        let steps = self.budgets.limits.subscription_budget;
        let index = entry.index();
        entry.or_insert_with(|| {
            (self.eligibility.admit)(key).map(|owner| Candidate {
                query,
                owner,
                steps,
                state: CandidateState::Undecided(Vec::new()),
            })
        });
        index
    }

    /// Searches one table for all its entries at once.
    pub fn search(&mut self, table: &'a ShapeTable) {
        let sole_owner = table.owners.iter().next().filter(|_| table.owners.len() == 1);
        let allowed = self
            .budgets
            .limits
            .subscription_budget
            .min(sole_owner.map_or(u64::MAX, |(owner, _)| *self.budgets.steps_left(owner)));
        let mut left = allowed;
        let mut undecided = table.size;
        let event = self.event;
        let scopes = self.eligibility.scopes;
        let outcome = budget::run(&mut left, || {
            search(table, event, scopes, |posting, bindings| {
                let next = self.candidates.len();
                let candidate = self.include(posting.key, &posting.query);
                // An entry that is not eligible is subtracted from `undecided` once, when it is first met.
                if candidate == next
                    || matches!(self.candidates[candidate], Some(Candidate { state: CandidateState::Undecided(_), .. }))
                {
                    undecided -= usize::from(!self.offer_solution(candidate, posting, bindings));
                } else {
                    budget::charge(1);
                }
                undecided > 0
            });
        });
        // If the table's only entry overran, it pays for its second search and not for this one.
        let used = if outcome.is_err() && table.size == 1 { 0 } else { allowed - left };
        if sole_owner.is_some() || used > NEGLIGIBLE_STEPS {
            for (owner, instances) in table.owners.iter() {
                let share = u128::from(used) * *instances as u128 / table.size as u128;
                let owned = self.budgets.steps_left(owner);
                *owned = owned.saturating_sub(share as u64);
            }
        }
        if outcome.is_err() {
            let postings = table.buckets.iter().flat_map(|(_, bucket)| bucket.postings());
            let postings: BTreeMap<_, _> = postings.map(|posting| ((posting.key, posting.instance), posting)).collect();
            postings.into_values().for_each(|posting| self.search_separately(posting));
        }
    }

    /// Gives one solution to a candidate, and returns whether the candidate wants more.
    fn offer_solution(&mut self, candidate: usize, posting: &Posting, bindings: &[Option<TermId>]) -> bool {
        let Some(Candidate { query, owner, steps, state }) = &mut self.candidates[candidate] else { return false };
        let CandidateState::Undecided(rows) = state else { return false };
        let record = || record_solution(posting, bindings, rows, self.event, &self.evaluator);
        let is_free =
            posting.instance().residuals.is_empty() && posting.instance().slots.is_empty() && is_settled_by_one(query);
        match if is_free { Ok(true) } else { self.budgets.spend(owner, steps, record) } {
            Ok(false) => return true,
            Ok(true) => *state = CandidateState::Matched,
            Err(reason) => *state = CandidateState::Failed(reason),
        }
        false
    }

    /// Repeats a search that overran, for one of the table's entries and on that entry's own budget.
    fn search_separately(&mut self, posting: &'a Posting) {
        let candidate = self.include(posting.key, &posting.query);
        let Some(Candidate { query, owner, steps, state }) = &mut self.candidates[candidate] else { return };
        let CandidateState::Undecided(rows) = state else { return };
        if let Strategy::Exact = query.strategy() {
            rows.clear();
        }
        let outcome = self.budgets.spend(owner, steps, || {
            budget::charge(posting.instance().row_count().into());
            let entry = IndexEntry::unscoped(posting.key, owner, Arc::clone(&posting.query));
            let mut settled = false;
            search_alone(&entry, posting.instance, self.event, |_, bindings| {
                settled = record_solution(posting, bindings, rows, self.event, &self.evaluator);
                !settled
            });
            settled
        });
        match outcome {
            Ok(false) => {}
            Ok(true) => *state = CandidateState::Matched,
            Err(reason) => *state = CandidateState::Failed(reason),
        }
    }

    /// Evaluates the general queries, applies each query's output, and returns the outcomes sorted by key.
    pub fn finish(mut self) -> Vec<(Key, MatchOutcome)> {
        self.candidates.sort_unstable_keys();
        let event = self.event;
        let evaluator = &self.evaluator;
        let outcomes = self.candidates.into_iter().filter_map(|(key, candidate)| {
            let Candidate { query, owner, mut steps, state } = candidate?;
            let rows = match state {
                CandidateState::Matched => return Some((key, Ok(None))),
                CandidateState::Failed(reason) => return Some((key, Err(reason))),
                CandidateState::Undecided(rows) if rows.is_empty() && !query.is_evaluated_on_every_event() => {
                    return None;
                }
                CandidateState::Undecided(rows) => rows,
            };
            let one_is_enough = query.output().needs_one_solution();
            let evaluate = || {
                let solutions = match query.strategy() {
                    Strategy::Exact => rows,
                    Strategy::Probed(clause) => {
                        general::solutions(clause, Some(&rows), event, evaluator, one_is_enough)?
                    }
                    Strategy::Always(clause) => general::solutions(clause, None, event, evaluator, one_is_enough)?,
                };
                query.output().present(solutions, event.view(), evaluator)
            };
            let outcome = with_large_stack(|| self.budgets.spend(owner, &mut steps, evaluate));
            let outcome = outcome.and_then(|evaluated| evaluated.map_err(|error| format!("the query failed: {error}")));
            Some((key, outcome.transpose()?))
        });
        outcomes.collect()
    }
}

/// Whether the first solution from the index decides both the match and what is delivered.
fn is_settled_by_one(query: &CompiledQuery) -> bool {
    matches!(query.strategy(), Strategy::Exact) && query.output().needs_one_solution()
}

/// Tests a solution against the residual conditions. Returns true if it passes and that settles the match. If it passes
/// but more solutions are needed, it is appended to `rows`.
pub(super) fn record_solution(
    posting: &Posting,
    bindings: &[Option<TermId>],
    rows: &mut Vec<Row>,
    event: &Entailed,
    evaluator: &Evaluator,
) -> bool {
    let instance = posting.instance();
    let terms = LazyCell::new(|| ScratchTerms::new(event.view()));
    if !instance.residuals.iter().all(|condition| condition.holds(evaluator, &terms, bindings)) {
        return false;
    }
    if is_settled_by_one(&posting.query) {
        return true;
    }
    budget::charge(1 + instance.slots.len() as u64);
    let value = |slot: &Option<u16>| Some(terms.view.hashed(bindings[usize::from((*slot)?)]?).clone());
    rows.push(instance.slots.iter().map(value).collect());
    false
}
