//! Connections to Postgres, directly or through a pooler such as PgBouncer.
//!
//! | File | Holds |
//! |---|---|
//! | `open` | The first connection: checking the server, and migrating its schema |
//! | `settings` | The time-outs and other settings of each session |
//! | `connector` | Making and testing the connections of a pool |
//! | `session` | Statements and transactions, each under a deadline |
//! | `listen` | `LISTEN` |

mod connector;
mod listen;
mod open;
mod session;
mod settings;

pub use listen::listen;
pub use open::open;
pub use session::{PostgresPool, Session};
