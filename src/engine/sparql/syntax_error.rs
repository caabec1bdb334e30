//! Rewords the parser's syntax errors so that they say what to correct.
//!
//! The parser's error type exposes nothing but its message, so this file has to read the position and the cause from
//! that text.

use std::sync::LazyLock;

use regex::Regex;
use spargebra::SparqlSyntaxError;

use crate::model::{Error, excerpt};

/// Phrases that the parser lists among the tokens that it expected, each with what it means.
const KNOWN_CAUSES: [(&str, &str); 7] = [
    ("Prefix not found", "a prefix is not declared; add a PREFIX line for it"),
    ("IRI parsing failed", "an IRI is malformed, or relative without a BASE"),
    ("variable that is unbound", "a selected variable is neither grouped nor aggregated"),
    ("Duplicated variable", "a variable is selected twice"),
    ("with GROUP BY", "only a SELECT that names its variables can group; in ASK or CONSTRUCT, group in a subquery"),
    ("existing variable", "a variable that has a value already is bound again"),
    ("VALUES clause", "a VALUES names each variable once, and has a value or UNDEF for each in every row"),
];

/// Rewords the parser's error, which gives a position and every token that could have stood there.
pub(super) fn syntax_error(error: &SparqlSyntaxError, text: &str) -> Error {
    static PARTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)error at (\d+):(\d+): expected (.*)").expect("a valid pattern"));
    let message = error.to_string();
    let Some((_, [line, column, expected])) = PARTS.captures(&message).map(|parts| parts.extract()) else {
        return Error::unreadable(format!("not valid SPARQL: {message}"));
    };
    let index = |number: &str| number.parse::<usize>().unwrap_or(1).saturating_sub(1);
    let row = text.split('\n').nth(index(line)).unwrap_or_default();
    let at = row.char_indices().nth(index(column)).map_or(row.len(), |(offset, _)| offset);
    let start = row[..at]
        .trim_end()
        .rfind([' ', '\t'])
        .map_or(0, |space| space + 1)
        .max(row.floor_char_boundary(at.saturating_sub(40)));
    let near = excerpt(row[start..].trim(), 60);
    let what = if let Some((_, meaning)) = KNOWN_CAUSES.iter().find(|(phrase, _)| expected.contains(phrase)) {
        (*meaning).to_owned()
    } else if expected == "[_]" && !text.trim().is_empty() {
        "something before this is not allowed, such as a variable that is bound again".to_owned()
    } else if expected.contains("CONSTRUCT") || text.trim().is_empty() {
        "expected one ASK, SELECT, CONSTRUCT or DESCRIBE; there are no updates".to_owned()
    } else if expected.len() <= 160 {
        format!("expected {expected}")
    } else if at == row.len() && index(line) + 1 >= text.trim_end().split('\n').count() {
        "the query ends too early; a bracket may be missing".to_owned()
    } else {
        "this is not expected here".to_owned()
    };
    Error::unreadable(format!("line {line}, column {column}, near `{near}`: not valid SPARQL: {what}"))
}
