//! The order in which stream processors read the inputs of one commit.

use hashbrown::HashMap;

use super::{EndedRecord, Journal, JournalInput};
use crate::model::{OrderValue, Position, Timestamp};

/// One step for a stream processor: an input either arrives or is retracted.
pub struct InputStep {
    /// The index into [`Journal::inputs`].
    pub index: usize,
    /// Whether the input leaves its window again, because the same commit replaces or removes its keyed record.
    pub is_retraction: bool,
}

/// Steps are sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey<'a> {
    rank: Option<&'a OrderValue>,
    time: Timestamp,
    event: Position,
    phase: Phase,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    PredecessorLeaves,
    Enters,
    Leaves,
}

impl Journal {
    /// The steps, sorted by the value of `ORDER BY`, then by time, then by arrival. A keyed record leaves just before
    /// its successor enters.
    pub fn input_steps(&self) -> impl Iterator<Item = InputStep> {
        let ends: HashMap<_, _> = self.ended_records.iter().map(|ended| (ended.event, ended)).collect();
        let mut steps = Vec::with_capacity(self.inputs.len());
        for (index, &JournalInput { time, event, ref input }) in self.inputs.iter().enumerate() {
            let sort_key = SortKey { rank: input.rank.as_ref(), time, event, phase: Phase::Enters };
            steps.push((sort_key, InputStep { index, is_retraction: false }));
            if let Some(&&EndedRecord { time: end, last_event: last, .. }) =
                ends.get(&event).filter(|_| input.is_for_a_window())
            {
                let phase = if last > event { Phase::PredecessorLeaves } else { Phase::Leaves };
                steps.push((
                    SortKey { rank: None, time: end.max(time), event: last, phase },
                    InputStep { index, is_retraction: true },
                ));
            }
        }
        steps.sort_by(|(one, _), (other, _)| one.cmp(other));
        steps.into_iter().map(|(_, step)| step)
    }
}
