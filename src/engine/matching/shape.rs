//! Splits a conjunctive query into the [`Shape`] that it shares with other queries, and the [`ShapeInstance`] that
//! holds its own constants and conditions.
//!
//! In `?car :make :Fiat ; :price ?p FILTER(?p < 9000)`, the constant `:Fiat` is replaced with a variable, which becomes
//! a *column* of the shape's table. `?p` becomes the shape's *ranged* variable. The instance then has one row, `:Fiat`,
//! the interval up to 9000, and `?p < 9000` as a residual condition. A list, such as `?make IN (:Fiat, :Seat)`, gives
//! one row for each value. Variables are numbered in order of appearance, so their names do not matter.
//!
//! The shape of an SQL filter's probe is the fields that it tests: `Make = 'Fiat' AND Price < 9000` has the column
//! `Make` and the ranged field `Price`.
//!
//! Both types are immutable. Shapes are interned behind a lock, which is taken only when a query is compiled.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use oxigraph::model::{Term, Variable};
use spargebra::algebra;
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};

use super::conditions::{interval_of, one_of};
use super::intervals::Interval;
use super::residual::ResidualCondition;
use crate::engine::filter::{FieldPath, KeyKind, Probe, ProbeTest, RecordClass};
use crate::engine::graph::{HashedTerm, Pattern, Slot};
use crate::model::collections::Interner;

/// A search keeps the set of unmatched patterns in the bits of a `u64`.
pub const MAX_PATTERNS: usize = 64;
/// Several lists of values multiply into rows of the table. A list that would take one query beyond this many rows is
/// not looked up.
const MAX_ROWS: usize = 1024;

/// Triple patterns and conditions that must all hold.
#[derive(Debug, Clone, Default)]
pub struct Conjunction {
    pub patterns: Vec<TriplePattern>,
    /// None of these contains EXISTS.
    pub filters: Vec<algebra::Expression>,
    /// From VALUES: variables, and the terms that each may take.
    pub lists: Vec<(Variable, Vec<HashedTerm>)>,
}

/// What the queries or the filters of one table have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Graph(GraphShape),
    Fields(FieldShape),
}

/// The fields that a probe of an SQL filter tests, without its constants.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FieldShape {
    pub class: RecordClass,
    /// The fields whose keys are looked up in the table.
    pub columns: Vec<(FieldPath, KeyKind)>,
    /// The field whose magnitude must lie in an instance's interval.
    pub ranged: Option<FieldPath>,
    /// A field that only has to be present.
    pub required: Option<FieldPath>,
}

/// Triple patterns with their constant subjects and objects replaced with variables.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct GraphShape {
    pub patterns: Vec<Pattern<HashedTerm>>,
    /// The patterns from which a search starts. A solution counts if one of them matches a triple of the event.
    pub starts: Range<usize>,
    /// The witnesses: a solution also counts if one of these variables is bound to a subject of the event.
    pub witnesses: Vec<u16>,
    /// The variables whose values are looked up in the table.
    pub columns: Vec<u16>,
    /// The variable whose magnitude must lie in an instance's interval.
    pub ranged: Option<u16>,
    /// How many variables the patterns have.
    pub variables: usize,
}

impl Shape {
    pub fn column_count(&self) -> usize {
        match self {
            Self::Graph(shape) => shape.columns.len(),
            Self::Fields(shape) => shape.columns.len(),
        }
    }

    fn has_range(&self) -> bool {
        matches!(
            self,
            Self::Graph(GraphShape { ranged: Some(_), .. }) | Self::Fields(FieldShape { ranged: Some(_), .. })
        )
    }

    fn interned(self) -> Arc<Self> {
        static SHAPES: Interner<Shape> = Interner::new();
        SHAPES.intern(self)
    }
}

/// An instance's rows, one after the other, each with one value for each column.
enum Constants {
    Terms(Box<[HashedTerm]>),
    Keys(Box<[u64]>),
}

