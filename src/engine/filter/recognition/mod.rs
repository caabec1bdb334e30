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
mod rows;
mod sequence;

use std::borrow::Cow;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use self::clauses::{Clauses, clauses, each, named};
use self::rows::{ANY_VARIABLE, Rows};
pub use self::rows::{Over, Reading, Reference};
pub use self::sequence::{Absence, Sequence};
use super::syntax::check_length;
use super::tokens::{Call, at, is_word, tokens};
use super::{Availability, Catalogue, EvalContext, FieldPaths, Filter, ParseContext, ValueExpression};
use crate::engine::reasoning::Entailed;
use crate::engine::scalar::{Scalar, Type, timestamp};
use crate::model::{Error, Event, OrderValue, Result, Timestamp, excerpt};

/// A parsed `MATCH_RECOGNIZE` body.
pub struct MatchRecognize {
    /// The names of the pattern variables. Elsewhere a variable is an index into this list.
    pub variables: Vec<String>,
    pub sequence: Sequence,
    pub absence: Option<Absence>,
    /// The expressions that are computed once for each record. A column is an index into this list.
    columns: Vec<ValueExpression>,
    /// The columns of PARTITION BY.
    pub partition: Vec<usize>,
    /// The column of ORDER BY.
    pub order: Option<usize>,
    /// The condition of each variable, from DEFINE. A variable without one accepts any row.
    pub conditions: Vec<Option<Over<Filter>>>,
    /// The references that the conditions read.
    pub defining: Vec<Reference>,
    /// The name and expression of each item of MEASURES.
    pub measures: Vec<(String, Over<ValueExpression>)>,
    /// The references that the measures read.
    pub measured: Vec<Reference>,
}

/// Parses one item of SUBSET, and adds its name to the resolver.
fn subset(rows: &mut Rows<'_>, item: &[TokenWithSpan]) -> Result<()> {
    let [name @ TokenWithSpan { token: Token::Word(word), .. }, equals, _, members @ .., close] = item else {
        return Err(Error::invalid("write each as in U = (A, B)"));
    };
    if equals.token != Token::Eq || close.token != Token::RParen || members.is_empty() || rows.named(name).is_some() {
        return Err(at(name, "write each as in U = (A, B), with a new name"));
    }
    let variables = members
        .iter()
        .filter(|token| token.token != Token::Comma)
        .try_fold(0, |all, token| rows.require(token).map(|one| all | one))?;
    rows.names.push((word.value.clone(), variables));
    Ok(())
}

/// Parses a column that must not name a variable, as in PARTITION BY and ORDER BY.
fn of_any_row(rows: &mut Rows<'_>, item: &[TokenWithSpan]) -> Result<usize> {
    match (rows.column(item)?, item) {
        ((ANY_VARIABLE, column), _) => Ok(column),
        (_, [first, ..]) => Err(at(first, "no variable belongs here")),
        (_, []) => Err(Error::invalid("an item is empty")),
    }
}

fn order(clauses: &Clauses<'_>, rows: &mut Rows<'_>) -> Result<Option<usize>> {
    let mut columns = each(clauses, "ORDER BY", |item| match item {
        [_, .., last] if is_word(last, "desc") => Err(at(last, "rows are searched as they come, the earliest first")),
        [item @ .., last] if is_word(last, "asc") => of_any_row(rows, item),
        _ => of_any_row(rows, item),
    })?;
    if columns.len() > 1 {
        return Err(Error::invalid("ORDER BY takes one expression; the order of arrival breaks ties"));
    }
    Ok(columns.pop())
}

/// Parses DEFINE into one optional condition for each variable. Appends what they read to `references`.
fn conditions(
    clauses: &Clauses<'_>,
    rows: &mut Rows<'_>,
    variables: usize,
    references: &mut Vec<Reference>,
) -> Result<Vec<Option<Over<Filter>>>> {
    let mut conditions: Vec<_> = (0..variables).map(|_| None).collect();
    each(clauses, "DEFINE", |item| {
        let [name, word, condition @ ..] = item else {
            return Err(Error::invalid("write each as in B AS B.Temp > A.Temp"));
        };
        let variable = rows.require(name)?;
        // The variables come first among the names, so the name of a SUBSET has no place in `conditions`.
        let own = rows.position(name).and_then(|index| conditions.get_mut(index));
        let Some(own) = own.filter(|own| own.is_none() && is_word(word, "as")) else {
            return Err(at(name, "each variable may have one condition, after AS"));
        };
        let Over { expression, slots } = rows.expression(condition, variable, references)?;
        *own = Some(Over { expression: Filter::of_tokens(expression, rows.scope)?, slots });
        Ok(())
    })?;
    Ok(conditions)
}

