//! Takes out of a subscription's output what is not read from its record, and puts *slots* there.
//!
//! Without a window that is `change()`. With one, it is the window's bounds, its aggregates and its bare fields. So
//! `AVG(temp * 2) > 50` becomes the aggregate `AVG` of the expression `temp * 2`, and the filter `slot 2 > 50`.

use indexmap::IndexMap;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::aggregate::{Aggregate, AggregateKind};
use super::lower::ParseContext;
use super::syntax::tokens::{
    CallTokens, Tokens, error_at, is_word, path_length, prepare_expression, slot_token, split_at_commas, tokenize,
};
use super::tree::ValueExpression;
use crate::model::{Error, Result};

const CHANGE_SLOT: usize = 0;
/// The functions that fill a window's first slots. Its aggregates come after them.
const BOUNDS: [&str; 2] = ["window_start", "window_end"];
const MAX_AGGREGATES: usize = 64;
/// Each use of a name from `select` copies its expression, which could otherwise square the size of `having`.
const MAX_TOKENS: usize = 100_000;

/// Collects what the slots of one subscription's output stand for.
pub(super) struct SlotResolver<'a> {
    pub context: ParseContext<'a>,
    has_window: bool,
    /// The texts of the expressions of `by`.
    groups: Vec<String>,
    pub uses_change: bool,
    /// The aggregates by their text, so that each is kept once.
    pub aggregates: IndexMap<String, Aggregate>,
    /// The indices of the aggregates that stand for bare fields. Such a field has the value of the window's last record.
    pub bare_fields: Vec<usize>,
}

