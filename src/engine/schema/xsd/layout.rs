//! What it takes to write a type's fields as XML: JSON has no order, and need not say which derived type it is of.

use std::collections::BTreeSet;

use xsd_schema::NameId;
use xsd_schema::compiler::{NfaTable, NfaTerm};

use crate::engine::schema::outline::Shape;

/// Each term lists all that may follow it, so the table grows with the square of this.
const MAX_TERMS: usize = 500;

pub struct Layout {
    /// The type's, which is empty if it has none.
    pub name: String,
    /// How many of the shape's first fields are the type's own. The rest are those of its variants.
    pub own_fields: usize,
    pub order: Option<Order>,
    pub variants: Vec<Variant>,
}

/// A type that is derived from another.
pub struct Variant {
    pub namespace: String,
    pub name: String,
    pub shape: usize,
}

/// A content model without its counters, which are the validator's to check. The first place is the start.
pub struct Order(Vec<Place>);

struct Place {
    /// The field that leads here.
    field: Option<usize>,
    next: Vec<usize>,
    is_end: bool,
}

impl Order {
    pub fn of(automaton: &NfaTable, shape: &Shape, resolve: impl Fn(NameId) -> String) -> Option<Self> {
        let states = &automaton.states;
        let terms: Vec<_> = (0..states.len()).filter(|state| states[*state].term.is_some()).collect();
        let targets = |state: usize| states[state].transitions.iter().map(|transition| transition.target as usize);
        let place = |field: Option<usize>, mut open: Vec<usize>| {
            let mut reached = BTreeSet::new();
            while let Some(state) = open.pop() {
                if reached.insert(state) && states[state].term.is_none() {
                    open.extend(targets(state));
                }
            }
            let next = reached.iter().filter_map(|state| Some(1 + terms.binary_search(state).ok()?));
            Place { field, next: next.collect(), is_end: reached.contains(&(automaton.accept_state as usize)) }
        };
        let of_term = |state: &usize| match &states[*state].term {
            Some(NfaTerm::Element { name, .. }) => {
                place(shape.fields.get_index_of(&resolve(*name)), targets(*state).collect())
            }
            _ => place(None, Vec::new()),
        };
        let places = [place(None, vec![automaton.start_state as usize])].into_iter().chain(terms.iter().map(of_term));
        (terms.len() <= MAX_TERMS).then(|| Self(places.collect()))
    }

    /// Searches depth first, and gives up in time that is linear in the record's size.
    fn arrange(&self, mut left: Vec<usize>) -> Option<Vec<usize>> {
        let total: usize = left.iter().sum();
        // Each place on the way, with how many of its next ones have been tried.
        let mut way = vec![(0, 0)];
        for _ in 0..1000 + 100 * total {
            let (at, tried) = *way.last()?;
            let place = &self.0[at];
            if way.len() > total && place.is_end {
                return Some(way.iter().filter_map(|(at, _)| self.0[*at].field).collect());
            }
            // Going on comes before going round again, which could leave the rest of a round without its start.
            let onward =
                place.next.iter().filter(|next| **next >= at).chain(place.next.iter().filter(|next| **next < at));
            let mut open =
                onward.enumerate().skip(tried).filter_map(|(rank, next)| Some((rank, *next, self.0[*next].field?)));
            if let Some((rank, next, field)) = open.find(|(.., field)| left[*field] > 0) {
                *way.last_mut()? = (at, rank + 1);
                left[field] -= 1;
                way.push((next, 0));
            } else {
                way.pop();
                place.field.into_iter().for_each(|field| left[field] += 1);
            }
        }
        None
    }
}

/// Each field's index as often as `counts` says: in an order that the model allows, or else in that of their declaration.
pub fn arranged(order: Option<&Order>, counts: Vec<usize>) -> Vec<usize> {
    let declared = || counts.iter().enumerate().flat_map(|(field, count)| std::iter::repeat_n(field, *count)).collect();
    order.and_then(|order| order.arrange(counts.clone())).unwrap_or_else(declared)
}
