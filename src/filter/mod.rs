//! Filters and constraints: conditions on a record and on the parties, in SQL's WHERE syntax.
//!
//! SQL, `SHOW … FOR …` and simple XQuery all become one [`tree`]. From it come the subscription's
//! SPARQL ([`translate`]), the look-ups by which the index finds it ([`probes`]), and its value for
//! one event ([`evaluate`]). The property tests of `routing` hold that value to the SPARQL's, and to SQLite's.
//!
//! A tree does not depend on any schema, so a stored filter compiles whatever has become of its
//! vocabularies. [`check`] holds it against them when either is written.

mod anonymous;
mod calls;
mod check;
mod degrees;
mod evaluate;
mod explain;
mod facts;
mod implication;
mod lower;
mod narrow;
mod probes;
mod recognition;
mod region;
mod rows;
mod select;
mod sequence;
mod show;
mod situation;
mod syntax;
mod translate;
mod tree;
mod wording;
mod xquery;
mod zone;

pub use anonymous::anonymous;
pub use check::{Assuming, Catalogue, bind_names};
pub use facts::Facts;
pub use probes::{Probe, Test};
pub use recognition::{Absence, Recognition};
pub use region::{Extent, Region};
pub use rows::{Over, Reading, Reference};
pub use select::Selection;
pub use sequence::Sequence;
pub use situation::{Given, Situation};
pub use syntax::{Scope, Wish, path};
pub use tree::{Computed, Filter, Paths, Root};
pub use zone::Locator;
