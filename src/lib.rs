//! infod is a semantic publish/subscribe gateway. Publishers say what happened in their own terms;
//! subscribers ask in theirs; infod reasons out the match, and delivers it without loss.
//!
//! Programs use it over HTTP. The library is the `infod` command, and [`run`] is all that it offers.
//!
//! The modules are layers, listed here from the top. Each imports only from those below it, and
//! `tests/layers` fails if one does not. `docs/architecture.md` describes how they work together.
//!
//! | Module | What it is for |
//! |---|---|
//! | `cli` | The commands, and the HTTP client that they use |
//! | `server` | Settings, wiring, background tasks and shutdown |
//! | `api` | The ways in: REST, SOAP and the console |
//! | `connectors` | The protocols that notifications are sent by |
//! | `broker` | Accepting, committing and delivering events, and changing the registry |
//! | `storage` | Every SQL statement, on SQLite and Postgres |
//! | `runtime` | Worker threads, metrics and outgoing HTTP |
//! | `engine` | Parsing, reasoning, matching and access decisions, with no I/O and no async |
//! | `model` | Plain types, and the error type |

mod api;
#[cfg(any(test, feature = "bench"))]
#[doc(hidden)]
pub mod bench;
mod broker;
mod cli;
mod connectors;
mod engine;
mod model;
mod runtime;
mod server;
mod storage;

pub use cli::run;
