//! Validation and access checks for entries that are being written.
//!
//! All are pure functions of their arguments. They do no I/O, and may run on a worker or under the log's lock.

mod describe;
mod fields;

mod references;

pub use self::describe::describe_entries;
pub use self::fields::{
    check_delivery_options, validate_expiry, validate_granted_claims, validate_lookup, validate_place,
};

pub use self::references::{check_knowledge_sources, check_query, check_reference, check_terms, check_visibility};
