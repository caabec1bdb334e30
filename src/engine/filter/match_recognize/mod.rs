//! Parses and checks the body of SQL's `MATCH_RECOGNIZE` (row pattern recognition, in SQL:2016). `engine::patterns`
//! runs the result.
//!
//! ```text
//! PARTITION BY Sensor  MEASURES LAST(B.Temp) AS peak  PATTERN (A B+)  DEFINE B AS B.Temp > PREV(B.Temp)
//! ```
//!
//! [`clauses`] splits the text, and [`pattern`] parses the PATTERN. The expressions of the other clauses are in the
//! filter language; [`references`] separates out the parts of them that read rows. A [`MatchRecognize`] is immutable,
//! and may be shared between threads.

mod clauses;
mod pattern;
mod references;

use std::borrow::Cow;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use self::clauses::{Clauses, parse_items, split_clauses, split_name};
pub use self::pattern::{Absence, PatternExpr};
use self::references::{ANY_VARIABLE, ColumnUse, ReferenceResolver};
pub use self::references::{ReferenceKind, RowExpression, RowReference};
use super::check::Catalogue;
use super::evaluate::{Availability, EvalContext};
use super::lower::ParseContext;
use super::paths::FieldPaths;
use super::syntax::check_length;
use super::syntax::tokens::{CallTokens, error_at, is_word, tokenize};
use super::tree::{Filter, ValueExpression};
use crate::engine::reasoning::{Concepts, Entailed, Knowledge};
use crate::engine::scalar::{Scalar, Type, timestamp};
use crate::model::{Error, Event, OrderValue, Result, Timestamp, excerpt};

/// A parsed `MATCH_RECOGNIZE` body.
pub struct MatchRecognize {
    /// The names of the pattern variables. Elsewhere a variable is an index into this list.
    pub variables: Vec<String>,
    pub pattern: PatternExpr,
    pub absence: Option<Absence>,
    /// The expressions that are computed once for each record. A column is an index into this list.
    columns: Vec<ValueExpression>,
    /// The columns of PARTITION BY.
    pub partition: Vec<usize>,
    /// The column of ORDER BY.
    pub order: Option<usize>,
    /// The condition of each variable, from DEFINE. A variable without one accepts any row.
    pub conditions: Vec<Option<RowExpression<Filter>>>,
    /// The references that the conditions read.
    pub define_references: Vec<RowReference>,
    /// The name and expression of each item of MEASURES.
    pub measures: Vec<(String, RowExpression<ValueExpression>)>,
    /// The references that the measures read.
    pub measure_references: Vec<RowReference>,
}

/// Parses one item of SUBSET, and adds its name to the resolver.
fn parse_subset(resolver: &mut ReferenceResolver<'_>, item: &[TokenWithSpan]) -> Result<()> {
    let [name @ TokenWithSpan { token: Token::Word(word), .. }, equals, _, members @ .., close] = item else {
        return Err(Error::invalid("write each as in U = (A, B)"));
    };
    if equals.token != Token::Eq
        || close.token != Token::RParen
        || members.is_empty()
        || resolver.variables_named(name).is_some()
    {
        return Err(error_at(name, "write each as in U = (A, B), with a new name"));
    }
    let variables = members
        .iter()
        .filter(|token| token.token != Token::Comma)
        .try_fold(0, |all, token| resolver.require_variables(token).map(|one| all | one))?;
    resolver.names.push((word.value.clone(), variables));
    Ok(())
}

/// Parses a column that must not name a variable, as in PARTITION BY and ORDER BY.
fn unqualified_column(resolver: &mut ReferenceResolver<'_>, item: &[TokenWithSpan]) -> Result<usize> {
    match (resolver.column(item)?, item) {
        (ColumnUse { variables: ANY_VARIABLE, column }, _) => Ok(column),
        (_, [first, ..]) => Err(error_at(first, "no variable belongs here")),
        (_, []) => Err(Error::invalid("an item is empty")),
    }
}

fn parse_order(clauses: &Clauses<'_>, resolver: &mut ReferenceResolver<'_>) -> Result<Option<usize>> {
    let mut columns = parse_items(clauses, "ORDER BY", |item| match item {
        [_, .., last] if is_word(last, "desc") => {
            Err(error_at(last, "rows are searched as they come, the earliest first"))
        }
        [item @ .., last] if is_word(last, "asc") => unqualified_column(resolver, item),
        _ => unqualified_column(resolver, item),
    })?;
    if columns.len() > 1 {
        return Err(Error::invalid("ORDER BY takes one expression; the order of arrival breaks ties"));
    }
    Ok(columns.pop())
}