/// One conjunctive query, as a shape and the constants and conditions that fill it in.
pub struct ShapeInstance {
    pub shape: Arc<Shape>,
    constants: Constants,
    /// Where the shape's ranged variable must lie.
    pub interval: Interval,
    pub residuals: Box<[ResidualCondition]>,
    /// For each variable that the query wants from a solution, its number in the shape, if it is there.
    pub slots: Box<[Option<u16>]>,
}

impl ShapeInstance {
    /// How many rows the instance has. Without columns it has one, which is empty.
    pub fn row_count(&self) -> u32 {
        let values = match &self.constants {
            Constants::Terms(terms) => terms.len(),
            Constants::Keys(keys) => keys.len(),
        };
        values.checked_div(self.shape.column_count()).unwrap_or(1) as u32
    }

    fn row<'a, T>(&self, values: &'a [T], row: u32) -> &'a [T] {
        &values[row as usize * self.shape.column_count()..][..self.shape.column_count()]
    }

    /// The constants of a row. Empty for a filter, which has keys instead.
    pub fn terms(&self, row: u32) -> &[HashedTerm] {
        if let Constants::Terms(terms) = &self.constants { self.row(terms, row) } else { &[] }
    }

    /// The hash of each constant in a row.
    pub fn digests(&self, row: u32) -> impl Iterator<Item = u64> {
        let keys = if let Constants::Keys(keys) = &self.constants { self.row(keys, row) } else { &[] };
        self.terms(row).iter().map(HashedTerm::digest).chain(keys.iter().copied())
    }

    /// Whether the table has a column or a range by which to tell this instance from others of its shape.
    pub fn is_selective(&self) -> bool {
        self.shape.column_count() > 0 || self.shape.has_range()
    }

    /// Compiles a conjunction, whose solutions are to bind `variables`. If `trigger` is not empty, its patterns are
    /// added, and only the solutions in which the event touches one of those count.
    pub fn new(conjunction: &Conjunction, trigger: &[TriplePattern], variables: &[Variable]) -> Self {
        // Sorted, so that queries which differ only in the order of their patterns tend to share a shape.
        let mut stated: Vec<_> = conjunction.patterns.iter().collect();
        stated.sort_by_key(|pattern| match &pattern.predicate {
            NamedNodePattern::NamedNode(iri) => iri.as_str(),
            NamedNodePattern::Variable(_) => "",
        });
        stated.extend(trigger);
        let starts = if trigger.is_empty() { 0 } else { conjunction.patterns.len() }..stated.len();

        let mut terms = IndexSet::<TermPattern>::new();
        let mut witnesses = IndexSet::new();
        let mut patterns = Vec::new();
        for (index, pattern) in stated.into_iter().enumerate() {
            let mut slot = |term: TermPattern, is_subject: bool| {
                let is_witness = starts.contains(&index) && (is_subject || matches!(term, TermPattern::Variable(_)));
                let variable = terms.insert_full(term).0 as u16;
                witnesses.extend(is_witness.then_some(variable));
                Slot::Variable(variable)
            };
            let subject = slot(pattern.subject.clone(), true);
            let predicate = match &pattern.predicate {
                NamedNodePattern::NamedNode(iri) => Slot::Term(HashedTerm::new(iri.clone())),
                NamedNodePattern::Variable(variable) => slot(variable.clone().into(), false),
            };
            patterns.push([subject, predicate, slot(pattern.object.clone(), false)]);
        }

        let slot = |variable: &Variable| terms.get_index_of(&TermPattern::from(variable.clone())).map(|at| at as u16);
        let mut columns = Columns::of_constants(&terms);
        for (variable, values) in &conjunction.lists {
            columns.narrow(slot(variable), values);
        }
        let mut is_looked_up =
            |filter| one_of(filter).is_some_and(|(variable, values)| columns.narrow(slot(variable), &values));
        let residuals: Vec<_> = conjunction.filters.iter().filter(|filter| !is_looked_up(filter)).collect();
        let intervals = residuals.iter().filter_map(|filter| interval_of(filter));
        let ranged = narrowest(intervals.filter_map(|(variable, interval)| Some((slot(variable)?, interval))));
        columns.0.sort_keys();
        Self {
            constants: Constants::Terms(columns.rows().into_iter().map(HashedTerm::interned).collect()),
            interval: ranged.map_or(Interval::ALL, |(_, interval)| interval),
            residuals: residuals.into_iter().map(|filter| ResidualCondition::new(filter, slot)).collect(),
            slots: variables.iter().map(slot).collect(),
            shape: Shape::interned(Shape::Graph(GraphShape {
                patterns,
                starts,
                witnesses: witnesses.into_iter().collect(),
                columns: columns.0.into_keys().collect(),
                ranged: ranged.map(|(variable, _)| variable),
                variables: terms.len(),
            })),
        }
    }

    /// Compiles a probe of an SQL filter. Its solutions are the event's records that may pass the filter.
    pub fn from_probe(probe: Probe) -> Self {
        let mut shape = FieldShape { class: probe.class, columns: Vec::new(), ranged: None, required: None };
        let mut columns = Columns(IndexMap::new());
        let mut interval = Interval::ALL;
        for (path, test) in probe.tests {
            match test {
                ProbeTest::OneOf(kind, keys) => {
                    let fits = columns.narrow(Some(shape.columns.len() as u16), &keys);
                    shape.columns.extend(fits.then_some((path, kind)));
                }
                ProbeTest::Within(low, high) => {
                    shape.ranged = Some(path);
                    interval = Interval { low, high };
                }
                ProbeTest::Present => shape.required = Some(path),
            }
        }
        Self {
            constants: Constants::Keys(columns.rows().into()),
            interval,
            residuals: Box::default(),
            slots: Box::default(),
            shape: Shape::interned(Shape::Fields(shape)),
        }
    }
}

