//! Says where a query's syntax is wrong, and how to correct it.
//!
//! The parser reports the furthest alternative that it tried, which is often not the cause, and its error type exposes
//! nothing but that message. So the tokens are first searched for the usual slips. Only if there is none does the
//! parser's position count.

use std::sync::LazyLock;

use regex::Regex;
use spargebra::{SparqlParser, SparqlSyntaxError};

use super::lexer::{Lexer, Token};
use crate::model::{Error, excerpt, line_and_column, nearest};

const KEYWORDS: &str = "BASE PREFIX SELECT CONSTRUCT DESCRIBE ASK WHERE FROM NAMED DISTINCT REDUCED AS OPTIONAL UNION MINUS \
    GRAPH SERVICE SILENT FILTER BIND VALUES UNDEF EXISTS NOT IN GROUP BY HAVING ORDER ASC DESC LIMIT OFFSET SEPARATOR \
    COUNT SUM MIN MAX AVG SAMPLE GROUP_CONCAT STR LANG LANGMATCHES DATATYPE BOUND IRI URI BNODE RAND ABS CEIL FLOOR \
    ROUND CONCAT SUBSTR STRLEN REPLACE UCASE LCASE ENCODE_FOR_URI CONTAINS STRSTARTS STRENDS STRBEFORE STRAFTER YEAR \
    MONTH DAY HOURS MINUTES SECONDS TIMEZONE TZ NOW UUID STRUUID MD5 SHA1 SHA256 SHA384 SHA512 COALESCE IF STRLANG \
    STRDT SAMETERM ISIRI ISURI ISBLANK ISLITERAL ISNUMERIC REGEX ADJUST TRUE FALSE A";

const UPDATE_KEYWORDS: &str = "INSERT DELETE DATA WITH USING LOAD INTO CLEAR DROP CREATE ADD MOVE COPY TO DEFAULT ALL";

/// Words of other languages, each with what SPARQL has instead.
const FOREIGN_WORDS: [(&[&str], &str); 6] = [
    (&["AND"], "write `&&`"),
    (&["OR"], "write `||`"),
    (&["LIKE"], "use CONTAINS or REGEX"),
    (&["LOWER", "UPPER"], "use LCASE or UCASE"),
    (&["IS", "NULL"], "use BOUND"),
    (
        &["INSERT", "DELETE", "LOAD", "CLEAR", "DROP", "CREATE", "WITH"],
        "give one ASK, SELECT, CONSTRUCT or DESCRIBE; there are no updates",
    ),
];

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

/// To try a keyword, the parser reads as many characters as that has. None has more than this.
const MAX_LOOKAHEAD: usize = 16;

/// What is wrong, and at which byte offset.
type Slip = (usize, String);

/// What a text was meant to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grammar {
    Query,
    Update,
}

pub(super) fn syntax_error(error: &SparqlSyntaxError, text: &str, grammar: Grammar) -> Error {
    let (offset, problem) = first_slip(text, grammar).unwrap_or_else(|| reword(&error.to_string(), text, grammar));
    let name = if grammar == Grammar::Update { "SPARQL Update" } else { "SPARQL" };
    Error::unreadable(format!("{}: not valid {name}: {problem}", line_and_column(text, offset)))
}

/// The text from an offset to the next space, to quote.
fn word_at(text: &str, offset: usize) -> String {
    excerpt(text.get(offset..).and_then(|rest| rest.split_whitespace().next()).unwrap_or_default(), 40)
}

