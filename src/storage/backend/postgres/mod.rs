//! Connections to Postgres, directly or through a pooler such as PgBouncer.
//!
//! | File | Holds |
//! |---|---|
//! | `url` | Reading a connection URL as libpq does |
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
mod url;

pub use listen::listen;
pub use open::open;
pub use session::{PostgresPool, Session};
pub use url::PostgresUrl;
