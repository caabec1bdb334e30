//! The entry points that compile text into a filter, an expression or a selection. Each runs [`syntax`] and then
//! [`lower`](super::lower).

use sqlparser::ast::Expr;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::lower::Lowering;
use super::select::Item;
use super::tokens::{Sql, Tokens, at, is_word, items, prepared, syntax_error, tokens};
use super::tree::{Condition, Filter, ValueExpression};
use super::{Selection, show, xquery};
use crate::model::{BoundTerm, Error, Id, Limits, PropertyVocabularies, Result, excerpt};

/// What a filter's text is compiled with: the meanings of its names, and the limits on its size.
#[derive(Clone, Copy)]
pub struct ParseContext<'a> {
    /// The vocabulary of the event's fields.
    pub vocabulary: Option<&'a Id>,
    pub names: &'a PropertyVocabularies,
    /// The shape of each fuzzy term, from [`FieldPaths::bind_terms`].
    pub terms: &'a [BoundTerm],
    pub limits: &'a Limits,
}

/// A subscription's `filter`, compiled. In the `SHOW` and XQuery notations, the text can also say which fields to
/// deliver, and name a vocabulary.
pub struct SubscriptionFilter {
    pub filter: Filter,
    pub selection: Option<Selection>,
    pub vocabulary: Option<String>,
}

/// A filter's text in any notation, taken apart into SQL tokens.
#[derive(Default)]
pub(super) struct Parts {
    pub condition: Option<Tokens>,
    /// The expressions to deliver. Empty for the whole record.
    pub items: Vec<Tokens>,
    pub vocabulary: Option<String>,
}

/// Detects the notation of a subscription's filter, and takes the text apart.
pub(super) fn parts(text: &str) -> Result<Parts> {
    xquery::parts(text)?.map_or_else(|| show::parts(tokens(text)?), Ok)
}

impl SubscriptionFilter {
    /// Compiles text in SQL, `SHOW` or XQuery notation.
    pub fn parse(text: &str, scope: ParseContext<'_>) -> Result<Self> {
        check_length(text, scope.limits)?;
        let parts = parts(text)?;
        let filter = match parts.condition {
            Some(tokens) => Filter::of_tokens(tokens, scope)?,
            None => Filter::always(scope),
        };
        let items = parts.items.into_iter().map(|tokens| item(tokens, scope)).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            filter,
            selection: (!items.is_empty()).then(|| Selection::new(items, scope)).transpose()?,
            vocabulary: parts.vocabulary,
        })
    }
}

impl Filter {
    /// The filter that passes every record.
    pub fn always(scope: ParseContext<'_>) -> Self {
        Self::new(Lowering::new(scope).paths(), Condition::always())
    }

    pub fn parse(text: &str, scope: ParseContext<'_>) -> Result<Self> {
        check_length(text, scope.limits)?;
        Self::of_tokens(tokens(text)?, scope)
    }

    pub(super) fn of_tokens(tokens: Tokens, scope: ParseContext<'_>) -> Result<Self> {
        parsed(tokens, scope, Alias::Refused, |expression, _| Lowering::filter(expression, scope))
    }
}

impl ValueExpression {
    /// Compiles one or more expressions, separated by commas.
    pub fn parse_list(text: &str, scope: ParseContext<'_>) -> Result<Vec<Self>> {
        check_length(text, scope.limits)?;
        items(&tokens(text)?).into_iter().map(|item| Self::of_tokens(item.to_vec(), scope)).collect()
    }

    pub(super) fn of_tokens(tokens: Tokens, scope: ParseContext<'_>) -> Result<Self> {
        parsed(tokens, scope, Alias::Refused, |expression, _| Lowering::computed(expression, scope))
    }
}

impl Selection {
    pub fn parse(items: &[String], scope: ParseContext<'_>) -> Result<Self> {
        check_length(&items.concat(), scope.limits)?;
        let one = |text: &String| {
            item(tokens(text)?, scope).map_err(|error| error.within(format_args!("`{}`", excerpt(text, 60))))
        };
        Self::new(items.iter().map(one).collect::<Result<_>>()?, scope)
    }
}

/// Splits a path such as `vehicle.id` into its names. Here, unlike in a filter, only a name that contains a dot needs
/// double quotes.
pub fn parse_field_path(text: &str) -> Result<Vec<String>> {
    let names: Vec<String> = match text.contains('"') {
        false => text.split('.').map(|name| name.trim().to_owned()).collect(),
        true => {
            let name = |tokens: &[TokenWithSpan]| match tokens {
                [TokenWithSpan { token: Token::Word(word), .. }] => word.value.clone(),
                _ => String::new(),
            };
            tokens(text)?.split(|token| token.token == Token::Period).map(name).collect()
        }
    };
    if names.len() > Limits::MAX_NESTING || names.iter().any(String::is_empty) {
        return Err(Error::invalid("give the path of a field, such as `id` or `vehicle.id`"));
    }
    Ok(names)
}

fn item(tokens: Tokens, scope: ParseContext<'_>) -> Result<Item> {
    parsed(tokens, scope, Alias::Allowed, |expression, alias| Item::new(Lowering::computed(expression, scope)?, alias))
}

pub(super) fn check_length(text: &str, limits: &Limits) -> Result<()> {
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
    cast.map_or(Ok(()), |token| Err(at(token, problem)))
}

/// Whether `AS name` may follow an expression.
#[derive(PartialEq)]
pub(super) enum Alias {
    Allowed,
    Refused,
}

/// Parses one expression, and passes its syntax tree and its alias to `lower`. This is a callback because dropping the
/// syntax tree recurses too, and so must happen on the stack that is grown here.
pub(super) fn parsed<T>(
    tokens: Tokens,
    scope: ParseContext<'_>,
    alias: Alias,
    lower: impl FnOnce(&Expr, Option<String>) -> Result<T>,
) -> Result<T> {
    if tokens.is_empty() {
        return Err(Error::invalid("it is empty; give an expression, or leave it out"));
    }
    refuse_casts(&tokens)?;
    let tokens = prepared(tokens, scope.limits)?;
    let stack = (1 << 20) + tokens.len() * (4 << 10);
    stacker::maybe_grow(stack, stack, || {
        let mut parser =
            Parser::new(&Sql).with_recursion_limit(4 * Limits::MAX_NESTING).with_tokens_with_locations(tokens);
        let refuse = |error: ParserError| syntax_error(error.to_string().trim_start_matches("sql parser error: "));
        let expression = parser.parse_expr().map_err(refuse)?;
        let alias = (alias == Alias::Allowed && parser.parse_keyword(Keyword::AS))
            .then(|| parser.parse_identifier())
            .transpose()
            .map_err(refuse)?;
        match parser.peek_token() {
            rest if rest.token == Token::EOF => lower(&expression, alias.map(|alias| alias.value)),
            rest => {
                let found = excerpt(&rest.token.to_string(), 40);
                Err(at(
                    &rest,
                    &format!(
                        "`{found}` is not expected here; text stands in 'quotes', and a name with spaces in \"double\" ones"
                    ),
                ))
            }
        }
    })
}
