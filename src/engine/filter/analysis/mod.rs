//! What can be worked out from a filter's tree without an event.
//!
//! | Module | The question that it answers | Used for |
//! |---|---|---|
//! | [`probes`] | Which look-ups must succeed for a record to pass? | The matching index |
//! | [`values`] | Which values must a field have? | Looking up keyed records |
//! | [`zone`] | In which area must a record lie? | The R-tree of subscriptions |
//! | [`narrow`] | Which [`region`] of values may be wanted? | Telling sources and peers what is in demand |
//! | [`implication`] | Does one filter cover another? | Sending fewer subscriptions to peers |
//! | [`anonymise`] | What is left without the conditions on the parties? | Sending a filter to a peer |
//!
//! [`degrees`] turns fuzzy thresholds into ranges for `probes` and `narrow`, and [`keys`] has the hashes by which
//! `probes` look values up.
//!
//! Every answer is conservative, so a condition that an analysis does not understand, such as a new function, costs
//! precision but never a match. The analyses only read shared data, and may run on any thread.

mod anonymise;
mod degrees;
mod implication;
mod keys;
mod narrow;
mod probes;
mod region;
mod values;
mod zone;

pub use anonymise::without_party_conditions;
pub use keys::KeyKind;
pub use probes::{Probe, ProbeTest};
pub use region::{Extent, Region};
pub use zone::PlaceLocator;
