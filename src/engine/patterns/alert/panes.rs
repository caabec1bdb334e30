//! The open windows of one partition.
//!
//! Time is cut into *panes*, and a window is a run of them. A record is added to one pane, and a window that closes merges
//! its panes. So sliding windows cost a record no more than tumbling ones do.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::basis::Basis;
use super::plan::WindowPlan;
use super::row::AlertRecord;
use super::{AlertContext, AlertMessage, PaneLink, Restriction};
use crate::engine::access::Policy;
use crate::engine::budget;
use crate::engine::filter::{Accumulator, Availability, EvalContext};
use crate::engine::scalar::Scalar;
use crate::model::{Content, Id, Key, Label, Timestamp, now};

const OVERRUN: &str = "it overran its budget on a window (--subscription-budget), so that window was left out";
const SPOILT: &str = "a record in a window was recalled, or may have got a higher label or a new constraint, and an aggregate cannot give one up, so that window was left out";

/// Its fields are a stored format.
#[derive(Serialize, Deserialize)]
struct Pane {
    id: Id,
    start: i64,
    /// One accumulator for each aggregate. `None` once one of its records may no longer count.
    totals: Option<Vec<Accumulator>>,
    basis: Basis,
    /// Whether it has records beside the one that `basis` names.
    has_several: bool,
}

/// Its fields are a stored format.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Panes {
    /// The panes that have records and are part of an open window, the earliest first.
    panes: VecDeque<Pane>,
    /// The end of the last window that has closed.
    pub closed: Option<i64>,
}

fn merge_totals(all: &mut [Accumulator], more: &[Accumulator], plan: &WindowPlan) {
    for ((aggregate, all), more) in plan.output.aggregates.iter().zip(all).zip(more) {
        aggregate.merge(all, more);
    }
}

impl Panes {
    pub fn is_empty(&self) -> bool {
        self.panes.is_empty()
    }

    /// The end of the next window that has records.
    pub fn next_end(&self, plan: &WindowPlan) -> Option<i64> {
        Some(plan.end_after(self.panes.front()?.start.max(self.closed.unwrap_or(i64::MIN))))
    }

    /// Whether a pane is part of a window that has not closed.
    fn is_open(&self, start: i64, plan: &WindowPlan) -> bool {
        self.closed.is_none_or(|closed| start >= closed + plan.every - plan.size)
    }

    /// Adds a record to those of its windows that are open, and returns whether all are.
    pub fn add(
        &mut self,
        record: &AlertRecord<'_>,
        time: i64,
        plan: &WindowPlan,
        context: &mut AlertContext<'_>,
    ) -> bool {
        let is_in_time = self.closed.is_none_or(|closed| time >= closed);
        self.closed = self.closed.max(Some(plan.end_after(time) - plan.every));
        let start = time.div_euclid(plan.pane) * plan.pane;
        if !self.is_open(start, plan) {
            return false;
        }
        let basis = Basis::of(record);
        let index = self.panes.partition_point(|pane| pane.start < start);
        match self.panes.get_mut(index).filter(|pane| pane.start == start) {
            Some(pane) => {
                pane.totals.iter_mut().for_each(|totals| merge_totals(totals, &record.row.totals, plan));
                pane.basis.merge(&basis, context.policy);
                pane.has_several = true;
            }
            None => {
                self.panes.reserve_exact(1);
                self.panes.insert(
                    index,
                    Pane {
                        id: Id::generate(),
                        start,
                        totals: Some(record.row.totals.clone()),
                        basis,
                        has_several: false,
                    },
                );
            }
        }
        let pane = self.panes[index].id.clone();
        context.pane_links.push(PaneLink { record: record.event.id.clone(), pane, label: record.label.clone() });
        is_in_time
    }