/// The values that each column may take.
struct Columns<T>(IndexMap<u16, IndexSet<T>>);

impl Columns<HashedTerm> {
    fn of_constants(terms: &IndexSet<TermPattern>) -> Self {
        let constants = (0..).zip(terms).filter_map(|(variable, term)| {
            let term: Term = match term {
                TermPattern::NamedNode(iri) => iri.clone().into(),
                TermPattern::Literal(literal) => literal.clone().into(),
                _ => return None,
            };
            Some((variable, IndexSet::from([HashedTerm::new(term)])))
        });
        Self(constants.collect())
    }
}

impl<T: Clone + Hash + Eq> Columns<T> {
    /// Restricts a variable to `values`, making it a column if it is not one. Returns whether the table enforces the
    /// restriction; if not, the caller must keep it as a condition.
    fn narrow(&mut self, variable: Option<u16>, values: &[T]) -> bool {
        let Some(variable) = variable else { return false };
        let values: IndexSet<_> = values.iter().cloned().collect();
        if let Some(allowed) = self.0.get_mut(&variable) {
            allowed.retain(|value| values.contains(value));
            return true;
        }
        let others: usize = self.0.values().map(IndexSet::len).product();
        let fits = others == 1 || others.saturating_mul(values.len()) <= MAX_ROWS;
        if fits {
            self.0.insert(variable, values);
        }
        fits
    }

    /// The Cartesian product of the columns' values, row after row.
    fn rows(&self) -> Vec<T> {
        let product = self.0.values().fold(vec![Vec::new()], |tuples: Vec<Vec<T>>, values| {
            let longer = tuples
                .iter()
                .flat_map(|tuple| values.iter().map(move |value| [&tuple[..], std::slice::from_ref(value)].concat()));
            longer.collect()
        });
        product.concat()
    }
}

/// Chooses the variable to index by interval. One that is bounded at both ends is preferred.
fn narrowest(bounds: impl Iterator<Item = (u16, Interval)>) -> Option<(u16, Interval)> {
    let mut intervals = IndexMap::new();
    for (variable, interval) in bounds {
        let known = intervals.entry(variable).or_insert(Interval::ALL);
        *known = known.intersection(interval);
    }
    let open_ends = |interval: &Interval| [interval.low, interval.high].iter().filter(|end| end.is_infinite()).count();
    intervals.into_iter().min_by_key(|(variable, interval)| (open_ends(interval), *variable))
}