/// Finds a word that SPARQL lacks, an operator of another language, or a bracket that has no partner.
fn first_slip(text: &str, grammar: Grammar) -> Option<Slip> {
    let mut prefixes = hashbrown::HashSet::new();
    let mut open = Vec::new();
    let mut previous = None;
    let mut name_end = 0;
    for (offset, token) in Lexer::new(text) {
        let rest = &text[offset..];
        let problem = match token {
            // The lexer cuts names, numbers and language tags at their dots and hyphens.
            _ if offset < name_end => None,
            Token::Word(_) | Token::Symbol(b'@') => {
                let is_in_name = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || "_:?$%\\.-@".contains(c);
                let word = rest.split(|c| !is_in_name(c)).next().unwrap_or(rest);
                name_end = offset + word.len();
                let follows_prefix = matches!(previous, Some(Token::Word(it)) if it.eq_ignore_ascii_case("prefix"));
                match word.split_once(':') {
                    _ if word.eq_ignore_ascii_case("@prefix") => {
                        Some("`@prefix` is Turtle; write PREFIX, with no dot at its end".into())
                    }
                    _ if word.starts_with(|c: char| c.is_ascii_digit() || "?$@".contains(c)) => None,
                    Some((prefix, _)) if follows_prefix || prefix == "_" => {
                        prefixes.insert(prefix);
                        None
                    }
                    Some((prefix, _)) => (!prefixes.contains(prefix)).then(|| undeclared_prefix(prefix, rest)),
                    None if follows_prefix => Some(format!("the prefix `{}` lacks its colon", excerpt(word, 40))),
                    None => unknown_word(word.split(['?', '$', '.', '-']).next().unwrap_or(word), grammar),
                }
            }
            Token::Symbol(b'=') if rest.starts_with("==") => Some("`==` is not an operator; write `=`".into()),
            Token::Text(None) => Some("the quote that starts here is not closed".into()),
            Token::Text(Some(string)) if has_unknown_escape(string) => {
                Some(format!("{} has an unknown escape; write each backslash twice", excerpt(string, 40)))
            }
            Token::Symbol(b'<') if rest.starts_with("<http") => {
                Some(format!("the IRI `{}` has a space, or lacks its `>`", word_at(rest, 0)))
            }
            Token::Symbol(b'.') if previous == Some(token) => Some("this `.` stands twice; take it out".into()),
            Token::Symbol(b';') if grammar == Grammar::Update => None,
            Token::Symbol(symbol @ (b';' | b',')) if open.is_empty() => {
                Some(format!("`{}` cannot stand outside brackets; take it out", char::from(symbol)))
            }
            Token::Iri("") if open.last().is_some_and(|(_, it)| *it == b'(') => {
                Some("`<>` is not an operator; write `!=`".into())
            }
            Token::Open(bracket) => {
                open.push((offset, bracket));
                None
            }
            Token::Close => match (open.pop(), &rest[..1]) {
                (Some((_, b'(')), ")") | (Some((_, b'[')), "]") | (Some((_, b'{')), "}") => None,
                (Some((start, b'{')), close) => {
                    Some(format!("`{close}` has no opening bracket since {}", line_and_column(text, start)))
                }
                (Some((start, bracket)), _) => return Some(unclosed(start, bracket)),
                (None, close) => Some(format!("`{close}` closes nothing; take it out")),
            },
            _ => None,
        };
        if let Some(problem) = problem {
            return Some((offset, problem));
        }
        previous = Some(token);
    }
    open.pop().map(|(start, bracket)| unclosed(start, bracket))
}

fn has_unknown_escape(string: &str) -> bool {
    let mut rest = string.chars();
    std::iter::from_fn(|| rest.find(|c| *c == '\\').and_then(|_| rest.next())).any(|c| !"tbnrfuU\"'\\".contains(c))
}

fn unclosed(offset: usize, bracket: u8) -> Slip {
    (offset, format!("this `{}` is not closed; a bracket is missing", char::from(bracket)))
}

fn undeclared_prefix(prefix: &str, rest: &str) -> String {
    match rest[prefix.len()..].starts_with("://") {
        true => format!("the IRI `{}` needs angle brackets round it", word_at(rest, 0)),
        false => format!("the prefix `{0}:` is not declared; add a line PREFIX {0}: <…>", excerpt(prefix, 40)),
    }
}

fn unknown_word(word: &str, grammar: Grammar) -> Option<String> {
    let (shown, upper) = (excerpt(word, 40), word.to_uppercase());
    let keywords = || KEYWORDS.split(' ').chain(UPDATE_KEYWORDS.split(' ').filter(|_| grammar == Grammar::Update));
    if keywords().any(|keyword| keyword == upper) {
        return None;
    }
    let foreign = FOREIGN_WORDS.iter().find(|(words, _)| words.contains(&upper.as_str()));
    let cure = match (foreign, nearest(&upper, keywords().filter(|keyword| keyword.len() > 2))) {
        _ if word.contains(['‘', '’', '“', '”']) => {
            "text stands between plain quotes, not curly ones".to_owned()
        }
        _ if word.contains(char::is_whitespace) => "it has a non-breaking space; type a plain one".to_owned(),
        (Some((_, cure)), _) => (*cure).to_owned(),
        (None, Some(keyword)) => format!("did you mean {keyword}?"),
        (None, None) => "a variable starts with `?`, a name needs a prefix, and text needs quotes".to_owned(),
    };
    Some(format!("`{shown}` is no keyword or function; {cure}"))
}