/// Parses DEFINE into one optional condition for each variable. Appends what they read to `references`.
fn parse_define(
    clauses: &Clauses<'_>,
    resolver: &mut ReferenceResolver<'_>,
    variables: usize,
    references: &mut Vec<RowReference>,
) -> Result<Vec<Option<RowExpression<Filter>>>> {
    let mut conditions: Vec<_> = (0..variables).map(|_| None).collect();
    parse_items(clauses, "DEFINE", |item| {
        let [name, word, condition @ ..] = item else {
            return Err(Error::invalid("write each as in B AS B.Temp > A.Temp"));
        };
        let variable = resolver.require_variables(name)?;
        // The variables come first among the names, so the name of a SUBSET has no place in `conditions`.
        let own = resolver.position(name).and_then(|index| conditions.get_mut(index));
        let Some(own) = own.filter(|own| own.is_none() && is_word(word, "as")) else {
            return Err(error_at(name, "each variable may have one condition, after AS"));
        };
        let RowExpression { expression, slots } = resolver.expression(condition, variable, references)?;
        *own = Some(RowExpression { expression: Filter::from_tokens(expression, resolver.context)?, slots });
        Ok(())
    })?;
    Ok(conditions)
}

/// Parses MEASURES, and appends what they read to `references`. Without that clause, a match outputs the values of
/// PARTITION BY.
fn parse_measures(
    clauses: &Clauses<'_>,
    resolver: &mut ReferenceResolver<'_>,
    references: &mut Vec<RowReference>,
) -> Result<Vec<(String, RowExpression<ValueExpression>)>> {
    let mut names = hashbrown::HashSet::new();
    parse_items(clauses, if clauses.contains_key("MEASURES") { "MEASURES" } else { "PARTITION BY" }, |item| {
        let (tokens, name) = split_name(item)?;
        if !names.insert(name.clone()) {
            return Err(Error::invalid(format!("two have the name `{}`", excerpt(&name, 60))));
        }
        let RowExpression { expression, slots } = resolver.expression(tokens, 0, references)?;
        Ok((name, RowExpression { expression: ValueExpression::from_tokens(expression, resolver.context)?, slots }))
    })
}

/// A record's sort key, from ORDER BY. If both parts are `None`, the event's own time is used.
#[derive(Default)]
pub struct RowOrder {
    /// Set if ORDER BY gives a time, which then replaces the event's time.
    pub time: Option<Timestamp>,
    /// Set if ORDER BY gives a number or text.
    pub rank: Option<OrderValue>,
}

/// The value to sort by. Untyped text that reads as a number, a time or a duration is sorted as that. A field that is
/// declared to be a string stays text, unless it reads as a time.
pub fn sort_value(value: &Scalar, is_string: bool) -> Cow<'_, Scalar> {
    let read = value.interpreted();
    if is_string && read.kind() != Type::Time { Cow::Borrowed(value) } else { read }
}

impl RowOrder {
    fn of(value: Option<&Scalar>, is_string: bool) -> Self {
        let rank = match value.map(|value| sort_value(value, is_string)).as_deref() {
            None => None,
            Some(Scalar::Time(time)) => return Self { time: timestamp(time), rank: None },
            Some(Scalar::Number(number)) if let Ok(number) = number.canonical().parse() => {
                Some(OrderValue::Number(number))
            }
            Some(other) => Some(OrderValue::Text(other.to_string())),
        };
        Self { time: None, rank }
    }
}

