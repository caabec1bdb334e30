//! Helpers for sqlparser's tokens. All notations are split up and rewritten as tokens before the parser sees them,
//! which keeps the line and column of the user's text for error messages.

use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::model::{Error, Limits, Result, excerpt};

/// The quote character that marks a function's name as coming from XQuery. Our SQL dialect does not accept it as a
/// quote, so a user cannot forge the mark.
pub const XQUERY_QUOTE: char = '`';

pub type Tokens = Vec<TokenWithSpan>;

/// The SQL dialect of filters: Unicode identifiers, and double quotes round other names.
#[derive(Debug)]
pub struct FilterDialect;

impl Dialect for FilterDialect {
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

/// Splits text into tokens, without whitespace.
pub fn tokenize(text: &str) -> Result<Tokens> {
    let mut tokens = Tokenizer::new(&FilterDialect, text)
        .tokenize_with_location()
        .map_err(|error| syntax_error(&error.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    match tokens.iter().find(|token| matches!(token.token, Token::Char('‘' | '’' | '“' | '”'))) {
        Some(quote) => Err(error_at(quote, "this is a curly quote; text stands between plain ones, as in 'Ferrari'")),
        None => Ok(tokens),
    }
}

/// An error that gives the token's line and column.
pub fn error_at(token: &TokenWithSpan, problem: &str) -> Error {
    Error::invalid(format!("line {}, column {}: {problem}", token.span.start.line, token.span.start.column))
}

/// Whether the token is this unquoted word, in any letter case.
pub fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    matches!(&token.token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

/// A placeholder for one of the evaluation context's `slots`. No text that a user writes gives this token.
pub fn slot_token(number: usize, place: &TokenWithSpan) -> TokenWithSpan {
    TokenWithSpan::new(Token::Placeholder(format!("‹{number}›")), place.span)
}

/// The slot number in a placeholder that [`slot_token`] made.
pub fn slot_of(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix('‹')?.strip_suffix('›')?.parse().ok()
}

/// The indices of the tokens that are outside all brackets. An unmatched closing bracket is one of them.
pub fn top_level_indices(tokens: &[TokenWithSpan]) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    (0..tokens.len()).filter(move |index| {
        let is_outermost = depth == 0;
        match tokens[*index].token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outermost
    })
}

/// The index of the bracket that closes one opened just before `tokens`.
pub fn closing_bracket(tokens: &[TokenWithSpan]) -> Option<usize> {
    top_level_indices(tokens).find(|index| tokens[*index].token == Token::RParen)
}

/// Splits the tokens at the commas that are outside all brackets.
pub fn split_at_commas(tokens: &[TokenWithSpan]) -> Vec<&[TokenWithSpan]> {
    let ends = top_level_indices(tokens).filter(|index| tokens[*index].token == Token::Comma).chain([tokens.len()]);
    ends.scan(0, |start, end| Some(&tokens[std::mem::replace(start, end + 1)..end])).collect()
}

/// If the tokens start with the path of a field, how many tokens that path has.
pub fn path_length(tokens: &[TokenWithSpan]) -> Option<usize> {
    let is_name = |index: usize| match tokens.get(index).map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword == Keyword::NoKeyword,
        _ => false,
    };
    let is = |index: usize, sign: Token| tokens.get(index).is_some_and(|token| token.token == sign);
    let mut length = (is_name(0) && !is(1, Token::LParen) && !is_word(&tokens[0], "current_timestamp")).then_some(1)?;
    while is(length, Token::Period) && is_name(length + 1) {
        length += 2;
    }
    Some(length)
}

/// A function call that has not been parsed yet.
pub struct CallTokens<'a> {
    /// The function's name, in lower case.
    pub name: String,
    /// The tokens between the brackets.
    pub inner: &'a [TokenWithSpan],
}

impl<'a> CallTokens<'a> {
    /// The call that the tokens start with.
    pub fn leading(tokens: &'a [TokenWithSpan]) -> Option<Self> {
        let [TokenWithSpan { token: Token::Word(name), .. }, open, rest @ ..] = tokens else { return None };
        if open.token != Token::LParen || name.quote_style.is_some() {
            return None;
        }
        Some(Self { name: name.value.to_lowercase(), inner: &rest[..closing_bracket(rest)?] })
    }

    /// The call, if the tokens are one call and nothing more.
    pub fn whole(tokens: &'a [TokenWithSpan]) -> Option<Self> {
        Self::leading(tokens).filter(|call| call.length() == tokens.len())
    }

    /// How many tokens the call has, including the name and the brackets.
    pub fn length(&self) -> usize {
        self.inner.len() + 3
    }
}

/// Readies an expression for the parser: tells field names from keywords, and checks the depth of nesting.
pub fn prepare_expression(mut tokens: Tokens, limits: &Limits) -> Result<Tokens> {
    demote_keywords(&mut tokens);
    check_nesting(&tokens, limits)?;
    Ok(tokens)
}

/// Turns keywords into plain names, except where a filter has a use for the keyword. SQL has hundreds of keywords, and
/// records have fields called `time`, `value`, `user` and `end`.
fn demote_keywords(tokens: &mut Tokens) {
    use Keyword::*;
    let keyword = |token: Option<&TokenWithSpan>| match token.map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => NoKeyword,
    };
    let mut open_cases = 0_usize;
    for index in 0..tokens.len() {
        let before = |distance: usize| index.checked_sub(distance).map(|index| &tokens[index]);
        let previous = before(1).map(|token| &token.token);
        let next = tokens.get(index + 1).map(|token| &token.token);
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
            DATE | TIME | TIMESTAMP => is_text(next),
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

/// Limits the nesting before the parser runs. The parser retries a keyword as a name when it fails as a keyword, so on
/// bad input each open level doubles its work.
fn check_nesting(tokens: &Tokens, limits: &Limits) -> Result<()> {
    let mut depth = 0_usize;
    let mut prefixes = 0;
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
                error_at(token, &format!("the nesting is deeper than the limit of {} (--max-nesting)", limits.nesting));
            return Err(Error::over_limit(refusal));
        }
    }
    Ok(())
}

/// Rewords an error of sqlparser's tokenizer or parser. The parser gives the position only inside its message.
pub fn syntax_error(message: &str) -> Error {
    let reworded = |what: &str| match what {
        _ if what.starts_with("No infix parser") => {
            "filters have no such operator; conditions are joined with AND, OR and NOT".to_owned()
        }
        _ if what.contains("FROM after IS") => "IS is followed by NULL, NOT NULL, TRUE or FALSE".to_owned(),
        _ if what.starts_with("Unterminated") || what.contains("close delimiter") => {
            "the quote that starts here is not closed".to_owned()
        }
        _ => excerpt(what, 200)
            .replace("Expected: ", "expected ")
            .replace("expected identifier", "expected a name")
            .replace("found: EOF", "but it ends")
            .replace("found: ", "found "),
    };
    Error::invalid(match message.rsplit_once(" at Line: ") {
        Some((what, place)) => format!("line {}: {}", place.replace(", Column:", ", column"), reworded(what)),
        None => reworded(message),
    })
}
