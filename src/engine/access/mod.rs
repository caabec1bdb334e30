//! Who is calling, and what they may do and see.
//!
//! Whether anyone may see anything is decided in one function, [`decision::decide`]. The way to it is a [`Reader`],
//! which only the [`Authority`] makes, so that no cap and no suspension can be forgotten.
//!
//! Two more types carry the rules, and only this module can make either. A [`Principal`] comes from a verified
//! token, and every use case asks for one. A [`Cleared`] value has passed the decision, and the store queues,
//! and delivery sends, nothing else.

mod authority;
mod categories;
mod category_rules;
mod clearance;
mod decision;
mod issuer;
mod lapse;
mod policy;
mod principal;
#[cfg(test)]
mod tests;
mod token;
mod token_kind;

pub use authority::Authority;
pub use categories::{Scheme, Tag, TagValue};
pub use category_rules::{CategoryRule, Quantifier, RuleSubject, ValueRef};
pub use clearance::{Cleared, clear, clear_match, clear_route, is_open_to};
pub use decision::Reader;
pub use issuer::{Issuer, IssuerKey};
pub use lapse::Lapse;
pub use policy::{Policy, validate_names};
pub use principal::{Principal, Role};
pub use token::{Tokens, UnverifiedToken};
