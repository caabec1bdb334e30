//! Runs sqlparser on the tokens of one expression, within limits on size and depth.

use sqlparser::ast::Expr;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{FilterDialect, Tokens, error_at, is_word, prepare_expression, syntax_error};
use crate::model::{Error, Limits, Result, excerpt};

pub fn check_length(text: &str, limits: &Limits) -> Result<()> {
    let length = text.len();
    let limit = limits.query_bytes;
    if length > limit {
        return Err(Error::over_limit(format!("it has {length} bytes; the limit is {limit} (--max-query-bytes)")));
    }
    Ok(())
}

/// Refuses a cast with a helpful message. The parser would only say that it expects a bracket at the `AS`.
fn refuse_casts(tokens: &[TokenWithSpan]) -> Result<()> {
    let cast = tokens.windows(2).find_map(|pair| match pair {
        [name, open] if open.token == Token::LParen && (is_word(name, "cast") || is_word(name, "try_cast")) => {
            Some(name)
        }
        [_, colons] if colons.token == Token::DoubleColon => Some(colons),
        _ => None,
    });
    let problem = "there is no CAST, as untyped text is read as a number or a time where it meets one; \
                   `x + 0` is a number, `x || ''` is text, and epoch(seconds) is a time";
    cast.map_or(Ok(()), |token| Err(error_at(token, problem)))
}

/// Whether `AS name` may follow an expression.
#[derive(PartialEq)]
pub enum Alias {
    Allowed,
    Forbidden,
}

/// Parses one expression, and passes its syntax tree and its alias to `lower`. This is a callback because dropping the
/// syntax tree recurses too, and so must happen on the stack that is grown here.
pub fn parse_expression<T>(
    tokens: Tokens,
    limits: &Limits,
    alias: Alias,
    lower: impl FnOnce(&Expr, Option<String>) -> Result<T>,
) -> Result<T> {
    if tokens.is_empty() {
        return Err(Error::invalid("it is empty; give an expression, or leave it out"));
    }
    refuse_casts(&tokens)?;
    let tokens = prepare_expression(tokens, limits)?;
    let is_statement = tokens.first().is_some_and(|first| is_word(first, "select") || is_word(first, "where"));
    let stack = (1 << 20) + tokens.len() * (4 << 10);
    stacker::maybe_grow(stack, stack, || {
        let mut parser = Parser::new(&FilterDialect)
            .with_recursion_limit(4 * Limits::MAX_NESTING)
            .with_tokens_with_locations(tokens);
        let refuse = |error: ParserError| syntax_error(error.to_string().trim_start_matches("sql parser error: "));
        let expression = parser.parse_expr().map_err(refuse)?;
        let alias = (alias == Alias::Allowed && parser.parse_keyword(Keyword::AS))
            .then(|| parser.parse_identifier())
            .transpose()
            .map_err(refuse)?;
        match parser.peek_token() {
            rest if rest.token == Token::EOF => lower(&expression, alias.map(|alias| alias.value)),
            rest => {
                let cure = match &rest.token {
                    _ if is_statement => "give only the condition that would follow WHERE",
                    _ if is_word(&rest, "when") => "a CASE needs WHEN, THEN and END",
                    Token::RParen => "it closes no bracket",
                    Token::RArrow => "write `>=`",
                    _ => {
                        "text stands in 'quotes', a name with spaces in \"double\" ones, and AND or OR between conditions"
                    }
                };
                Err(error_at(
                    &rest,
                    &format!("`{}` is not expected here; {cure}", excerpt(&rest.token.to_string(), 40)),
                ))
            }
        }
    })
}
