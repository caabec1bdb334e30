//! Who is calling, and what they may do and see.
//!
//! Two types carry the rules, and only this module can make either. A [`Principal`] comes from a
//! verified token, and every use case asks for one. A [`Cleared`] value has passed the one access
//! decision, and the store queues, and delivery sends, nothing else.

mod clearance;
mod principal;
mod token;

pub use clearance::{Cleared, clear_for_consumer, clear_route, is_open_to};
pub use principal::{Principal, Role};
pub use token::Tokens;
