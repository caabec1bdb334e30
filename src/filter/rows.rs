//! Expressions over the rows of a match.
//!
//! Such an expression is taken apart in two. A *column* is computed once for each record, by the filter language, so a
//! row keeps only a few values. A [`Reference`] picks or sums a column over some rows of the match. What is left is a
//! filter whose operands are slots, one for each reference.

use indexmap::IndexMap;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::lower::Lowering;
use super::syntax::{Tokens, at, free_the_names, is_word, parsed};
use super::{Computed, Scope};
use crate::model::{Error, Result, excerpt};

/// How far PREV, FIRST and LAST may count.
const MOST_OFFSET: usize = 100;
const MOST_COLUMNS: usize = 256;
/// The slots of a column.
const TIME: usize = 0;
const SOURCE: usize = 1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading {
    /// The row that DEFINE is trying.
    Current,
    First(usize),
    Last(usize),
    Count,
    Sum,
    Average,
    Least,
    Most,
    /// The name of the last row's variable.
    Classifier,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reference {
    pub reading: Reading,
    /// The variables whose rows it reads, as bits.
    pub variables: u64,
    /// `None` for the row itself.
    pub column: Option<usize>,
    /// How many rows of the partition to go back from the one that is picked.
    pub back: usize,
}

/// An expression, and for each of its slots the index of a reference.
pub struct Over<T> {
    pub expression: T,
    pub slots: Vec<usize>,
}

/// No text is tokenised to this.
fn slot(number: usize, place: &TokenWithSpan) -> TokenWithSpan {
    TokenWithSpan::new(Token::Placeholder(format!("‹{number}›")), place.span)
}

pub(super) fn slot_of(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix('‹')?.strip_suffix('›')?.parse().ok()
}

/// The parts between the commas that are outside all brackets.
pub(super) fn items(tokens: &[TokenWithSpan]) -> Vec<&[TokenWithSpan]> {
    let mut depth = 0;
    let is_comma = |token: &TokenWithSpan| {
        depth += nesting(token);
        depth == 0 && token.token == Token::Comma
    };
    tokens.split(is_comma).collect()
}

pub(super) fn nesting(token: &TokenWithSpan) -> i32 {
    i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen)
}

/// If the tokens start with a call: its name in lower case, and what stands between its brackets.
pub(super) fn call(tokens: &[TokenWithSpan]) -> Option<(String, &[TokenWithSpan])> {
    let [TokenWithSpan { token: Token::Word(name), .. }, open, rest @ ..] = tokens else { return None };
    let mut depth = (open.token == Token::LParen && name.quote_style.is_none()).then_some(1)?;
    let end = rest.iter().position(|token| {
        depth += nesting(token);
        depth == 0
    })?;
    Some((name.value.to_lowercase(), &rest[..end]))
}

/// How many tokens the path of a field has, if they start with one.
fn path_length(tokens: &[TokenWithSpan]) -> Option<usize> {
    let is_name = |index: usize| matches!(tokens.get(index), Some(TokenWithSpan { token: Token::Word(word), .. }) if word.keyword == Keyword::NoKeyword);
    let is = |index: usize, sign: Token| tokens.get(index).is_some_and(|token| token.token == sign);
    let mut length = (is_name(0) && !is(1, Token::LParen) && !is_word(&tokens[0], "current_timestamp")).then_some(1)?;
    while is(length, Token::Period) && is_name(length + 1) {
        length += 2;
    }
    Some(length)
}

fn reading_of(name: &str) -> Option<Reading> {
    Some(match name {
        "prev" | "last" => Reading::Last(0),
        "first" => Reading::First(0),
        "count" => Reading::Count,
        "sum" => Reading::Sum,
        "avg" => Reading::Average,
        "min" => Reading::Least,
        "max" => Reading::Most,
        "classifier" => Reading::Classifier,
        _ => return None,
    })
}

