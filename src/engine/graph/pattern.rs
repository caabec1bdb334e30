//! Triple patterns, and the three moves of a backtracking join over them.
//!
//! A join keeps an array of bindings, with one place for each variable. For each pattern, it calls [`resolve`] to get a
//! look-up, then [`bind`] for each triple found, and [`unbind`] before it tries the next one. The functions are generic
//! in the number of slots, so they also serve patterns that have a graph as their fourth.

use super::TermId;

/// One position of a pattern: a constant term or a variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot<T = TermId> {
    Term(T),
    /// An index into the bindings.
    Variable(u16),
}

impl<T> Slot<T> {
    pub fn term(&self) -> Option<&T> {
        if let Self::Term(term) = self { Some(term) } else { None }
    }

    pub fn variable(&self) -> Option<u16> {
        if let Self::Variable(variable) = self { Some(*variable) } else { None }
    }

    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Slot<U> {
        match self {
            Self::Term(term) => Slot::Term(convert(term)),
            Self::Variable(variable) => Slot::Variable(*variable),
        }
    }
}

impl Slot {
    /// The constant, or the term that the variable is bound to.
    #[inline]
    pub fn value(self, bindings: &[Option<TermId>]) -> Option<TermId> {
        match self {
            Self::Term(id) => Some(id),
            Self::Variable(variable) => bindings[usize::from(variable)],
        }
    }
}

impl From<TermId> for Slot {
    fn from(id: TermId) -> Self {
        Self::Term(id)
    }
}

/// A triple pattern: the subject, the predicate and the object.
pub type Pattern<T = TermId> = [Slot<T>; 3];

/// The look-up that a pattern makes, given what is bound so far.
#[inline]
pub fn resolve<const N: usize>(pattern: &[Slot; N], bindings: &[Option<TermId>]) -> [Option<TermId>; N] {
    pattern.map(|slot| slot.value(bindings))
}

/// Binds the pattern's unbound variables to a triple's terms, and returns whether the triple matches. In either case,
/// [`unbind`] undoes it.
#[inline]
pub fn bind<const N: usize>(pattern: &[Slot; N], triple: [TermId; N], bindings: &mut [Option<TermId>]) -> bool {
    pattern.iter().zip(triple).all(|(slot, id)| match *slot {
        Slot::Term(term) => term == id,
        Slot::Variable(variable) => *bindings[usize::from(variable)].get_or_insert(id) == id,
    })
}

/// Restores the pattern's variables to what they were when [`resolve`] returned `query`.
#[inline]
pub fn unbind<const N: usize>(pattern: &[Slot; N], query: [Option<TermId>; N], bindings: &mut [Option<TermId>]) {
    for (slot, before) in pattern.iter().zip(query) {
        if let Slot::Variable(variable) = slot {
            bindings[usize::from(*variable)] = before;
        }
    }
}