/// Rewords the parser's message, which gives a position and every token that could have stood there.
fn reword(message: &str, text: &str, grammar: Grammar) -> Slip {
    let Some((line, column, expected)) = parts_of(message) else { return (0, excerpt(message, 300)) };
    let line_start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let at = text[line_start..]
        .char_indices()
        .nth(column.saturating_sub(1))
        .map_or(text.len(), |(offset, _)| line_start + offset);
    if let Some((_, meaning)) = KNOWN_CAUSES.iter().find(|(phrase, _)| expected.contains(phrase)) {
        return (at, (*meaning).to_owned());
    }
    let tokens: Vec<_> = Lexer::new(text).collect();
    let (forms, advice): (&[&str], _) = match grammar {
        Grammar::Query => (
            &["ASK", "SELECT", "CONSTRUCT", "DESCRIBE"],
            "give one ASK, SELECT, CONSTRUCT or DESCRIBE; there are no updates",
        ),
        Grammar::Update => (&["INSERT", "DELETE"], "give INSERT DATA, DELETE DATA or DELETE/INSERT WHERE"),
    };
    let is_form =
        |token: &Token<'_>| matches!(token, Token::Word(word) if forms.contains(&word.to_uppercase().as_str()));
    if !tokens.iter().any(|(_, token)| is_form(token)) {
        return (0, advice.to_owned());
    }
    if expected == "[_]" {
        return (at, "something before this is not allowed, such as a variable that is bound again".to_owned());
    }
    unexpected_token(&tokens, token_at_fault(&tokens, text, at, grammar), text, grammar)
}

/// The line and the column of the parser's message, from 1, and what it expected there.
fn parts_of(message: &str) -> Option<(usize, usize, &str)> {
    static PARTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)error at (\d+):(\d+): expected (.*)").expect("a valid pattern"));
    let (_, [line, column, expected]) = PARTS.captures(message)?.extract();
    Some((line.parse().ok()?, column.parse().ok()?, expected))
}

/// Whether a valid query or update could start with this text. If so, the parser gets to the end of the blank lines after it.
fn may_be_a_start(start: &str, grammar: Grammar) -> bool {
    let padded = format!("{start}{}", "\n".repeat(2 * MAX_LOOKAHEAD));
    let parsed = match grammar {
        Grammar::Query => SparqlParser::new().parse_query(&padded).map(drop),
        Grammar::Update => SparqlParser::new().parse_update(&padded).map(drop),
    };
    let Err(error) = parsed else { return true };
    parts_of(&error.to_string()).is_some_and(|(line, ..)| line > start.matches('\n').count() + 2 * MAX_LOOKAHEAD)
}

/// The index of the token at fault, which is the last before which the text could still be a query. The parser's
/// position `at` may lie beyond it.
fn token_at_fault(tokens: &[(usize, Token<'_>)], text: &str, at: usize, grammar: Grammar) -> usize {
    let reached = tokens.iter().take_while(|(offset, _)| *offset <= at).count();
    let starts_a_word = |index: &usize| {
        let (offset, token) = tokens[*index];
        matches!(token, Token::Open(_) | Token::Close)
            || text[..offset].ends_with([' ', '\t', '\n', '\r', '(', '{', ')', '}'])
    };
    let mut candidates = (0..reached).rev().filter(starts_a_word).take(MAX_LOOKAHEAD);
    candidates.find(|index| may_be_a_start(&text[..tokens[*index].0], grammar)).unwrap_or(reached.saturating_sub(1))
}

fn unexpected_token(tokens: &[(usize, Token<'_>)], index: usize, text: &str, grammar: Grammar) -> Slip {
    let (offset, token) = tokens[index];
    let previous = index.checked_sub(1).map(|before| tokens[before].1);
    let follows = |keyword: &str| matches!(previous, Some(Token::Word(word)) if word.eq_ignore_ascii_case(keyword));
    let open_brackets = tokens[..index].iter().fold(Vec::new(), |mut open, (_, token)| {
        match token {
            Token::Open(bracket) => open.push(*bracket),
            Token::Close => _ = open.pop(),
            _ => {}
        }
        open
    });
    let cure = match (token, open_brackets.last()) {
        _ if follows("filter") || follows("bind") => "its expression needs brackets round it",
        _ if follows("optional") || follows("minus") || follows("union") => "its pattern needs braces round it",
        _ if follows("limit") || follows("offset") => "give a whole number from 0 up",
        _ if follows("order") || follows("group") => "BY is missing before it",
        (Token::Word(word), None) if ["ASC", "DESC"].contains(&word.to_uppercase().as_str()) => {
            "write it before its variable, as in DESC(?x)"
        }
        _ if follows("select") => "name variables, `*` or `(… AS ?name)`",
        (Token::Symbol(b'.'), None) => "take the dot out",
        (_, Some(b'(')) => "an operator, a comma or an operand may be missing before it",
        (Token::Close | Token::Symbol(b'.' | b';'), Some(_)) => "a triple needs a subject, a property and an object",
        (_, Some(_)) => "a `.` or a `;` may be missing before it, and a condition needs FILTER(…)",
        (_, None) if grammar == Grammar::Update => {
            "each operation is INSERT DATA {…}, DELETE DATA {…} or DELETE {…} INSERT {…} WHERE {…}, with `;` between two"
        }
        (_, None) => "the order is PREFIX, the form, WHERE {…}, GROUP BY, HAVING, ORDER BY, LIMIT",
    };
    (offset, format!("`{}` is not expected here; {cure}", word_at(text, offset)))
}
