//! Records where a computation on the knowledge could have gone another way with another overlay.
//!
//! A computation sees a graph only through its look-ups. So if two overlays answer all of those alike, it gives the same
//! result on both, and has to be run only once. Every overlay is a part of the *whole* one, which has all the labelled
//! knowledge. So only the look-ups that the whole one has an answer to are noted, and for most events there are none.
//!
//! # Concurrency
//!
//! The recording is thread-local, as a [budget](crate::engine::budget) is, so that no look-up can go round it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::vocabulary::rdf;
use super::{Layer, Query, TermId, Triple};

/// Overlays with more answers to one look-up count as different, as it would take too long to compare them.
const MAX_COMPARED: usize = 64;

thread_local! {
    /// Whether there is a recording. It is read for each look-up, and so is kept apart from what needs a destructor.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

/// What decides which rules a triple may set off: its predicate and, for `rdf:type`, its class. `None` is a variable.
pub type RuleKey = [Option<TermId>; 2];

pub fn rule_key([_, predicate, object]: Query) -> RuleKey {
    [predicate, object.filter(|_| predicate == Some(rdf::TYPE))]
}

/// What a computation has asked of the knowledge.
#[derive(Clone, Default)]
pub struct Reads {
    /// The look-ups that the whole overlay has an answer to.
    queries: HashSet<Query>,
    /// The keys of the triples that it has reasoned over.
    pub rule_keys: SmallVec<[RuleKey; 4]>,
}

struct Recording {
    whole: Arc<Layer>,
    notes_rule_keys: bool,
    reads: Reads,
}

/// Puts the outer recording back, also when a budget unwinds the stack.
struct Outer(Option<Recording>);

impl Outer {
    fn replaced_by(inner: Option<Recording>) -> Self {
        IS_RECORDING.set(inner.is_some());
        Self(RECORDING.replace(inner))
    }
}

impl Drop for Outer {
    fn drop(&mut self) {
        IS_RECORDING.set(self.0.is_some());
        RECORDING.set(self.0.take());
    }
}

/// Runs `work`, and adds what it reads to `reads`. Rule keys are needed only if some overlay has rules of its own.
pub fn record<T>(whole: &Arc<Layer>, notes_rule_keys: bool, reads: Reads, work: impl FnOnce() -> T) -> (T, Reads) {
    let _outer = Outer::replaced_by(Some(Recording { whole: Arc::clone(whole), notes_rule_keys, reads }));
    let outcome = work();
    (outcome, RECORDING.take().map(|recording| recording.reads).unwrap_or_default())
}

/// Runs work that is no part of the computation which is being recorded.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    let _outer = Outer::replaced_by(None);
    work()
}

#[inline]
fn with_recording<T>(work: impl FnOnce(&mut Recording) -> T) -> Option<T> {
    IS_RECORDING.get().then(|| RECORDING.with_borrow_mut(|recording| recording.as_mut().map(work)))?
}

#[inline]
pub(super) fn note(query: Query) {
    with_recording(|Recording { whole, reads, .. }| {
        if query.iter().all(|id| *id < Some(whole.terms.end())) && whole.triples.count(query, false) > 0 {
            reads.queries.insert(query);
        }
    });
}

/// Notes that rules have been applied to all the triples of an event's layer.
pub fn note_reasoning(event: &Layer) {
    with_recording(|Recording { notes_rule_keys, reads, .. }| {
        if *notes_rule_keys {
            let triples = event.triples.matching([None; 3], false);
            reads.rule_keys.extend(triples.map(|triple: Triple| rule_key(triple.map(Some))));
            reads.rule_keys.sort_unstable();
            reads.rule_keys.dedup();
        }
    });
}

/// Asks the whole overlay, if there is a recording. A summary of the knowledge that only saves look-ups has to cover that
/// overlay too, or those look-ups would be missing from the recording.
#[inline]
pub(super) fn ask_whole<T>(ask: impl FnOnce(&Layer) -> T) -> Option<T> {
    with_recording(|recording| ask(&recording.whole))
}

impl Reads {
    pub fn has_queries(&self) -> bool {
        !self.queries.is_empty()
    }

    /// Whether two overlays give the same answers to all the look-ups. `None` is no overlay.
    pub fn are_answered_alike(&self, one: Option<&Layer>, other: Option<&Layer>) -> bool {
        self.queries.iter().all(|query| {
            let count = |layer: Option<&Layer>| layer.map_or(0, |layer| layer.triples.count(*query, false));
            let is_within = |part: Option<&Layer>, whole: Option<&Layer>| {
                let mut answers = part.into_iter().flat_map(|layer| layer.triples.matching(*query, false));
                answers.all(|triple| whole.is_some_and(|layer| layer.triples.contains(triple)))
            };
            count(one) == count(other) && count(one) <= MAX_COMPARED && is_within(one, other) && is_within(other, one)
        })
    }
}
