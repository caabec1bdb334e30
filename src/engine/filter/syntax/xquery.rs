//! Rewrites simple XQuery as SQL tokens.
//!
//! Only one form is read. `for $x in doc("cars") where $x/Price lt 5 return $x/Make` gives the vocabulary `cars`, the
//! condition `event.Price < 5`, and the selection `event.Make`. Anything else is refused, with its position.

use std::sync::LazyLock;

use regex::Regex;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::parts::SqlParts;
use super::tokens::{Tokens, XQUERY_QUOTE, error_at};
use crate::engine::filter::paths::PathRoot;
use crate::model::{Error, Result, excerpt};

const FORM: &str =
    "a filter in XQuery is one `for $x in doc(\"VOCABULARY\")`, a `where`, and a `return` of $x or its fields";
/// Unsupported XQuery keywords that a bracket may follow. They must not be mistaken for function calls.
const UNSUPPORTED_KEYWORDS: [&str; 14] = [
    "for",
    "let",
    "order",
    "group",
    "some",
    "every",
    "if",
    "satisfies",
    "instance",
    "cast",
    "union",
    "to",
    "idiv",
    "is",
];

/// Matches a comment, a string, a number, a variable, a name or an operator.
///
/// A comment or a curly quote that is never closed takes the rest of the text. Otherwise the failed search for the end
/// of each would take quadratic time.
static LEXEME: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[\p{L}_](?:[\w.-]*\w)?";
    let strings = r#""(?:[^"]|"")*"|'(?:[^']|'')*'|“[^”]*”?|‘[^’]*’?"#;
    let pattern = format!(
        r"(?s)\(:.*?(?::\)|\z)|{strings}|\d+(?:\.\d*)?(?:[eE][+-]?\d+)?|\.\d+|\${name}|{name}(?::{name})?|//|!=|<=|>=|:=|\S"
    );
    Regex::new(&pattern).expect("a valid pattern")
});

#[derive(Clone, Copy)]
struct Lexeme<'a> {
    text: &'a str,
    place: Location,
}

impl<'a> Lexeme<'a> {
    fn token(self, token: Token) -> TokenWithSpan {
        TokenWithSpan::at(token, self.place, self.place)
    }

    fn unsupported(self) -> Error {
        error_at(
            &self.token(Token::EOF),
            &format!("`{}` goes beyond the XQuery that the gateway reads; {FORM}", excerpt(self.text, 40)),
        )
    }

    fn is_name(self) -> bool {
        self.text.starts_with(|c: char| c.is_alphabetic() || c == '_')
    }

    fn local_name(self) -> &'a str {
        self.text.rsplit(':').next().unwrap_or(self.text)
    }

    /// The value of a string literal. `None` if the lexeme is not one.
    fn string(self) -> Option<String> {
        let mut characters = self.text.chars();
        let quote = characters.next()?;
        let close = characters.next_back()?;
        if !matches!((quote, close), ('"', '"') | ('\'', '\'') | ('“', '”') | ('‘', '’')) {
            return None;
        }
        let text = characters.as_str().replace(&quote.to_string().repeat(2), &quote.to_string());
        Some(quick_xml::escape::unescape(&text).map_or_else(|_| text.clone(), std::borrow::Cow::into_owned))
    }
}

fn lexemes(text: &str) -> Vec<Lexeme<'_>> {
    let mut place = Location::new(1, 1);
    let mut counted = 0;
    let all = LEXEME.find_iter(text).map(|found| {
        for c in text[std::mem::replace(&mut counted, found.start())..found.start()].chars() {
            place =
                if c == '\n' { Location::new(place.line + 1, 1) } else { Location::new(place.line, place.column + 1) };
        }
        Lexeme { text: found.as_str(), place }
    });
    let is_comment = |text: &str| text.strip_prefix("(:").is_some_and(|rest| rest.ends_with(":)"));
    all.filter(|lexeme| !is_comment(lexeme.text)).collect()
}

/// Takes XQuery apart. `None` if the text is not XQuery.
pub fn parse(text: &str) -> Result<Option<SqlParts>> {
    if !text.contains('$') {
        return Ok(None);
    }
    let all = lexemes(text);
    let (variable, mut rest) = match &all[..] {
        [word, variable, within, rest @ ..] if word.text == "for" && variable.text.starts_with('$') => {
            (variable.text, if within.text == "in" { rest } else { return Err(within.unsupported()) })
        }
        [word, ..]
            if ["let", "declare", "some", "every", "xquery"].contains(&word.text)
                && all.get(1).is_some_and(|next| next.text.starts_with('$') || next.is_name()) =>
        {
            return Err(word.unsupported());
        }
        _ => return Ok(None),
    };
    let vocabulary = read_vocabulary(&mut rest)?;
    let is_return = |index: &usize| rest[*index].text == "return" && (*index == 0 || rest[index - 1].text != "/");
    let end = (0..rest.len()).find(is_return).ok_or_else(|| Error::invalid(format!("`return` is missing; {FORM}")))?;
    let condition = match &rest[..end] {
        [] => None,
        [word, condition @ ..] if word.text == "where" => Some(rewrite_expression(condition, variable)?),
        [other, ..] => return Err(other.unsupported()),
    };
    Ok(Some(SqlParts { condition, items: return_items(&rest[end + 1..], variable)?, vocabulary: Some(vocabulary) }))
}

