//! The gateway as its users meet it: the real binary, over HTTP on loopback.
//!
//! Each test has a gateway of its own, on SQLite or, when `TEST_DATABASE_URL` names a Postgres
//! server, on a new database there.

mod harness;

mod access;
mod audit;
mod binary;
mod client;
mod command;
mod compositions;
mod concurrency;
mod connectors;
mod console;
mod constraints;
mod database_faults;
mod demand;
mod durability;
mod encryption;
mod entries;
mod explain;
mod feeds;
mod files;
mod history;
mod hostile;
mod idempotency;
mod identity;
mod keyed;
mod knowledge;
mod labels;
mod lanes;
mod later_labels;
mod long_work;
mod lookup;
mod lowering;
mod metrics;
mod non_interference;
mod objects;
mod operations;
mod packing;
mod patterns;
mod peers;
mod places;
mod principals;
mod publishing;
mod pulling;
mod reader_backlogs;
mod records;
mod registry_queries;
mod routes;
mod side_doors;
mod soap;
mod streams;
mod subscriptions;
mod suites;
mod thin_links;
mod tls;
mod uncertainty;
mod upgrades;
mod vocabularies;
mod webhooks;
mod windows;
