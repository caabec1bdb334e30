//! Finds what was probably meant as one name or one date, and reads as arithmetic: `content-type`, `km/h`, `2024-01-05`.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::model::excerpt;

const MAX_COMPOUNDS: usize = 5;

/// The runs of words and numbers that have `-` or `/` between them and no space.
pub fn compounds(tokens: &[TokenWithSpan]) -> Box<[Box<str>]> {
    let is_word = |it: &TokenWithSpan| matches!(&it.token, Token::Word(word) if word.quote_style.is_none());
    let is_number = |it: &TokenWithSpan| matches!(it.token, Token::Number(..));
    let is_sign = |it: &TokenWithSpan| matches!(it.token, Token::Minus | Token::Div);
    let is_part = |it: &TokenWithSpan| is_word(it) || is_number(it) || is_sign(it);
    let is_compound = |run: &&[TokenWithSpan]| match run {
        [first, sign, second, ..] if is_word(first) => sign.token == Token::Minus || (is_sign(sign) && is_word(second)),
        [first, sign, _, again, _, ..] => is_number(first) && is_sign(sign) && sign.token == again.token,
        _ => false,
    };
    let mut next = 0;
    let runs = tokens.chunk_by(|one, other| one.span.end == other.span.start && is_part(one) && is_part(other));
    let not_calls = runs.filter(|run| {
        next += run.len();
        tokens.get(next).is_none_or(|after| !matches!(after.token, Token::LParen | Token::SingleQuotedString(_)))
    });
    let text =
        |run: &[TokenWithSpan]| excerpt(&run.iter().map(|it| it.token.to_string()).collect::<String>(), 80).into();
    not_calls.filter(is_compound).take(MAX_COMPOUNDS).map(text).collect()
}