pub(super) struct Rows<'a> {
    pub scope: Scope<'a>,
    /// The variables, and the sets that SUBSET makes of them.
    pub names: Vec<(String, u64)>,
    /// By their text.
    pub columns: IndexMap<String, Computed>,
}

impl Rows<'_> {
    pub fn named(&self, token: &TokenWithSpan) -> Option<u64> {
        let Token::Word(word) = &token.token else { return None };
        self.names.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word.value)).map(|(_, variables)| *variables)
    }

    pub fn require(&self, token: &TokenWithSpan) -> Result<u64> {
        let refuse = || at(token, &format!("`{}` is not a variable of the PATTERN", excerpt(&token.to_string(), 40)));
        self.named(token).ok_or_else(refuse)
    }

    /// Puts slots in place of all that reads a row. `defined` is the variable whose condition it is.
    pub fn expression(
        &mut self,
        tokens: &[TokenWithSpan],
        defined: u64,
        references: &mut Vec<Reference>,
    ) -> Result<Over<Tokens>> {
        let (mut freed, mut over) = (tokens.to_vec(), Over { expression: Tokens::new(), slots: Vec::new() });
        free_the_names(&mut freed);
        let mut index = 0;
        while let Some(token) = freed.get(index) {
            let (rest, called) = (&freed[index..], call(&freed[index..]));
            let found = match called.as_ref().map(|(name, inner)| (name.as_str(), *inner)) {
                Some((name @ ("next" | "match_number"), _)) => {
                    let why = "is not supported, as a match is sent as soon as it is complete";
                    return Err(at(token, &format!("{} {why}", name.to_uppercase())));
                }
                Some(("event_time", inner)) => Some((self.of_last(&rest[..inner.len() + 3])?, inner.len() + 3)),
                Some((name, inner)) if reading_of(name).is_some() => {
                    Some((self.reference(name, token, inner)?, inner.len() + 3))
                }
                _ => {
                    path_length(rest).map(|length| self.of_last(&rest[..length]).map(|it| (it, length))).transpose()?
                }
            };
            let Some((mut reference, length)) = found else {
                over.expression.push(tokens[index].clone());
                index += 1;
                continue;
            };
            if reference.reading == Reading::Last(0) && reference.variables & defined != 0 {
                (reference.reading, reference.variables) = (Reading::Current, 0);
            }
            let known = references.iter().position(|known| *known == reference);
            over.expression.push(slot(over.slots.len(), token));
            over.slots.push(known.unwrap_or(references.len()));
            references.extend(known.is_none().then_some(reference));
            index += length;
        }
        Ok(over)
    }

    fn of_last(&mut self, tokens: &[TokenWithSpan]) -> Result<Reference> {
        let (variables, column) = self.column(tokens)?;
        Ok(Reference { reading: Reading::Last(0), variables, column: Some(column), back: 0 })
    }

    fn reference(&mut self, name: &str, place: &TokenWithSpan, inner: &[TokenWithSpan]) -> Result<Reference> {
        let (reading, shown) = (reading_of(name).unwrap_or(Reading::Current), name.to_uppercase());
        let of_rows = |variables| Ok(Reference { reading, variables, column: None, back: 0 });
        let (argument, offset) = match (reading, &items(inner)[..]) {
            (_, [[first, next, ..]]) if is_word(first, "distinct") && next.token != Token::Period => {
                return Err(at(first, "DISTINCT is not supported in a pattern"));
            }
            (Reading::Classifier, [[]]) => return of_rows(u64::MAX),
            (Reading::Count, [[star]]) if star.token == Token::Mul => return of_rows(u64::MAX),
            (Reading::Count, [[variable, _, star]]) if star.token == Token::Mul => {
                return of_rows(self.require(variable)?);
            }
            (Reading::Count, [[variable]]) if let Some(variables) = self.named(variable) => return of_rows(variables),
            (Reading::Classifier, _) => return Err(at(place, "CLASSIFIER takes no argument")),
            (_, [argument @ [_, ..]]) => (*argument, None),
            (Reading::First(_) | Reading::Last(_), [argument @ [_, ..], [offset]])
                if let Ok(offset @ ..=MOST_OFFSET) = offset.to_string().parse::<usize>() =>
            {
                (*argument, Some(offset))
            }
            (Reading::First(_) | Reading::Last(_), _) => {
                return Err(at(
                    place,
                    &format!("{shown} takes an expression, and perhaps an offset of up to {MOST_OFFSET}"),
                ));
            }
            _ => return Err(at(place, &format!("{shown} takes one expression"))),
        };
        let picked = match call(argument).filter(|(_, inner)| name == "prev" && inner.len() + 3 == argument.len()) {
            Some((inner_name, inner)) if ["first", "last"].contains(&inner_name.as_str()) => {
                self.reference(&inner_name, place, inner)?
            }
            _ => self.of_last(argument)?,
        };
        Ok(match (name, offset) {
            ("prev", _) => Reference { back: offset.unwrap_or(1), ..picked },
            ("first", Some(offset)) => Reference { reading: Reading::First(offset), ..picked },
            ("last", Some(offset)) => Reference { reading: Reading::Last(offset), ..picked },
            _ => Reference { reading, ..picked },
        })
    }

    /// An expression over one row: the variables that it is of, and its column.
    pub fn column(&mut self, tokens: &[TokenWithSpan]) -> Result<(u64, usize)> {
        let (mut freed, mut plain, mut of, mut index) = (tokens.to_vec(), Tokens::new(), None, 0);
        free_the_names(&mut freed);
        while let Some(token) = freed.get(index) {
            let rest = &freed[index..];
            let (variables, length) = match (call(rest), path_length(rest)) {
                (Some((name, inner @ ([] | [_]))), _) if name == "event_time" => {
                    plain.push(slot(TIME, token));
                    (inner.first().map_or(Ok(u64::MAX), |variable| self.require(variable))?, inner.len() + 3)
                }
                (Some((name, _)), _) if reading_of(&name).is_some() => {
                    return Err(at(token, &format!("{} reads rows, and so cannot stand here", name.to_uppercase())));
                }
                (_, Some(length)) => {
                    let variables = self.qualifier(&rest[..length])?;
                    match &rest[if variables.is_some() { 2 } else { 0 }..length] {
                        [party, _, id] if is_word(party, "source") && is_word(id, "id") => {
                            plain.push(slot(SOURCE, token))
                        }
                        path => plain.extend_from_slice(path),
                    }
                    (variables.unwrap_or(u64::MAX), length)
                }
                _ => {
                    plain.push(tokens[index].clone());
                    index += 1;
                    continue;
                }
            };
            if *of.get_or_insert(variables) != variables {
                return Err(at(token, "inside PREV, FIRST, LAST or an aggregate, all fields must be of one variable"));
            }
            index += length;
        }
        let text = plain.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let known = self.columns.get_index_of(&text);
        let column = known.map_or_else(|| self.add(text, plain), Ok)?;
        Ok((of.unwrap_or(u64::MAX), column))
    }

    /// The variables that a path starts with, if it does.
    fn qualifier(&self, path: &[TokenWithSpan]) -> Result<Option<u64>> {
        let is_a_letter = matches!(path[0].to_string().as_bytes(), [b'A'..=b'Z']);
        match path {
            [_] => Ok(None),
            _ if is_a_letter => self.require(&path[0]).map(Some),
            _ => Ok(self.named(&path[0])),
        }
    }

    fn add(&mut self, text: String, tokens: Tokens) -> Result<usize> {
        let column = parsed(tokens, self.scope, false, |expression, _| Lowering::computed(expression, self.scope))?;
        if column.paths.mentions_a_party() {
            return Err(Error::invalid(
                "of the parties, a pattern reads only `source.id`; ask the rest in `filter` or `constraint`",
            ));
        }
        if self.columns.len() == MOST_COLUMNS {
            return Err(Error::over_limit(format!("a pattern may read {MOST_COLUMNS} values of each record")));
        }
        Ok(self.columns.insert_full(text, column).0)
    }
}