/// Consumes `doc("…")`, and returns the last part of its address, which is the vocabulary's id. Any steps after it are
/// taken to lead to the record, and are skipped.
fn read_vocabulary(rest: &mut &[Lexeme<'_>]) -> Result<String> {
    let address = match *rest {
        [function, open, address, close, more @ ..]
            if ["doc", "collection"].contains(&function.local_name()) && (open.text, close.text) == ("(", ")") =>
        {
            *rest = more;
            address.string().ok_or_else(|| address.unsupported())?
        }
        [other, ..] => return Err(other.unsupported()),
        [] => return Err(Error::invalid(FORM)),
    };
    while let [slash, step, more @ ..] = *rest
        && slash.text.starts_with('/')
    {
        *rest = if step.is_name() || step.text == "*" { more } else { return Err(step.unsupported()) };
    }
    Ok(address.trim_end_matches(['#', '/']).rsplit(['/', ':']).next().unwrap_or_default().trim().to_owned())
}

/// Consumes the steps after the variable `start`, and returns them as an SQL path. The variable must be the record's,
/// or be named after a party.
fn read_path(start: Lexeme<'_>, rest: &mut &[Lexeme<'_>], variable: &str) -> Result<Tokens> {
    let name = start.text[1..].to_lowercase();
    let party = PathRoot::NAMES
        .iter()
        .map(|(name, _)| *name)
        .find(|party| name.trim_start_matches("static").trim_end_matches('s') == *party);
    let root = if start.text == variable { "event" } else { party.ok_or_else(|| start.unsupported())? };
    let mut tokens = vec![start.token(Token::make_word(root, None))];
    while let [slash, more @ ..] = *rest
        && slash.text == "/"
    {
        let more = if more.first().is_some_and(|sign| sign.text == "@") { &more[1..] } else { more };
        *rest = match more {
            [step, open, close, more @ ..] if (step.text, open.text, close.text) == ("text", "(", ")") => more,
            [step, more @ ..] if step.is_name() => {
                tokens.extend([step.token(Token::Period), step.token(Token::make_word(step.local_name(), None))]);
                more
            }
            _ => return Err(more.first().unwrap_or(slash).unsupported()),
        };
    }
    Ok(tokens)
}

fn rewrite_expression(mut rest: &[Lexeme<'_>], variable: &str) -> Result<Tokens> {
    let mut tokens = Tokens::new();
    while let Some(&lexeme) = rest.split_off_first() {
        let opens = rest.first().is_some_and(|next| next.text == "(");
        let token = match lexeme.text {
            text if text.starts_with('$') => {
                let path = read_path(lexeme, &mut rest, variable)?;
                tokens.extend(if path.len() > 1 { path } else { return Err(lexeme.unsupported()) });
                continue;
            }
            "=" if opens && is_sequence(rest) => Token::make_keyword("IN"),
            "=" | "eq" => Token::Eq,
            "!=" | "ne" => Token::Neq,
            "<" | "lt" => Token::Lt,
            "<=" | "le" => Token::LtEq,
            ">" | "gt" => Token::Gt,
            ">=" | "ge" => Token::GtEq,
            "and" | "or" => Token::make_keyword(lexeme.text),
            "+" => Token::Plus,
            "-" => Token::Minus,
            "*" => Token::Mul,
            "div" => Token::Div,
            "mod" => Token::Mod,
            "(" => Token::LParen,
            ")" => Token::RParen,
            "," => Token::Comma,
            text if text.starts_with(|c: char| c.is_ascii_digit()) || (text.len() > 1 && text.starts_with('.')) => {
                Token::Number(text.to_owned(), false)
            }
            text if opens && lexeme.is_name() && !UNSUPPORTED_KEYWORDS.contains(&text) => {
                Token::make_word(&function_name(lexeme.local_name()), Some(XQUERY_QUOTE))
            }
            _ => Token::SingleQuotedString(lexeme.string().ok_or_else(|| lexeme.unsupported())?),
        };
        tokens.push(lexeme.token(token));
    }
    Ok(tokens)
}

/// Whether the brackets hold a list, as in `= ("a", "b")`.
fn is_sequence(bracketed: &[Lexeme<'_>]) -> bool {
    bracketed[1..].iter().find(|lexeme| matches!(lexeme.text, "(" | ")" | ",")).is_some_and(|lexeme| lexeme.text == ",")
}

/// The filter language's name for an XQuery function.
fn function_name(name: &str) -> String {
    match name {
        "lower-case" => "lower".to_owned(),
        "upper-case" => "upper".to_owned(),
        "string-length" => "length".to_owned(),
        "current-dateTime" => "now".to_owned(),
        other => other.replace('-', "_"),
    }
}

/// Reads the fields of `return`, with or without commas, brackets and one enclosing element. `$x` alone is the whole
/// record, and gives no items.
fn return_items<'a>(mut rest: &[Lexeme<'a>], variable: &str) -> Result<Vec<Tokens>> {
    if let [a, open, b, inner @ .., c, slash, close, d] = rest
        && [a.text, b.text, c.text, slash.text, d.text] == ["<", ">", "<", "/", ">"]
        && open.text == close.text
    {
        rest = inner;
    }
    let mut items = Vec::new();
    let mut whole = None;
    while let Some(&lexeme) = rest.split_off_first() {
        match lexeme.text {
            "(" | ")" | "{" | "}" | "," => {}
            text if text == variable => match read_path(lexeme, &mut rest, variable)? {
                path if path.len() == 1 => whole = Some(lexeme),
                path => items.push(path),
            },
            _ => return Err(lexeme.unsupported()),
        }
    }
    match (whole, items.is_empty()) {
        (Some(whole), false) => Err(whole.unsupported()),
        (None, true) => Err(Error::invalid(format!("`return` has nothing after it; {FORM}"))),
        _ => Ok(items),
    }
}