    /// Closes the windows that end by `time`, and returns the messages of those that pass `having`.
    pub fn close(
        &mut self,
        time: i64,
        consumer: Key,
        plan: &WindowPlan,
        context: &mut AlertContext<'_>,
    ) -> Vec<AlertMessage> {
        let mut messages = Vec::new();
        while let Some(end) = self.next_end(plan).filter(|end| *end <= time) {
            match self.message(end, plan, context) {
                Ok(message) => messages.extend(message),
                Err(reason) => {
                    let label = self.label(context.policy);
                    context.lost_windows.push((consumer, label, reason));
                }
            }
            self.closed = Some(end);
            while self.panes.front().is_some_and(|first| !self.is_open(first.start, plan)) {
                self.panes.pop_front();
            }
        }
        messages
    }

    /// The message of the earliest open window, which ends at `end`.
    fn message(
        &self,
        end: i64,
        plan: &WindowPlan,
        context: &AlertContext<'_>,
    ) -> Result<Option<AlertMessage>, &'static str> {
        let panes: Vec<_> = self.panes.iter().take_while(|pane| pane.start < end).collect();
        let Some(mut basis) = panes.first().map(|first| first.basis.clone()) else { return Ok(None) };
        let mut totals = vec![Accumulator::default(); plan.output.aggregates.len()];
        for pane in &panes {
            merge_totals(&mut totals, pane.totals.as_ref().ok_or(SPOILT)?, plan);
            basis.merge(&pane.basis, context.policy);
        }
        let bounds = [end - plan.size, end].map(|time| Scalar::of_timestamp(Timestamp::from_millisecond(time).ok()?));
        let results = plan.output.aggregates.iter().zip(totals).map(|(aggregate, total)| aggregate.result(total));
        let values: Vec<_> = bounds.into_iter().chain(results).collect();
        let evaluation = EvalContext::new(context.knowledge, Availability::Absent, Some(now()));
        let data = budget::run(&mut { context.limits.subscription_budget }, || plan.output.apply(&evaluation, &values));
        let panes = panes.iter().map(|pane| pane.id.clone()).collect();
        Ok(data
            .map_err(|_| OVERRUN)?
            .map(|data| AlertMessage { panes, ..AlertMessage::new(end, Content::json(&data), basis) }))
    }

    /// Takes recalled records out, and returns whether there were any. A pane that has others too is spoilt.
    pub fn forget(&mut self, is_recalled: impl Fn(&Id) -> bool) -> bool {
        let count = self.panes.len();
        self.panes.retain(|pane| pane.has_several || !is_recalled(&pane.id));
        let spoilt = self.panes.iter_mut().filter(|pane| is_recalled(&pane.id)).filter_map(|pane| pane.totals.take());
        spoilt.count() > 0 || self.panes.len() < count
    }

    /// Applies a new restriction to the records that cannot be checked again, and returns whether there were any.
    pub fn restrict(&mut self, restriction: &Restriction<'_>, policy: &Policy) -> bool {
        let is_thinned = self.panes.len() > 1 || self.panes.iter().any(|pane| pane.has_several);
        let mut is_changed = false;
        for pane in self.panes.iter_mut().filter(|pane| is_thinned && pane.totals.is_some()) {
            match restriction {
                Restriction::Label(label) => pane.basis.label = policy.join(&pane.basis.label, label),
                Restriction::Source(source) if !pane.basis.has_source(source) => continue,
                Restriction::Source(_) | Restriction::All => pane.totals = None,
            }
            is_changed = true;
        }
        is_changed
    }

    /// The join of the labels of its records.
    pub fn label(&self, policy: &Policy) -> Label {
        self.panes.iter().fold(Label::default(), |so_far, pane| policy.join(&so_far, &pane.basis.label))
    }

    pub fn bytes(&self) -> usize {
        let of_pane =
            |pane: &Pane| pane.basis.bytes() + pane.totals.iter().flatten().map(Accumulator::bytes).sum::<usize>();
        self.panes.capacity() * size_of::<Pane>() + self.panes.iter().map(of_pane).sum::<usize>()
    }
}
