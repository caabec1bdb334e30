//! The gateway's pure computation: parsing, reasoning, matching and access decisions.
//!
//! | Module | What it is for |
//! |---|---|
//! | [`routing`] | The registry's snapshot, and the way from an event to its notifications. It uses all the others |
//! | [`access`] | Tokens, claims and labels: who may do what, and who may see what |
//! | [`patterns`] | Windows and row patterns over several events |
//! | [`matching`] | The index that finds the subscriptions which an event matches |
//! | [`filter`] | The filter language, from its text to its value |
//! | [`knowledge`] | The documents and tables that are reasoned over, and each reader's view of them |
//! | [`reasoning`] | The rule engine, with OWL 2 RL and SWRL |
//! | [`sparql`], [`xpath`] | The other two query languages, under a budget |
//! | [`schema`] | Vocabularies: validating records, and lifting them to RDF |
//! | [`formats`], [`json`] | From bytes to records and triples |
//! | [`graph`] | Triples in memory |
//! | [`scalar`] | Numbers, texts, times and places, and the functions on them |
//! | [`budget`] | Bounds the steps that a user's query may take |
//!
//! The engine has no I/O and no async code, so it can be tested and measured without a gateway. Its large structures
//! are immutable once built, and are shared between threads without locks. Calls may compute for long, so the broker
//! makes them on worker threads.

pub mod access;
pub mod budget;
pub mod filter;
pub mod formats;
pub mod graph;
pub mod json;
pub mod knowledge;
pub mod matching;
pub mod patterns;
pub mod reasoning;
pub mod routing;
pub mod scalar;
pub mod schema;
pub mod sparql;
#[cfg(test)]
pub mod testing;
pub mod xpath;
