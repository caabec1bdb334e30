//! The gateway as its users meet it: the real binary, over HTTP on loopback.
//!
//! Each test has a gateway of its own, on SQLite or, when `TEST_DATABASE_URL` names a Postgres
//! server, on a new database there.

mod harness;

mod access;
mod command;
mod durability;
mod entries;
mod hostile;
mod knowledge;
mod operations;
mod publishing;
mod pulling;
mod subscriptions;
mod suites;
mod webhooks;
