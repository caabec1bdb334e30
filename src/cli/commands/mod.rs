//! The subcommands. Each is a struct of its flags with a method `run`, which is called once, on the main thread.
//!
//! The doc comments of the flags are the text of `--help`. To add a command, add its struct here, and a variant and a
//! line of dispatch in [`cli`](super).

mod deliveries;
mod discovery;
mod explain;
mod get;
mod import;
mod manifests;
mod patch;
mod propose;
mod publish;
mod query;
mod recall;
mod report;
mod serve;
mod subscribe;
mod token;

pub use self::deliveries::Deliveries;
pub use self::discovery::{Lookup, Mine};
pub use self::explain::Explain;
pub use self::get::Get;
pub use self::import::Import;
pub use self::manifests::{Apply, Delete, Export};
pub use self::patch::Patch;
pub use self::propose::Propose;
pub use self::publish::Publish;
pub use self::query::Query;
pub use self::recall::Recall;
pub use self::serve::Serve;
pub use self::subscribe::Subscribe;
pub use self::token::Token;
