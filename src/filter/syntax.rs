//! From text to SQL's syntax tree, for each notation.

use sqlparser::ast::Expr;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::lower::Lowering;
use super::select::Item;
use super::tree::{Computed, Condition, Filter};
use super::{Selection, show, xquery};
use crate::model::{BoundTerm, Error, Id, Limits, Names, Result, excerpt};

pub(super) type Tokens = Vec<TokenWithSpan>;

/// What a filter's names are read by.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// That of the event's fields.
    pub vocabulary: Option<&'a Id>,
    pub names: &'a Names,
    pub terms: &'a [BoundTerm],
    pub limits: &'a Limits,
}

/// A subscription's filter. In the notations of INFOD, it also says what to deliver, and of which vocabulary.
pub struct Wish {
    pub filter: Filter,
    pub selection: Option<Selection>,
    pub vocabulary: Option<String>,
}

/// A notation, taken apart into SQL.
#[derive(Default)]
pub(super) struct Parts {
    pub condition: Option<Tokens>,
    pub items: Vec<Tokens>,
    pub vocabulary: Option<String>,
}

pub(super) fn parts(text: &str) -> Result<Parts> {
    xquery::parts(text)?.map_or_else(|| show::parts(tokens(text)?), Ok)
}

impl Wish {
    pub fn parse(text: &str, scope: Scope<'_>) -> Result<Self> {
        check_length(text, scope.limits)?;
        let parts = parts(text)?;
        let filter = match parts.condition {
            Some(tokens) => parsed(tokens, scope, false, |expression, _| Lowering::filter(expression, scope))?,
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
    /// It holds of every record.
    pub fn always(scope: Scope<'_>) -> Self {
        Self::new(Lowering::new(scope).paths(), Condition::always())
    }

    pub fn parse(text: &str, scope: Scope<'_>) -> Result<Self> {
        check_length(text, scope.limits)?;
        parsed(tokens(text)?, scope, false, |expression, _| Lowering::filter(expression, scope))
    }
}

impl Computed {
    /// One or more, with commas between.
    pub fn parse_list(text: &str, scope: Scope<'_>) -> Result<Vec<Self>> {
        check_length(text, scope.limits)?;
        let (tokens, mut depth) = (tokens(text)?, 0);
        let items = tokens.split(|it| {
            depth += i32::from(it.token == Token::LParen) - i32::from(it.token == Token::RParen);
            depth == 0 && it.token == Token::Comma
        });
        items
            .map(|item| parsed(item.to_vec(), scope, false, |expression, _| Lowering::computed(expression, scope)))
            .collect()
    }
}

impl Selection {
    pub fn parse(items: &[String], scope: Scope<'_>) -> Result<Self> {
        check_length(&items.concat(), scope.limits)?;
        let one = |text: &String| {
            item(tokens(text)?, scope).map_err(|error| error.within(format_args!("`{}`", excerpt(text, 60))))
        };
        Self::new(items.iter().map(one).collect::<Result<_>>()?, scope)
    }
}

/// The names of a path from the record's root. Only a name with a dot in it needs quotes here.
pub fn path(text: &str) -> Result<Vec<String>> {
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
    if names.len() > Limits::MOST_NESTING || names.iter().any(String::is_empty) {
        return Err(Error::invalid("give the path of a field, such as `id` or `vehicle.id`"));
    }
    Ok(names)
}

fn item(tokens: Tokens, scope: Scope<'_>) -> Result<Item> {
    parsed(tokens, scope, true, |expression, alias| Item::new(Lowering::computed(expression, scope)?, alias))
}

pub(super) fn check_length(text: &str, limits: &Limits) -> Result<()> {
    match (text.len(), limits.query_bytes) {
        (length, limit) if length > limit => {
            Err(Error::over_limit(format!("it has {length} bytes; the limit is {limit} (--max-query-bytes)")))
        }
        _ => Ok(()),
    }
}

#[derive(Debug)]
struct Sql;

impl Dialect for Sql {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '"'
    }
}

pub(super) fn tokens(text: &str) -> Result<Tokens> {
    let mut tokens =
        Tokenizer::new(&Sql, text).tokenize_with_location().map_err(|error| syntax_error(&error.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    match tokens.iter().find(|token| matches!(token.token, Token::Char('‘' | '’' | '“' | '”'))) {
        Some(quote) => Err(at(quote, "this is a curly quote; text stands between plain ones, as in 'Ferrari'")),
        None => Ok(tokens),
    }
}

pub(super) fn at(token: &TokenWithSpan, problem: &str) -> Error {
    Error::invalid(format!("line {}, column {}: {problem}", token.span.start.line, token.span.start.column))
}

pub(super) fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    matches!(&token.token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

/// SQL has hundreds of keywords, and records have fields called `time`, `value`, `user` and `end`.
/// So a word stays a keyword only where a filter has a use for it.
pub(super) fn free_the_names(tokens: &mut Tokens) {
    use Keyword::*;
    let keyword = |token: Option<&TokenWithSpan>| match token.map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => NoKeyword,
    };
    let mut open_cases = 0_usize;
    for index in 0..tokens.len() {
        let before = |distance: usize| index.checked_sub(distance).map(|index| &tokens[index]);
        let (previous, next) = (before(1).map(|token| &token.token), tokens.get(index + 1).map(|token| &token.token));
        let is_text = |token: Option<&Token>| matches!(token, Some(Token::SingleQuotedString(_)));
        let follows_operand = matches!(
            previous,
            Some(Token::RParen | Token::Placeholder(_) | Token::Number(..) | Token::SingleQuotedString(_))
        ) || (matches!(previous, Some(Token::Word(_)))
            && matches!(keyword(before(1)), NoKeyword | NULL | TRUE | FALSE | END));
        let own = keyword(tokens.get(index));
        let is_keyword = match own {
            _ if previous == Some(&Token::Period) || next == Some(&Token::Period) => false,
            AND | OR | NOT | IS | NULL | TRUE | FALSE | WHEN | THEN | ELSE => true,
            IN | BETWEEN | LIKE | ILIKE => follows_operand || keyword(before(1)) == NOT,
            CASE => {
                tokens[index..].iter().take(256).any(|token| is_word(token, "when")) && !matches!(next, Some(Token::Eq))
            }
            END => {
                open_cases > 0
                    && (follows_operand
                        || matches!(keyword(before(1)), YEAR | MONTH | WEEK | DAY | HOUR | MINUTE | SECOND))
            }
            AS | ESCAPE => follows_operand || keyword(before(3)) == INTERVAL,
            EXTRACT => next == Some(&Token::LParen),
            FROM => keyword(before(3)) == EXTRACT,
            DATE | TIMESTAMP => is_text(next),
            INTERVAL => is_text(next) || matches!(next, Some(Token::Number(..))),
            _ => keyword(before(2)) == INTERVAL || keyword(before(2)) == EXTRACT,
        };
        match (&mut tokens[index].token, is_keyword, own) {
            (Token::Word(word), false, _) => word.keyword = NoKeyword,
            (_, true, CASE) => open_cases += 1,
            (_, true, END) => open_cases -= 1,
            _ => {}
        }
    }
}

/// The parser tries a keyword as a name when it fails as a keyword, so each that is open doubles its work on bad input.
fn check_nesting(tokens: &Tokens, limits: &Limits) -> Result<()> {
    let (mut depth, mut prefixes) = (0_usize, 0);
    for token in tokens {
        let keyword = if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
        match (&token.token, keyword) {
            (Token::LParen, _) | (_, Keyword::CASE) => depth += 1,
            (Token::RParen, _) | (_, Keyword::END) => depth = depth.saturating_sub(1),
            (Token::Minus | Token::Plus, _) | (_, Keyword::NOT) => prefixes += 1,
            _ => prefixes = 0,
        }
        if depth.max(prefixes) > limits.nesting {
            let refusal =
                at(token, &format!("the nesting is deeper than the limit of {} (--max-nesting)", limits.nesting));
            return Err(Error::over_limit(refusal));
        }
    }
    Ok(())
}

/// Parses one expression, and has `lower` read it while there is stack enough to drop it.
pub(super) fn parsed<T>(
    mut tokens: Tokens,
    scope: Scope<'_>,
    takes_alias: bool,
    lower: impl FnOnce(&Expr, Option<String>) -> Result<T>,
) -> Result<T> {
    if tokens.is_empty() {
        return Err(Error::invalid("it is empty; give an expression, or leave it out"));
    }
    free_the_names(&mut tokens);
    check_nesting(&tokens, scope.limits)?;
    let stack = (1 << 20) + tokens.len() * (4 << 10);
    stacker::maybe_grow(stack, stack, || {
        let mut parser =
            Parser::new(&Sql).with_recursion_limit(4 * Limits::MOST_NESTING).with_tokens_with_locations(tokens);
        let refuse = |error: ParserError| syntax_error(error.to_string().trim_start_matches("sql parser error: "));
        let expression = parser.parse_expr().map_err(refuse)?;
        let alias = (takes_alias && parser.parse_keyword(Keyword::AS))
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

fn syntax_error(message: &str) -> Error {
    let reworded = |what: &str| {
        excerpt(what, 200)
            .replace("Expected: ", "expected ")
            .replace("found: EOF", "but it ends")
            .replace("found: ", "found ")
    };
    Error::invalid(match message.rsplit_once(" at Line: ") {
        Some((what, place)) => format!("line {}: {}", place.replace(", Column:", ", column"), reworded(what)),
        None => reworded(message),
    })
}
