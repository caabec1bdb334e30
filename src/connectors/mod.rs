//! The protocols that events come in by, and that notifications go out by.
//!
//! | Module | Protocol | Implements |
//! |---|---|---|
//! | [`webhook`] | CloudEvents in JSON, posted over HTTP. It is the shortest example of a sink | `Sink` |
//! | [`wsn`] | WS-Notification, posted in SOAP envelopes | `Sink` |
//! | [`topic`] | CloudEvents for any message broker, handed to the consumer's connection | `Sink` |
//! | [`mqtt`], [`nats`] and `kafka` | One kind of message broker each, in and out | `Connector` |
//! | [`feed`] | Polling a URL | `FeedClient` |
//!
//! The other modules are what several of these share.
//!
//! A connector knows its wire format, and nothing of queues, retries or who may see what. The broker hands it only
//! notifications that have passed the access check, and decides what follows from each outcome. "Add a sink" and "Add a
//! kind of message broker" in `CONTRIBUTING.md` have the steps for a new one.
//!
//! # Concurrency
//!
//! Each sink and each connector is one value that all tasks share. They hold no lock across an `await`.

mod binding;
pub mod feed;
pub mod http;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod mqtt;
pub mod nats;
mod session;
mod tls;
pub mod topic;
pub mod webhook;
pub mod wsn;