fn text_of(tokens: &[TokenWithSpan]) -> String {
    tokens.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// The kind of aggregate that a call is. MIN and MAX of several values are plain functions.
fn aggregate_kind(call: &CallTokens<'_>) -> Option<AggregateKind> {
    let is_plain =
        |kind: &_| matches!(kind, AggregateKind::Min | AggregateKind::Max) && split_at_commas(call.inner).len() > 1;
    AggregateKind::named(&call.name).filter(|kind| !is_plain(kind))
}

impl<'a> SlotResolver<'a> {
    pub fn new(context: ParseContext<'a>, has_window: bool) -> Self {
        Self {
            context,
            has_window,
            groups: Vec::new(),
            uses_change: false,
            aggregates: IndexMap::new(),
            bare_fields: Vec::new(),
        }
    }

    pub fn add_groups(&mut self, by: &[String]) -> Result<()> {
        self.groups = by.iter().map(|text| Ok(text_of(&tokenize(text)?))).collect::<Result<_>>()?;
        Ok(())
    }

    /// If the tokens start with an expression of `by`, its length. It must be a call, or be all that there is before any
    /// `AS`, as the operators round it could otherwise bind to its parts.
    fn group_length(&self, tokens: &[TokenWithSpan], is_start: bool) -> Option<usize> {
        let unnamed = if let [expression @ .., word, _] = tokens
            && is_word(word, "as")
        {
            expression
        } else {
            tokens
        };
        let lengths =
            is_start.then_some(unnamed.len()).into_iter().chain(CallTokens::leading(tokens).map(|it| it.length()));
        lengths.filter(|_| !self.groups.is_empty()).find(|length| self.groups.contains(&text_of(&tokens[..*length])))
    }

    /// Rewrites an expression, which may end in `AS name`. A bare name that is among `aliases` stands for that
    /// expression, which is rewritten already.
    pub fn rewrite(&mut self, tokens: &[TokenWithSpan], aliases: &[(String, Tokens)]) -> Result<Tokens> {
        let prepared = prepare_expression(tokens.to_vec(), self.context.limits)?;
        let mut rewritten = Tokens::new();
        let mut index = 0;
        while let Some(token) = prepared.get(index) {
            let rest = &prepared[index..];
            let is_alias = index > 0 && index + 1 == prepared.len() && is_word(&prepared[index - 1], "as");
            let path = path_length(rest).filter(|_| self.has_window && !is_alias).map(|length| &rest[..length]);
            let (slot, length) = match (CallTokens::leading(rest), path) {
                _ if let Some(length) = self.group_length(rest, index == 0) => {
                    (BOUNDS.len() + self.add_aggregate(AggregateKind::Last, Some(&rest[..length]))?, length)
                }
                (Some(call), _) if let Some(slot) = self.slot_of_call(&call, token)? => (slot, call.length()),
                (_, Some([TokenWithSpan { token: Token::Word(word), .. }]))
                    if let Some((_, meant)) = aliases.iter().find(|(name, _)| *name == word.value) =>
                {
                    let [open, close] = [Token::LParen, Token::RParen].map(|it| TokenWithSpan::new(it, token.span));
                    rewritten.extend([open].into_iter().chain(meant.iter().cloned()).chain([close]));
                    if rewritten.len() > MAX_TOKENS {
                        return Err(Error::over_limit(format!(
                            "with the names from `select` written out, it has more than {MAX_TOKENS} parts"
                        )));
                    }
                    index += 1;
                    continue;
                }
                (_, Some(path)) => {
                    let aggregate = self.add_aggregate(AggregateKind::Last, Some(path))?;
                    self.bare_fields.push(aggregate);
                    (BOUNDS.len() + aggregate, path.len())
                }
                _ => {
                    rewritten.push(tokens[index].clone());
                    index += 1;
                    continue;
                }
            };
            rewritten.push(slot_token(slot, token));
            index += length;
        }
        Ok(rewritten)
    }

    /// The slot that stands for a call, or `None` if it is that of a plain function.
    fn slot_of_call(&mut self, call: &CallTokens<'_>, place: &TokenWithSpan) -> Result<Option<usize>> {
        let shown = call.name.to_uppercase();
        let refuse = |problem: &str| Err(error_at(place, problem));
        let bound = BOUNDS.iter().position(|name| *name == call.name).filter(|_| call.inner.is_empty());
        let kind = aggregate_kind(call);
        if call.name == "change" && call.inner.is_empty() {
            self.uses_change = true;
            return if self.has_window { refuse("a window is no change of a record") } else { Ok(Some(CHANGE_SLOT)) };
        }
        if !self.has_window && (bound.is_some() || kind.is_some()) {
            return refuse(&format!("{shown} reads a `window`, and there is none"));
        }
        let Some(kind) = kind else { return Ok(bound) };
        let argument = match &split_at_commas(call.inner)[..] {
            [[star]] if star.token == Token::Mul && kind == AggregateKind::Count => None,
            [[first, next, ..]] if is_word(first, "distinct") && next.token != Token::Period => {
                return refuse("DISTINCT is not supported, as a window does not keep its records");
            }
            [argument @ [_, ..]] => Some(*argument),
            _ => return refuse(&format!("{shown} takes one expression")),
        };
        let mut inner = (0..call.inner.len()).filter_map(|start| CallTokens::leading(&call.inner[start..]));
        if inner.any(|call| aggregate_kind(&call).is_some()) {
            return refuse("an aggregate cannot stand inside another");
        }
        Ok(Some(BOUNDS.len() + self.add_aggregate(kind, argument)?))
    }

    fn add_aggregate(&mut self, kind: AggregateKind, argument: Option<&[TokenWithSpan]>) -> Result<usize> {
        let text = format!("{kind:?} {}", argument.map(text_of).unwrap_or_default());
        if let Some(known) = self.aggregates.get_index_of(&text) {
            return Ok(known);
        }
        if self.aggregates.len() == MAX_AGGREGATES {
            return Err(Error::over_limit(format!("a window may have {MAX_AGGREGATES} aggregates")));
        }
        let argument =
            argument.map(|tokens| ValueExpression::from_tokens(tokens.to_vec(), self.context)).transpose()?;
        Ok(self.aggregates.insert_full(text, Aggregate { kind, argument }).0)
    }
}
