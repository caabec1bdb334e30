//! The SOAP door.

mod credentials;
mod demand;
mod envelopes;
mod filters;
mod labels;
mod messages;
mod registry;
mod resources;