impl MatchRecognize {
    pub fn parse(text: &str, context: ParseContext<'_>) -> Result<Self> {
        check_length(text, context.limits)?;
        let all = tokenize(text)?;
        let wrapped = CallTokens::whole(&all).filter(|call| call.name == "match_recognize");
        let clauses = split_clauses(wrapped.map_or(&all[..], |call| call.inner))?;
        let mut variables = Vec::new();
        let pattern_tokens =
            clauses.get("PATTERN").ok_or_else(|| Error::invalid("it needs a PATTERN, such as PATTERN (A B+)"))?;
        let (pattern, absence) =
            pattern::parse(pattern_tokens, &mut variables).map_err(|error| error.within("PATTERN"))?;

        let names = variables.iter().enumerate().map(|(index, name)| (name.clone(), 1 << index)).collect();
        let mut resolver = ReferenceResolver { context, names, columns: Default::default() };
        parse_items(&clauses, "SUBSET", |item| parse_subset(&mut resolver, item))?;
        let partition = parse_items(&clauses, "PARTITION BY", |item| unqualified_column(&mut resolver, item))?;
        let order = parse_order(&clauses, &mut resolver)?;
        let mut define_references = Vec::new();
        let mut measure_references = Vec::new();
        let conditions = parse_define(&clauses, &mut resolver, variables.len(), &mut define_references)?;
        let measures = parse_measures(&clauses, &mut resolver, &mut measure_references)?;
        let columns = resolver.columns.into_values().collect();
        Ok(Self {
            variables,
            pattern,
            absence,
            columns,
            partition,
            order,
            conditions,
            define_references,
            measures,
            measure_references,
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &FieldPaths> {
        self.columns.iter().map(|column| &column.paths)
    }

    pub fn uses_taxonomy(&self) -> bool {
        self.conditions.iter().flatten().any(|it| it.expression.paths.uses_taxonomy())
            || self.measures.iter().any(|(_, it)| it.expression.paths.uses_taxonomy())
    }

    /// What the taxonomy says of a row's values, as far as the conditions and the measures may ask that. If it is the same
    /// under two views of the knowledge, the row does not need the higher one.
    pub fn concept_relations(&self, values: &[Option<Scalar>], knowledge: &Knowledge) -> Vec<bool> {
        let (taxonomy, view) = (knowledge.taxonomy(), knowledge.view());
        let texts = values.iter().flatten().filter(|_| self.uses_taxonomy()).map(|value| value.to_string());
        let of_values: Vec<_> = texts.map(|text| taxonomy.named(&text, view)).collect();
        let of_conditions = self.conditions.iter().flatten().flat_map(|it| it.expression.concept_names());
        let of_measures = self.measures.iter().flat_map(|(_, it)| it.expression.upper_concepts()).flatten();
        let named: Vec<_> = of_conditions.chain(of_measures).map(|name| taxonomy.named(name, view)).collect();
        let pairs =
            of_values.iter().flat_map(|value| named.iter().flat_map(move |name| [(value, name), (name, value)]));
        let is_a = |(lower, upper): (&Concepts, &Concepts)| {
            lower.iter().any(|lower| upper.iter().any(|upper| taxonomy.is_a(*lower, *upper, view)))
        };
        pairs.map(is_a).collect()
    }

    /// A record's value in each of `columns`. If a column has several values, the first is used.
    fn values(columns: &[ValueExpression], event: &Event, entailed: &Entailed) -> Box<[Option<Scalar>]> {
        let slots = [Scalar::of_timestamp(event.time), Some(Scalar::text(event.source.as_str()))]
            .map(|value| value.map(Cow::Owned));
        let context = EvalContext {
            slots: &slots,
            ..EvalContext::new(entailed.knowledge(), Availability::Known(entailed), Some(event.received))
        };
        columns.iter().map(|column| column.values(&context).into_iter().next()).collect()
    }

    /// For each column, whether it is a field that the vocabulary declares to be a string.
    pub fn string_columns(&self, catalogue: &dyn Catalogue) -> Box<[bool]> {
        self.columns.iter().map(|column| column.is_string(catalogue)).collect()
    }

    /// A record's value in each column, and its sort key. `strings` comes from [`Self::string_columns`].
    pub fn row(&self, event: &Event, entailed: &Entailed, strings: &[bool]) -> (Box<[Option<Scalar>]>, RowOrder) {
        let values = Self::values(&self.columns, event, entailed);
        let order = self.order.map(|column| RowOrder::of(values[column].as_ref(), strings[column]));
        (values, order.unwrap_or_default())
    }

    /// A record's sort key, without computing the other columns.
    pub fn order_of(&self, event: &Event, entailed: &Entailed, catalogue: &dyn Catalogue) -> RowOrder {
        let Some(column) = self.order.map(|column| &self.columns[column]) else { return RowOrder::default() };
        RowOrder::of(
            Self::values(std::slice::from_ref(column), event, entailed)[0].as_ref(),
            column.is_string(catalogue),
        )
    }

    /// Checks names and types, and returns the warnings.
    pub fn check(&self, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let columns =
            self.columns.iter().map(|column| column.infer_type(&[Type::Time, Type::Text], catalogue, &mut warnings));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if let Some(kind) = self
            .order
            .map(|column| columns[column])
            .filter(|kind| !matches!(kind, Type::Time | Type::Number | Type::Text | Type::Any))
        {
            return Err(Error::invalid(format!("ORDER BY needs a time, a number or text, and not {kind}")));
        }
        let kinds = |slots: &[usize], references: &[RowReference]| -> Result<Vec<Type>> {
            slots.iter().map(|slot| references[*slot].value_type(&columns)).collect()
        };
        for (name, condition) in self.variables.iter().zip(&self.conditions) {
            let Some(RowExpression { expression, slots }) = condition else { continue };
            let checked =
                kinds(slots, &self.define_references).and_then(|slots| expression.check_with(&slots, catalogue));
            warnings.extend(checked.map_err(|error| error.within(format_args!("DEFINE {}", excerpt(name, 60))))?);
        }
        for (name, RowExpression { expression, slots }) in &self.measures {
            let checked = kinds(slots, &self.measure_references)
                .and_then(|slots| expression.infer_type(&slots, catalogue, &mut warnings));
            checked.map_err(|error| error.within(format_args!("the measure `{}`", excerpt(name, 60))))?;
        }
        Ok(warnings)
    }
}
