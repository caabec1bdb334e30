//! The filter language: conditions on an event's record and on the parties (publisher, source, subscriber and
//! consumer), written like SQL's WHERE clause. `docs/filters.md` describes it for users.
//!
//! ```text
//! Make = 'Ferrari' AND Price < consumer.Budget AND distance_km(Place, consumer.location) < 50
//! ```
//!
//! # Stages
//!
//! [`parse`] has the entry points, such as [`Filter::parse`]. It runs the first two stages.
//!
//! | Module | What it does |
//! |---|---|
//! | [`syntax`] | Turns text in SQL, `SHOW … FOR …` or simple XQuery into sqlparser's syntax tree |
//! | [`lower`] | Turns that into our own [`tree`], whose fields are listed in its [`paths`] |
//! | [`check`] | Checks the tree's names and types against the vocabularies |
//! | [`evaluate`] | Evaluates the tree for one event and its parties |
//! | [`explain`] | Says why the tree held or did not |
//! | [`analysis`] | Reasons about the tree without an event: index look-ups, wanted ranges, implication |
//! | [`sparql`] | Translates the tree into a SPARQL query that matches the same events |
//!
//! Two features embed the same expression language: [`output`] (what a subscription delivers, by [`select`], a body or
//! a window's [`aggregate`]s) and [`match_recognize`] (row patterns).
//!
//! A tree does not depend on any schema, so a stored filter still compiles after its vocabularies have changed.
//! [`check`] runs only when a filter or a vocabulary is written. The property tests of `routing` verify that evaluation
//! agrees with the SPARQL translation, and with SQLite.
//!
//! # Adding a function
//!
//! An ordinary function, whose result depends only on its arguments' values, needs no change to the stages: they all
//! read the table in `src/engine/scalar/function.rs`. That file lists the three steps.
//!
//! Only a function that the table cannot express is added here, in `lower/calls.rs`:
//!
//! - An alias or a shorthand for other functions, as `ceiling` and `triangle` are, is one match arm there.
//! - A function that reads the context, as `now()` does, or that accepts NULL, as `coalesce` does, also needs a variant
//!   of `Value` in [`tree`]. The compiler then points at the stages that must handle it.
//!
//! # Concurrency
//!
//! A compiled filter is immutable, and any number of threads may evaluate it at once. Evaluation takes no lock and does
//! no I/O. Parsing briefly locks a global interner, so that filters that read the same fields share one [`FieldPaths`].
//! Evaluation and analysis charge the current thread's step budget, so call them inside
//! [`budget::run`](crate::engine::budget::run).

mod aggregate;
mod analysis;
mod check;
mod evaluate;
mod explain;
mod graph_reader;
mod lower;
mod match_recognize;
mod output;
mod parse;
mod paths;
mod select;
mod slots;
mod sparql;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;

pub use aggregate::Accumulator;
pub use analysis::{Extent, KeyKind, PlaceLocator, Probe, ProbeTest, Region, without_party_conditions};
pub use check::{Catalogue, CatalogueWithDefault, bind_names};
pub use evaluate::{Availability, EvalContext, FieldPath, JoinedRecords, PartyRecord, RecordClass, RecordReader};
pub use lower::ParseContext;
pub use match_recognize::{
    Absence, MatchRecognize, PatternExpr, ReferenceKind, RowExpression, RowOrder, RowReference, sort_value,
};
pub use output::{Output, OutputText, WindowOutput};
pub use parse::{SubscriptionFilter, parse_field_path};
pub use paths::{FieldPaths, PathRoot};
pub use select::Selection;
pub use tree::{Filter, ValueExpression};
