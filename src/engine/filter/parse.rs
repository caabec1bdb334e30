//! The entry points that compile text into a filter, an expression or a selection. Each runs [`syntax`](super::syntax)
//! and then [`lower`](super::lower).

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::lower::{Lowering, ParseContext};
use super::select::{Selection, SelectionItem};
use super::syntax::tokens::{Tokens, split_at_commas, tokenize};
use super::syntax::{Alias, check_length, parse_expression, split_notation};
use super::tree::{Condition, Filter, ValueExpression};
use crate::model::{Error, Limits, Result, excerpt};

/// A subscription's `filter`, compiled. In the `SHOW` and XQuery notations, the text can also say which fields to
/// deliver, and name a vocabulary.
pub struct SubscriptionFilter {
    pub filter: Filter,
    pub selection: Option<Selection>,
    pub vocabulary: Option<String>,
}

impl SubscriptionFilter {
    /// Compiles text in SQL, `SHOW` or XQuery notation.
    pub fn parse(text: &str, context: ParseContext<'_>) -> Result<Self> {
        check_length(text, context.limits)?;
        let parts = split_notation(text)?;
        let filter = match parts.condition {
            Some(tokens) => Filter::from_tokens(tokens, context)?,
            None => Filter::always(context),
        };
        let items = parts.items.into_iter().map(|tokens| parse_item(tokens, context)).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            filter,
            selection: (!items.is_empty()).then(|| Selection::new(items, context)).transpose()?,
            vocabulary: parts.vocabulary,
        })
    }
}

impl Filter {
    /// The filter that passes every record.
    pub fn always(context: ParseContext<'_>) -> Self {
        Self::new(Lowering::new(context).into_paths(), Condition::always())
    }

    /// Compiles a condition in SQL notation.
    pub fn parse(text: &str, context: ParseContext<'_>) -> Result<Self> {
        check_length(text, context.limits)?;
        Self::from_tokens(tokenize(text)?, context)
    }

    pub(super) fn from_tokens(tokens: Tokens, context: ParseContext<'_>) -> Result<Self> {
        let lowering = Lowering::of_tokens(&tokens, context);
        parse_expression(tokens, context.limits, Alias::Forbidden, |expression, _| lowering.filter(expression))
    }
}

impl ValueExpression {
    pub fn parse(text: &str, context: ParseContext<'_>) -> Result<Self> {
        check_length(text, context.limits)?;
        Self::from_tokens(tokenize(text)?, context)
    }

    /// Compiles one or more expressions, separated by commas.
    pub fn parse_list(text: &str, context: ParseContext<'_>) -> Result<Vec<Self>> {
        check_length(text, context.limits)?;
        split_at_commas(&tokenize(text)?).into_iter().map(|item| Self::from_tokens(item.to_vec(), context)).collect()
    }

    pub(super) fn from_tokens(tokens: Tokens, context: ParseContext<'_>) -> Result<Self> {
        let lowering = Lowering::of_tokens(&tokens, context);
        parse_expression(tokens, context.limits, Alias::Forbidden, |expression, _| {
            lowering.value_expression(expression)
        })
    }
}

impl Selection {
    pub fn parse(items: &[String], context: ParseContext<'_>) -> Result<Self> {
        check_length(&items.concat(), context.limits)?;
        let one = |text: &String| {
            parse_item(tokenize(text)?, context).map_err(|error| error.within(format_args!("`{}`", excerpt(text, 60))))
        };
        Self::new(items.iter().map(one).collect::<Result<_>>()?, context)
    }
}

/// Splits a path such as `vehicle.id` into its names. Here, unlike in a filter, only a name that contains a dot needs
/// double quotes.
pub fn parse_field_path(text: &str) -> Result<Vec<String>> {
    let names: Vec<String> = match text.contains('"') {
        false => text.split('.').map(|name| name.trim().to_owned()).collect(),
        true => {
            let name = |tokens: &[TokenWithSpan]| match tokens {
                [TokenWithSpan { token: Token::Word(word), .. }] => word.value.clone(),
                _ => String::new(),
            };
            tokenize(text)?.split(|token| token.token == Token::Period).map(name).collect()
        }
    };
    if names.len() > Limits::MAX_NESTING || names.iter().any(String::is_empty) {
        return Err(Error::invalid("give the path of a field, such as `id` or `vehicle.id`"));
    }
    Ok(names)
}

pub(super) fn parse_item(tokens: Tokens, context: ParseContext<'_>) -> Result<SelectionItem> {
    let lowering = Lowering::of_tokens(&tokens, context);
    parse_expression(tokens, context.limits, Alias::Allowed, |expression, alias| {
        SelectionItem::new(lowering.value_expression(expression)?, alias)
    })
}
