//! infod is a semantic publish/subscribe gateway. Publishers say what happened in their own terms;
//! subscribers ask in theirs; infod reasons out the match, and delivers it without loss.
//!
//! Programs use it over HTTP. The library is the `infod` command, and [`run`] is all that it offers.
//! `docs/architecture.md` says what each module is for; below, each uses only those after it.

#[cfg(any(test, feature = "bench"))]
#[doc(hidden)]
pub mod bench;
mod cli;

mod demo;

mod client;

mod server;

mod console;
mod soap;

mod rest;

mod federation;
mod readers;

mod registry;

mod pipeline;

mod paging;

mod delivery;
mod identity;

mod metrics;
mod outgoing;
mod quotas;

mod replica;

mod store;
mod workers;

mod routing;

mod compose;
mod matching;

mod filter;

mod reasoning;
mod vocabulary;

mod xpath;

mod formats;

mod sparql;

mod scalar;

mod access;
mod budget;
mod graph;
mod json;

mod model;

mod collections;

#[cfg(test)]
mod testing;

pub use cli::run;
