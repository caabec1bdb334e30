//! The common result of reading any notation.

use super::tokens::Tokens;

/// A filter's text in any notation, taken apart into SQL tokens.
#[derive(Default)]
pub struct SqlParts {
    pub condition: Option<Tokens>,
    /// The expressions to deliver. Empty for the whole record.
    pub items: Vec<Tokens>,
    pub vocabulary: Option<String>,
}
