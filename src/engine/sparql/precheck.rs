//! Checks a query's text before the parser sees it.
//!
//! The parser recurses once for each bracket. It also backtracks, and reads some constructs twice, so that nesting them
//! takes exponential time: the innermost part of `!(!(!(?a)))` is read eight times. Nothing can stop the parser once it
//! runs. So one pass of the lexer measures the depth and counts those rereadings, and refuses a query that has too much
//! of either.

use std::ops::Range;

use spargebra::SparqlParser;

use super::lexer::{Lexer, Token};
use crate::model::{Error, Limits, Result, line_and_column};

/// Calls whose last argument is optional: the parser tries them with it, then again without.
const READ_TWICE: [&str; 4] = ["substr", "replace", "regex", "group_concat"];
/// How many tokens the parser may read beyond one pass.
const MAX_REREADINGS: u64 = 100_000;

/// A query's text that is safe to parse, with what the check measured.
pub(super) struct CheckedQuery {
    /// The query, with any `<` that could be read in two ways rewritten so that it cannot.
    pub text: String,
    pub tokens: usize,
    /// The deepest nesting of brackets.
    pub depth: usize,
    /// The range of the WHERE clause in `text`, with its braces. It may be missing if the query is malformed.
    pub where_clause: Option<Range<usize>>,
}

impl CheckedQuery {
    /// Runs `work` with enough stack. The parser recurses by bracket; walking and dropping what it builds recurse by token.
    pub fn with_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        let stack = (1 << 20) + self.depth * (64 << 10) + self.tokens * (2 << 10);
        stacker::maybe_grow(stack, stack, work)
    }
}

pub(super) fn check(query: &str, limits: &Limits) -> Result<CheckedQuery> {
    if query.len() > limits.query_bytes {
        let length = query.len();
        let limit = limits.query_bytes;
        return Err(Error::over_limit(format!(
            "the query has {length} bytes; the limit is {limit} (--max-query-bytes)"
        )));
    }
    let text = disambiguate_angle_brackets(query);
    let mut checked = CheckedQuery { text: String::new(), tokens: 0, depth: 0, where_clause: None };
    // For each open bracket, how many times its content is read.
    let mut readings: Vec<u64> = Vec::new();
    // `pending` is how many times the next bracket is read for each reading of what surrounds it.
    let mut pending = 1;
    let mut rereadings = 0_u64;
    let mut previous = None;
    let mut is_template_next = false;
    let mut where_start = None;
    for (offset, token) in Lexer::new(&text) {
        let current = readings.last().copied().unwrap_or(1);
        checked.tokens += 1;
        rereadings += current - 1;
        if rereadings > MAX_REREADINGS {
            return Err(Error::over_limit(format!(
                "{}: `!`, REGEX, REPLACE, SUBSTR and the like are nested too deeply to parse in good time; \
                 give the inner ones a BIND of their own",
                line_and_column(&text, offset)
            )));
        }
        match token {
            Token::Open(_) if readings.len() == limits.nesting => {
                return Err(Error::over_limit(format!(
                    "{}: the nesting is deeper than the limit of {} (--max-nesting)",
                    line_and_column(&text, offset),
                    limits.nesting
                )));
            }
            Token::Open(bracket) => {
                if bracket == b'{' && readings.is_empty() && !is_template_next {
                    where_start.get_or_insert(offset);
                }
                readings.push(current * std::mem::replace(&mut pending, 1));
                checked.depth = checked.depth.max(readings.len());
            }
            Token::Close => {
                readings.pop();
                if let Some(start) = where_start.filter(|_| readings.is_empty()) {
                    checked.where_clause.get_or_insert(start..offset + 1);
                }
            }
            Token::Symbol(b'!') => pending = (pending * 2).min(MAX_REREADINGS),
            Token::Word(_) if READ_TWICE.iter().any(|name| ends_with(token, name)) => {
                pending = (pending * 2).min(MAX_REREADINGS);
            }
            // These may be part of a function's name.
            Token::Word(_) | Token::Iri(_) | Token::Symbol(b'-' | b'.') => {}
            Token::Text(literal) if !literal.is_some_and(is_one_string) => {
                let place = line_and_column(&text, offset);
                return Err(Error::unreadable(format!("{place}: this string is not closed, or has a bad escape")));
            }
            Token::Text(_) | Token::Symbol(_) => pending = 1,
        }
        // The keyword comes first, or after the IRI that ends the prologue. Elsewhere the word is part of a name.
        is_template_next = matches!(token, Token::Word(word) if word.eq_ignore_ascii_case("construct"))
            && matches!(previous, None | Some(Token::Iri(_)));
        previous = Some(token);
    }
    Ok(CheckedQuery { text, ..checked })
}

/// Whether a word ends in a keyword. The parser needs no space between keywords, so the word may have others before it.
fn ends_with(token: Token<'_>, keyword: &str) -> bool {
    let Token::Word(word) = token else { return false };
    let start = word.len().checked_sub(keyword.len());
    start.is_some_and(|start| word.as_bytes()[start..].eq_ignore_ascii_case(keyword.as_bytes()))
}

/// Whether the parser will read the literal as one string. On a bad escape, it would back out of a long string and read
/// its content as syntax.
fn is_one_string(literal: &str) -> bool {
    let is_long = literal.starts_with("\"\"\"") || literal.starts_with("'''");
    !is_long || !literal.contains('\\') || SparqlParser::new().parse_query(&format!("ASK{{FILTER({literal})}}")).is_ok()
}

/// Rewrites the text so that each `<` has only one reading.
///
/// After an operand, `<(1)&&2>` is a comparison in an expression but an IRI in a list. If this check and the parser
/// disagreed, brackets would go uncounted. So the check chooses, and leaves the parser no other reading: a wrong choice
/// is a syntax error and nothing worse.
fn disambiguate_angle_brackets(query: &str) -> String {
    let mut rewritten = String::with_capacity(query.len());
    let mut copied = 0;
    let mut lexer = Lexer::new(query);
    let mut open = Vec::new();
    let mut after_operand = false;
    while let Some((offset, token)) = lexer.next() {
        match token {
            Token::Open(bracket) => open.push(bracket),
            Token::Close => drop(open.pop()),
            Token::Iri(iri) if after_operand && open.last() == Some(&b'(') && is_ambiguous(iri) => {
                rewritten.push_str(&query[copied..=offset]);
                copied = offset + 1;
                let first = iri.as_bytes()[0];
                if iri.contains("&&") || !(first.is_ascii_alphabetic() || b"#/.".contains(&first)) {
                    rewritten.push(' ');
                    lexer.seek(copied);
                    after_operand = false;
                    continue;
                }
                rewritten.push_str(&format!("\\u{first:04X}"));
                copied += 1;
            }
            _ => {}
        }
        after_operand = !matches!(token, Token::Open(_) | Token::Symbol(b',' | b'=' | b'^' | b'|' | b'&' | b'/'));
    }
    rewritten + &query[copied..]
}

fn is_ambiguous(iri: &str) -> bool {
    // No expression goes on after `scheme://`.
    let is_url = iri.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|b| b.is_ascii_alphabetic()));
    !is_url && !iri.starts_with('\\') && iri.contains(['(', ')', '[', ']', '\'', '#', '!'])
}
