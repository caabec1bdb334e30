//! The order of a complex type's elements, and the types derived from it. Writing a record as XML needs both, because a
//! JSON record has no order, and need not name its derived type.
//!
//! The order of child elements comes from the type's content model, as an automaton. Writing a record means finding a
//! path through it that uses each of the record's values once. For `(a, b)*`, the record `{"a": [1, 2], "b": [3, 4]}`
//! is written as `a b a b`. A layout is plain data, and immutable once it is built.

use std::collections::BTreeSet;

use xsd_schema::NameId;
use xsd_schema::compiler::{NfaTable, NfaTerm};

use crate::engine::schema::outline::Shape;

/// A larger content model gets no [`ElementOrder`]. Each state lists all that may follow it, so the table grows with
/// the square of the number of terms.
const MAX_TERMS: usize = 500;

/// How one complex type is written.
pub struct Layout {
    /// The type's name, which is empty for an anonymous type.
    pub name: String,
    /// How many of the shape's first fields are the type's own. The rest belong to its derived types.
    pub own_fields: usize,
    pub order: Option<ElementOrder>,
    pub derived_types: Vec<DerivedType>,
}

/// A type that is derived from another, and that `xsi:type` may name in its place.
pub struct DerivedType {
    pub namespace: String,
    pub name: String,
    pub shape: usize,
}

/// A content model as an automaton with no empty transitions. The first state is the start. It leaves out the counters
/// of `minOccurs` and `maxOccurs`, which the validator checks.
pub struct ElementOrder(Vec<State>);

/// One step of the search for an order.
#[derive(Clone, Copy)]
struct Step {
    state: usize,
    /// How many of the state's successors have been tried.
    tried: usize,
}

struct State {
    /// The index of the field whose element leads to this state.
    field: Option<usize>,
    next: Vec<usize>,
    is_end: bool,
}

impl ElementOrder {
    pub fn of(automaton: &NfaTable, shape: &Shape, resolve: impl Fn(NameId) -> String) -> Option<Self> {
        let states = &automaton.states;
        let terms: Vec<_> = (0..states.len()).filter(|state| states[*state].term.is_some()).collect();
        let targets = |state: usize| states[state].transitions.iter().map(|transition| transition.target as usize);
        let state_after = |field: Option<usize>, mut pending: Vec<usize>| {
            let mut reached = BTreeSet::new();
            while let Some(state) = pending.pop() {
                if reached.insert(state) && states[state].term.is_none() {
                    pending.extend(targets(state));
                }
            }
            let next = reached.iter().filter_map(|state| Some(1 + terms.binary_search(state).ok()?));
            State { field, next: next.collect(), is_end: reached.contains(&(automaton.accept_state as usize)) }
        };
        let of_term = |state: &usize| match &states[*state].term {
            Some(NfaTerm::Element { name, .. }) => {
                state_after(shape.fields.get_index_of(&resolve(*name)), targets(*state).collect())
            }
            _ => state_after(None, Vec::new()),
        };
        let all_states =
            [state_after(None, vec![automaton.start_state as usize])].into_iter().chain(terms.iter().map(of_term));
        (terms.len() <= MAX_TERMS).then(|| Self(all_states.collect()))
    }

    /// Searches depth first for an order that has each field as often as `remaining` says. It gives up after a number
    /// of steps that is linear in the record's size.
    fn arrange(&self, mut remaining: Vec<usize>) -> Option<Vec<usize>> {
        let total: usize = remaining.iter().sum();
        let mut path = vec![Step { state: 0, tried: 0 }];
        for _ in 0..1000 + 100 * total {
            let Step { state: at, tried } = *path.last()?;
            let state = &self.0[at];
            if path.len() > total && state.is_end {
                return Some(path.iter().filter_map(|step| self.0[step.state].field).collect());
            }
            // Moving on is tried before looping back, which could leave the rest of a repetition without its start.
            let successors =
                state.next.iter().filter(|next| **next >= at).chain(state.next.iter().filter(|next| **next < at));
            let has_value = |next: usize| self.0[next].field.is_some_and(|field| remaining[field] > 0);
            if let Some((rank, &next)) = successors.enumerate().skip(tried).find(|(_, next)| has_value(**next)) {
                path.last_mut()?.tried = rank + 1;
                remaining[self.0[next].field?] -= 1;
                path.push(Step { state: next, tried: 0 });
            } else {
                path.pop();
                state.field.into_iter().for_each(|field| remaining[field] += 1);
            }
        }
        None
    }
}

/// Lists each field's index as often as `counts` says. The order is one that the content model allows, if one is found,
/// and otherwise that of the fields' declarations.
pub fn element_sequence(order: Option<&ElementOrder>, counts: Vec<usize>) -> Vec<usize> {
    let declared = || counts.iter().enumerate().flat_map(|(field, count)| std::iter::repeat_n(field, *count)).collect();
    order.and_then(|order| order.arrange(counts.clone())).unwrap_or_else(declared)
}
