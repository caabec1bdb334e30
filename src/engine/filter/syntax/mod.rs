//! The first stage: from text in any notation to sqlparser's syntax tree.
//!
//! [`show`] and [`xquery`] rewrite their notations as SQL [`tokens`], so there is only one grammar, which
//! [`expression`] parses. These are pure functions.

mod compounds;
mod expression;
mod parts;
mod show;
pub mod tokens;
mod xquery;

pub use self::expression::{Alias, check_length, parse_expression};
use self::parts::SqlParts;
use self::tokens::tokenize;
use crate::model::Result;

/// Detects the notation of a subscription's filter, and takes the text apart.
pub fn split_notation(text: &str) -> Result<SqlParts> {
    xquery::parse(text)?.map_or_else(|| show::parse(tokenize(text)?), Ok)
}
pub(super) use compounds::compounds;
