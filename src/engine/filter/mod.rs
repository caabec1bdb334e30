//! Filters and constraints: conditions on a record and on the parties, in SQL's WHERE syntax.
//!
//! SQL, `SHOW … FOR …` and simple XQuery all become one [`tree`]: [`show`] and [`xquery`] respell theirs as SQL's
//! [`tokens`], [`syntax`] parses those, and [`lower`] makes the tree. From it come:
//!
//! - its value for one event ([`evaluate`], in a [`situation`]), and the reasons for that ([`explain`]);
//! - the subscription's SPARQL ([`translate`]);
//! - the look-ups by which the index finds it ([`probes`], [`zone`]);
//! - what it wants before there is an event ([`narrow`]), and whether another covers it ([`implication`]).
//!
//! The property tests of `routing` hold that value to the SPARQL's, and to SQLite's. The expressions of
//! [`select`] and of row patterns ([`recognition`]) are of the same language.
//!
//! A tree does not depend on any schema, so a stored filter compiles whatever has become of its
//! vocabularies. [`check`] holds it against them when either is written.

mod anonymous;
mod check;
mod degrees;
mod evaluate;
mod explain;
mod facts;
mod implication;
mod labelling;
mod lower;
mod narrow;
mod probes;
mod recognition;
mod region;
mod select;
mod show;
mod situation;
mod syntax;
#[cfg(test)]
mod tests;
mod tokens;
mod translate;
mod tree;
mod truth;
mod wording;
mod xquery;
mod zone;

pub use anonymous::without_party_conditions;
pub use check::{Catalogue, CatalogueWithDefault, bind_names};
pub use facts::PartyRecord;
pub use probes::{Probe, Test};
pub use recognition::{Absence, MatchRecognize, Over, Reading, Reference, RowOrder, Sequence, ordered_as};
pub use region::{Extent, Region};
pub use select::Selection;
pub use situation::{Availability, EvalContext};
pub use syntax::{ParseContext, SubscriptionFilter, parse_field_path};
pub use tree::{FieldPaths, Filter, PathRoot, ValueExpression};
pub use zone::PlaceLocator;
