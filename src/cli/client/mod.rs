//! A gateway as its callers see it: the public API over HTTP, manifests, and files of events.
//!
//! Nothing here prints. The command and the examples' player both go through it.

pub mod apply;
mod entry;
mod http;
pub mod manifest;
mod name;
pub mod publish;
pub mod yaml;

pub use entry::{export, mask_secrets};
pub use http::{ALL_ROLES, ApiRequest, Client, Credential, Patience, Trust, items};
pub use name::{KINDS, Name, kind_named, list_path, word_for};