/// Parses MEASURES, and appends what they read to `references`. Without that clause, a match outputs the values of
/// PARTITION BY.
fn measures(
    clauses: &Clauses<'_>,
    rows: &mut Rows<'_>,
    references: &mut Vec<Reference>,
) -> Result<Vec<(String, Over<ValueExpression>)>> {
    let mut names = hashbrown::HashSet::new();
    each(clauses, if clauses.contains_key("MEASURES") { "MEASURES" } else { "PARTITION BY" }, |item| {
        let (tokens, name) = named(item)?;
        if !names.insert(name.clone()) {
            return Err(Error::invalid(format!("two have the name `{}`", excerpt(&name, 60))));
        }
        let Over { expression, slots } = rows.expression(tokens, 0, references)?;
        Ok((name, Over { expression: ValueExpression::of_tokens(expression, rows.scope)?, slots }))
    })
}

/// A record's sort key, from ORDER BY. If both parts are `None`, the event's own time is used.
#[derive(Default)]
pub struct RowOrder {
    /// Set if ORDER BY gives a time, which then replaces the event's time.
    pub time: Option<Timestamp>,
    pub rank: Option<OrderValue>,
}

/// The value to sort by. Untyped text that reads as a number, a time or a duration is sorted as that. A field that is
/// declared to be a string stays text, unless it reads as a time.
pub fn ordered_as(value: &Scalar, is_string: bool) -> Cow<'_, Scalar> {
    let read = value.interpreted();
    if is_string && read.kind() != Type::Time { Cow::Borrowed(value) } else { read }
}

impl RowOrder {
    fn of(value: Option<&Scalar>, is_string: bool) -> Self {
        let rank = match value.map(|value| ordered_as(value, is_string)).as_deref() {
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
    pub fn parse(text: &str, scope: ParseContext<'_>) -> Result<Self> {
        check_length(text, scope.limits)?;
        let all = tokens(text)?;
        let wrapped = Call::whole(&all).filter(|call| call.name == "match_recognize");
        let clauses = clauses(wrapped.map_or(&all[..], |call| call.inner))?;
        let mut variables = Vec::new();
        let pattern =
            clauses.get("PATTERN").ok_or_else(|| Error::invalid("it needs a PATTERN, such as PATTERN (A B+)"))?;
        let (sequence, absence) = sequence::parse(pattern, &mut variables).map_err(|error| error.within("PATTERN"))?;

        let names = variables.iter().enumerate().map(|(index, name)| (name.clone(), 1 << index)).collect();
        let mut rows = Rows { scope, names, columns: Default::default() };
        each(&clauses, "SUBSET", |item| subset(&mut rows, item))?;
        let partition = each(&clauses, "PARTITION BY", |item| of_any_row(&mut rows, item))?;
        let order = order(&clauses, &mut rows)?;
        let mut defining = Vec::new();
        let mut measured = Vec::new();
        let conditions = conditions(&clauses, &mut rows, variables.len(), &mut defining)?;
        let measures = measures(&clauses, &mut rows, &mut measured)?;
        let columns = rows.columns.into_values().collect();
        Ok(Self { variables, sequence, absence, columns, partition, order, conditions, defining, measures, measured })
    }

    pub fn paths(&self) -> impl Iterator<Item = &FieldPaths> {
        self.columns.iter().map(|column| &column.paths)
    }

    /// A record's value in each of `columns`. If a column has several values, the first is used.
    fn values(columns: &[ValueExpression], event: &Event, entailed: &Entailed) -> Box<[Option<Scalar>]> {
        let slots = [Scalar::of_timestamp(event.time), Some(Scalar::text(event.source.as_str()))]
            .map(|value| value.map(Cow::Owned));
        let situation = EvalContext {
            slots: &slots,
            ..EvalContext::new(entailed.knowledge(), Availability::Known(entailed), Some(event.received))
        };
        columns.iter().map(|column| column.values(&situation).into_iter().next()).collect()
    }

    /// For each column, whether it is a field that the vocabulary declares to be a string.
    pub fn strings(&self, catalogue: &dyn Catalogue) -> Box<[bool]> {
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
            self.columns.iter().map(|column| column.kind(&[Type::Time, Type::Text], catalogue, &mut warnings));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if let Some(kind) = self
            .order
            .map(|column| columns[column])
            .filter(|kind| !matches!(kind, Type::Time | Type::Number | Type::Text | Type::Any))
        {
            return Err(Error::invalid(format!("ORDER BY needs a time, a number or text, and not {kind}")));
        }
        let kinds = |slots: &[usize], references: &[Reference]| -> Result<Vec<Type>> {
            slots.iter().map(|slot| references[*slot].kind(&columns)).collect()
        };
        for (name, condition) in self.variables.iter().zip(&self.conditions) {
            let Some(Over { expression, slots }) = condition else { continue };
            let checked = kinds(slots, &self.defining).and_then(|slots| expression.check_with(&slots, catalogue));
            warnings.extend(checked.map_err(|error| error.within(format_args!("DEFINE {}", excerpt(name, 60))))?);
        }
        for (name, Over { expression, slots }) in &self.measures {
            let checked =
                kinds(slots, &self.measured).and_then(|slots| expression.kind(&slots, catalogue, &mut warnings));
            checked.map_err(|error| error.within(format_args!("the measure `{}`", excerpt(name, 60))))?;
        }
        Ok(warnings)
    }
}
