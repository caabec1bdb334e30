//! Parsing, reasoning, matching and access decisions.

pub mod access;
pub mod budget;
pub mod filter;
pub mod formats;
pub mod graph;
pub mod json;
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
