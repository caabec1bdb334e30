//! A client of the gateway's public REST API, with manifests and batched publishing on top.
//!
//! Nothing here prints: results go to the caller, or to a callback. The commands and the demo both use it. A [`Client`]
//! may be cloned into other tasks, and the rest is used from one task at a time.

pub mod apply;
pub mod batch;
mod comparison;
mod entry;
mod files;
mod http;
pub mod manifest;
pub mod manifest_files;
pub mod outcome;
mod problem;
pub mod publish;
pub mod yaml;

pub use self::entry::warnings;
pub use self::entry::{export, mask_secrets};
pub use self::files::read_content;
pub use self::http::{ALL_ROLES, ApiRequest, Client, Credential, RetryPolicy, TlsFiles, items};
pub use self::problem::error_kind;
