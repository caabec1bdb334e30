//! The protocols that notifications are sent by. Each is a [`Sink`](crate::broker::delivery::Sink).
//!
//! | Module | Protocol |
//! |---|---|
//! | [`webhook`] | CloudEvents in JSON, posted over HTTP. It is the shortest example of a sink |
//! | [`wsn`] | WS-Notification, posted in SOAP envelopes |
//! | [`http`] | Not a sink, but the signed POST that those two share |
//!
//! A connector knows its wire format, and nothing of queues, retries or who may see what. The broker hands it only
//! notifications that have passed the access check, and decides what follows from each outcome.
//!
//! # Adding a sink
//!
//! Implement `Sink` in a new module here, and add it to `sinks` in `server`. "Add a sink" in `CONTRIBUTING.md` has all
//! the steps, with the further ones for a protocol that is not HTTP.
//!
//! # Inputs
//!
//! A protocol that brings messages in belongs here too, beside its sink. Its seam will be a trait `Input` in
//! `broker::ingest`: an input hands each message to ingest, and is told when that message is durable, so that it can
//! acknowledge it to its own broker. No connector reads yet, so the trait is not defined.
//!
//! # Concurrency
//!
//! Each sink is one value that all senders share. Those here hold only an HTTP client, and no locks of their own.

pub mod http;
pub mod webhook;
pub mod wsn;
