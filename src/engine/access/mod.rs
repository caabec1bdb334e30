//! Who is calling, and what they may do and see.
//!
//! Data carries a *label*, and people hold *claims*: a clearance, affiliations, compartments and roles. Whether claims
//! pass a label is decided in one function, [`decision::decide`]. Three types keep that decision from being skipped,
//! and only this module can make any of them:
//!
//! | Type | What it proves |
//! |---|---|
//! | [`Principal`] | A token, a password or a key was verified. Every use case asks for one |
//! | [`Reader`] | Its claims come with every cap and suspension that applies. It is the only way to the decision |
//! | [`Cleared`] | A value has passed the decision. Nothing else can be queued or sent |
//!
//! The [`Policy`] is the operator's rules for labels. The [`Authority`] adds what the registry says of each principal,
//! and makes readers. `docs/security.md` describes the model as users see it.
//!
//! # Concurrency
//!
//! All of this is plain data, with no I/O and no locks. An authority is part of an immutable snapshot of the registry.

mod authority;
mod category_rules;
mod cleared;
mod decision;
mod issuer;
mod label_cache;
mod label_parsing;
mod lapse;
mod policy;
mod principal;
mod scheme;
mod stored_claims;
#[cfg(test)]
mod tests;
mod token;
mod token_kind;

pub use authority::{Authority, Reader};
pub use cleared::{Cleared, clear, clear_match, clear_notice, clear_route, is_open_to};
pub use issuer::{Issuer, IssuerKey};
pub use lapse::Lapse;
pub use policy::{Policy, validate_names};
pub use principal::{Principal, Role};
pub use scheme::{CategoryRule, Quantifier, RuleSubject, Scheme, Tag, TagValue, ValueRef};
pub use token::{Tokens, UnverifiedToken};
