//! Splits the tokens of a `MATCH_RECOGNIZE` body into its clauses, and each clause into its comma-separated items.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::engine::filter::syntax::tokens::{error_at, is_word, split_at_commas, top_level_indices};
use crate::model::{Error, Result};

const CLAUSES: [&str; 10] = [
    "PARTITION BY",
    "ORDER BY",
    "MEASURES",
    "ONE ROW PER MATCH",
    "ALL ROWS",
    "AFTER MATCH",
    "PATTERN",
    "WITHIN INTERVAL",
    "SUBSET",
    "DEFINE",
];

/// The body of each clause, by the keywords that begin it.
pub(super) type Clauses<'a> = indexmap::IndexMap<&'static str, &'a [TokenWithSpan]>;

fn starts_with(tokens: &[TokenWithSpan], words: &str) -> bool {
    words.split(' ').enumerate().all(|(index, word)| tokens.get(index).is_some_and(|token| is_word(token, word)))
}

/// Finds the clauses, and refuses those that are repeated or not supported.
pub(super) fn split_clauses(tokens: &[TokenWithSpan]) -> Result<Clauses<'_>> {
    let mut starts = Vec::new();
    for index in top_level_indices(tokens) {
        let is_a_name = index
            .checked_sub(1)
            .is_some_and(|before| tokens[before].token == Token::Period || is_word(&tokens[before], "as"));
        let opens = |words: &&str| {
            starts_with(&tokens[index..], words)
                && (*words != "PATTERN" || tokens.get(index + 1).is_some_and(|next| next.token == Token::LParen))
        };
        starts.extend(CLAUSES.into_iter().filter(|_| !is_a_name).find(opens).map(|words| (index, words)));
    }
    if let Some(first) = tokens.first().filter(|_| starts.first().is_none_or(|(index, _)| *index > 0)) {
        return Err(error_at(first, "PARTITION BY, MEASURES or PATTERN (…) is expected"));
    }
    let ends = starts.iter().skip(1).map(|(index, _)| *index).chain([tokens.len()]);
    let mut clauses = Clauses::new();
    for (&(start, words), end) in starts.iter().zip(ends) {
        let body = &tokens[end.min(start + words.split(' ').count())..end];
        let problem = match words {
            _ if clauses.insert(words, body).is_some() => {
                format!("{words} stands twice; a field of that name needs \"double quotes\"")
            }
            "ALL ROWS" => "ALL ROWS PER MATCH is not supported: a match is one notification".to_owned(),
            "WITHIN INTERVAL" => "give the longest time of a match as `within`, such as PT30M".to_owned(),
            "ONE ROW PER MATCH" if !body.is_empty() => "PATTERN is expected after ONE ROW PER MATCH".to_owned(),
            "AFTER MATCH" if body.len() != 4 || !starts_with(body, "SKIP PAST LAST ROW") => {
                "only AFTER MATCH SKIP PAST LAST ROW is supported".to_owned()
            }
            _ => continue,
        };
        return Err(error_at(&tokens[start], &problem));
    }
    Ok(clauses)
}

/// Applies `read` to each item of the clause that begins with `words`. A missing clause has no items.
pub(super) fn parse_items<T>(
    clauses: &Clauses<'_>,
    words: &str,
    read: impl FnMut(&[TokenWithSpan]) -> Result<T>,
) -> Result<Vec<T>> {
    let items = clauses.get(words).map(|body| split_at_commas(body)).unwrap_or_default();
    items.into_iter().map(read).collect::<Result<_>>().map_err(|error| error.within(words))
}

/// Splits an item of MEASURES into its expression and its name. A plain field needs no `AS`.
pub(super) fn split_name(mut item: &[TokenWithSpan]) -> Result<(&[TokenWithSpan], String)> {
    // FINAL and RUNNING mean the same here, as only the last row of a match is output.
    if let [first, next, ..] = item
        && (is_word(first, "final") || is_word(first, "running"))
        && matches!(next.token, Token::Word(_))
        && !is_word(next, "as")
    {
        item = &item[1..];
    }
    let is_a_path = item.iter().skip(1).step_by(2).all(|token| token.token == Token::Period);
    match item {
        [expression @ .., word, TokenWithSpan { token: Token::Word(name), .. }] if is_word(word, "as") => {
            Ok((expression, name.value.clone()))
        }
        [.., TokenWithSpan { token: Token::Word(name), .. }] if is_a_path => Ok((item, name.value.clone())),
        [first, ..] => Err(error_at(first, "this needs a name; add `AS name`")),
        [] => Err(Error::invalid("an item is empty")),
    }
}
