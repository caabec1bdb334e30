//! Rewrites INFOD's notation `VOCABULARY: SHOW (fields) FOR condition, condition` as SQL tokens.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parts::SqlParts;
use super::tokens::{Tokens, closing_bracket, error_at, is_word, split_at_commas};
use crate::model::{Error, Result};

const FORM: &str = "write SHOW (field, …) FOR condition";

/// Takes a `SHOW` apart. Tokens in any other form are returned as a plain SQL condition.
pub fn parse(tokens: Tokens) -> Result<SqlParts> {
    let colon = tokens.iter().position(|token| token.token == Token::Colon);
    let start = colon
        .filter(|colon| tokens.get(colon + 1).is_some_and(|next| is_word(next, "show")))
        .map_or(0, |colon| colon + 1);
    let [show, open, rest @ ..] = &tokens[start..] else { return Ok(plain(tokens)) };
    if !is_word(show, "show") || open.token != Token::LParen {
        return Ok(plain(tokens));
    }
    let close = closing_bracket(rest).ok_or_else(|| error_at(open, &format!("this bracket is not closed; {FORM}")))?;
    let condition = match &rest[close + 1..] {
        [] => None,
        [word, condition @ ..] if is_word(word, "for") => Some(conjunction(condition)),
        [other, ..] => return Err(error_at(other, &format!("expected FOR; {FORM}"))),
    };
    let items = match &rest[..close] {
        [] => return Err(Error::invalid(format!("SHOW has no field; {FORM}, or SHOW (*) for the whole record"))),
        [all] if all.token == Token::Mul => Vec::new(),
        fields => split_at_commas(fields).into_iter().map(<[_]>::to_vec).collect(),
    };
    let name = |token: &TokenWithSpan| {
        if let Token::Word(word) = &token.token { word.value.clone() } else { token.to_string() }
    };
    Ok(SqlParts { condition, items, vocabulary: (start > 0).then(|| tokens[..start - 1].iter().map(name).collect()) })
}

fn plain(tokens: Tokens) -> SqlParts {
    SqlParts { condition: Some(tokens), ..SqlParts::default() }
}

/// Rewrites `a, b` as `(a) AND (b)`: the comma is an AND that binds less tightly than OR.
fn conjunction(tokens: &[TokenWithSpan]) -> Tokens {
    let bracketed = |part: &[TokenWithSpan]| {
        [
            vec![TokenWithSpan::wrap(Token::LParen)],
            with_bare_words_as_text(part),
            vec![TokenWithSpan::wrap(Token::RParen)],
        ]
        .concat()
    };
    split_at_commas(tokens)
        .into_iter()
        .map(bracketed)
        .collect::<Vec<_>>()
        .join(&TokenWithSpan::wrap(Token::make_keyword("AND")))
}

/// Quotes the bare words after `=` or `<>`, as the notation writes `Project = Toy Story 3`. To compare with another
/// field, a user writes `event.NAME`.
fn with_bare_words_as_text(mut rest: &[TokenWithSpan]) -> Tokens {
    let mut tokens = Tokens::new();
    while let Some(token) = rest.split_off_first() {
        tokens.push(token.clone());
        let ends_value =
            |token: &TokenWithSpan| token.token == Token::RParen || is_word(token, "and") || is_word(token, "or");
        if !matches!(token.token, Token::Eq | Token::Neq) {
            continue;
        }
        let is_bare = |token: &&TokenWithSpan| match &token.token {
            Token::Word(word) => word.quote_style.is_none() && !ends_value(token) && !is_word(token, "when"),
            other => matches!(other, Token::Number(..)),
        };
        let words = &rest[..rest.iter().take_while(is_bare).count()];
        let is_text = match words {
            [] => false,
            [one] => {
                !matches!(one.token, Token::Number(..))
                    && !["true", "false", "null"].iter().any(|word| is_word(one, word))
            }
            _ => true,
        };
        if is_text && rest.get(words.len()).is_none_or(ends_value) {
            let mut text = words[0].to_string();
            for pair in words.windows(2) {
                text += &format!("{}{}", if pair[0].span.end == pair[1].span.start { "" } else { " " }, pair[1]);
            }
            tokens.push(TokenWithSpan::new(Token::SingleQuotedString(text), words[0].span));
            rest = &rest[words.len()..];
        }
    }
    tokens
}
