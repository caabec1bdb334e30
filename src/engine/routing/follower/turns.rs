//! The order in which the inputs of one commit are read.

use hashbrown::HashMap;

use crate::engine::routing::{Journal, JournalInput};
use crate::model::{OrderValue, Position, Timestamp};

/// A keyed record that is no longer current, and so leaves all windows.
pub struct EndedRecord {
    pub event: Position,
    /// The time and the position of the last event before it ended, which is its successor if it has one.
    pub(in crate::engine::routing) at: (Timestamp, Position),
}

/// One step of a reader.
pub struct InputStep {
    /// Among the journal's inputs.
    pub index: usize,
    /// The input leaves its window again, as the same commit replaces or removes its keyed record.
    pub is_retraction: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place<'a> {
    rank: Option<&'a OrderValue>,
    time: Timestamp,
    event: Position,
    step: Step,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    PredecessorLeaves,
    Enters,
    Leaves,
}

impl Journal {
    /// By what ORDER BY gives or else by time, and then by arrival. A record leaves just before its successor enters.
    pub fn input_steps(&self) -> impl Iterator<Item = InputStep> {
        let ends: HashMap<_, _> = self.ended_records.iter().map(|ended| (ended.event, ended.at)).collect();
        let mut turns = Vec::with_capacity(self.inputs.len());
        for (index, &JournalInput { time, event, ref input }) in self.inputs.iter().enumerate() {
            let place = Place { rank: input.rank.as_ref(), time, event, step: Step::Enters };
            turns.push((place, InputStep { index, is_retraction: false }));
            if let Some(&(end, last)) = ends.get(&event).filter(|_| input.is_for_a_window()) {
                let step = if last > event { Step::PredecessorLeaves } else { Step::Leaves };
                turns.push((
                    Place { rank: None, time: end.max(time), event: last, step },
                    InputStep { index, is_retraction: true },
                ));
            }
        }
        turns.sort_by(|(one, _), (other, _)| one.cmp(other));
        turns.into_iter().map(|(_, turn)| turn)
    }
}
