//! The body of SQL's `MATCH_RECOGNIZE`. Its expressions are those of filters, over [`rows`](super::rows).

use std::borrow::Cow;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::lower::Lowering;
use super::rows::{Over, Reading, Reference, Rows, call, items, nesting};
use super::syntax::{at, check_length, is_word, parsed, tokens};
use super::{Catalogue, Computed, Filter, Given, Paths, Scope, Sequence, Situation, sequence};
use crate::model::{Error, Event, Result, Timestamp, excerpt};
use crate::reasoning::Entailed;
use crate::scalar::{Scalar, Type, read_time, timestamp};

/// What must not come after the last row, for as long as `within` lasts.
#[derive(Debug, Clone, Copy)]
pub enum Absence {
    OfAny,
    Of(u8),
}

pub struct Recognition {
    pub variables: Vec<String>,
    pub sequence: Sequence,
    pub absence: Option<Absence>,
    columns: Vec<Computed>,
    /// These two are columns.
    pub partition: Vec<usize>,
    pub order: Option<usize>,
    /// By variable. One without a condition takes any row.
    pub conditions: Vec<Option<Over<Filter>>>,
    /// The references of the conditions.
    pub defining: Vec<Reference>,
    pub measures: Vec<(String, Over<Computed>)>,
    /// The references of the measures.
    pub measured: Vec<Reference>,
    /// No vocabulary says which fields are numbers.
    pub is_untyped: bool,
}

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

type Clauses<'a> = indexmap::IndexMap<&'static str, &'a [TokenWithSpan]>;

fn starts_with(tokens: &[TokenWithSpan], words: &str) -> bool {
    words.split(' ').enumerate().all(|(index, word)| tokens.get(index).is_some_and(|token| is_word(token, word)))
}

fn clauses(tokens: &[TokenWithSpan]) -> Result<Clauses<'_>> {
    let (mut starts, mut depth) = (Vec::new(), 0);
    for (index, token) in tokens.iter().enumerate() {
        let is_a_name = index
            .checked_sub(1)
            .is_some_and(|before| tokens[before].token == Token::Period || is_word(&tokens[before], "as"));
        let opens = |words: &&str| {
            starts_with(&tokens[index..], words)
                && (*words != "PATTERN" || tokens.get(index + 1).is_some_and(|next| nesting(next) > 0))
        };
        starts.extend(CLAUSES.into_iter().filter(|_| depth == 0 && !is_a_name).find(opens).map(|words| (index, words)));
        depth += nesting(token);
    }
    if let Some(first) = tokens.first().filter(|_| starts.first().is_none_or(|(index, _)| *index > 0)) {
        return Err(at(first, "PARTITION BY, MEASURES or PATTERN (…) is expected"));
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
        return Err(at(&tokens[start], &problem));
    }
    Ok(clauses)
}

/// Reads each item of a clause, if it is there.
fn each<T>(clauses: &Clauses<'_>, words: &str, read: impl FnMut(&[TokenWithSpan]) -> Result<T>) -> Result<Vec<T>> {
    let items = clauses.get(words).map(|body| items(body)).unwrap_or_default();
    items.into_iter().map(read).collect::<Result<_>>().map_err(|error| error.within(words))
}

/// A measure's expression and its name. A field needs no `AS`.
fn named(mut item: &[TokenWithSpan]) -> Result<(&[TokenWithSpan], String)> {
    // The two are the same, as only the last row of a match is shown.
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
        [first, ..] => Err(at(first, "this needs a name; add `AS name`")),
        [] => Err(Error::invalid("an item is empty")),
    }
}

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

fn of_any_row(rows: &mut Rows<'_>, item: &[TokenWithSpan]) -> Result<usize> {
    match (rows.column(item)?, item) {
        ((u64::MAX, column), _) => Ok(column),
        (_, [first, ..]) => Err(at(first, "no variable belongs here")),
        (_, []) => Err(Error::invalid("an item is empty")),
    }
}

fn as_time(value: &Scalar) -> Option<Timestamp> {
    if let Scalar::Time(time) = &*value.to(Type::Time)? { timestamp(time) } else { None }
}

impl Recognition {
    pub fn parse(text: &str, scope: Scope<'_>) -> Result<Self> {
        check_length(text, scope.limits)?;
        let all = tokens(text)?;
        let wrapped = call(&all).filter(|(name, inner)| name == "match_recognize" && inner.len() + 3 == all.len());
        let (clauses, mut variables) = (clauses(wrapped.map_or(&all[..], |(_, inner)| inner))?, Vec::new());
        let pattern =
            clauses.get("PATTERN").ok_or_else(|| Error::invalid("it needs a PATTERN, such as PATTERN (A B+)"))?;
        let (sequence, absence) = sequence::parse(pattern, &mut variables).map_err(|error| error.within("PATTERN"))?;

        let names = variables.iter().enumerate().map(|(index, name)| (name.clone(), 1 << index)).collect();
        let mut rows = Rows { scope, names, columns: Default::default() };
        each(&clauses, "SUBSET", |item| subset(&mut rows, item))?;
        let partition = each(&clauses, "PARTITION BY", |item| of_any_row(&mut rows, item))?;
        let mut order = each(&clauses, "ORDER BY", |item| match item {
            [_, .., last] if is_word(last, "desc") => {
                Err(at(last, "rows come in the order of their times, the earliest first"))
            }
            [item @ .., last] if is_word(last, "asc") => of_any_row(&mut rows, item),
            _ => of_any_row(&mut rows, item),
        })?;
        if order.len() > 1 {
            return Err(Error::invalid("ORDER BY takes one time; the order of arrival breaks ties"));
        }

        let (mut conditions, mut defining) = (Vec::from_iter(variables.iter().map(|_| None)), Vec::new());
        each(&clauses, "DEFINE", |item| {
            let [name, word, condition @ ..] = item else {
                return Err(Error::invalid("write each as in B AS B.Temp > A.Temp"));
            };
            let index = rows
                .require(name)
                .map(|_| variables.iter().position(|it| it.eq_ignore_ascii_case(name.to_string().trim_matches('"'))))?;
            let Some(index) = index.filter(|index| conditions[*index].is_none() && is_word(word, "as")) else {
                return Err(at(name, "each variable may have one condition, after AS"));
            };
            let Over { expression, slots } = rows.expression(condition, 1 << index, &mut defining)?;
            let expression = parsed(expression, scope, false, |expression, _| Lowering::filter(expression, scope))?;
            conditions[index] = Some(Over { expression, slots });
            Ok(())
        })?;

        let (mut measured, mut names) = (Vec::new(), hashbrown::HashSet::new());
        let measures =
            each(&clauses, if clauses.contains_key("MEASURES") { "MEASURES" } else { "PARTITION BY" }, |item| {
                let (tokens, name) = named(item)?;
                if !names.insert(name.clone()) {
                    return Err(Error::invalid(format!("two have the name `{}`", excerpt(&name, 60))));
                }
                let Over { expression, slots } = rows.expression(tokens, 0, &mut measured)?;
                let expression =
                    parsed(expression, scope, false, |expression, _| Lowering::computed(expression, scope))?;
                Ok((name, Over { expression, slots }))
            })?;
        let (columns, order) = (rows.columns.into_values().collect(), order.pop());
        Ok(Self {
            variables,
            sequence,
            absence,
            columns,
            partition,
            order,
            conditions,
            defining,
            measures,
            measured,
            is_untyped: scope.vocabulary.is_none(),
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Paths> {
        self.columns.iter().map(|column| &column.paths)
    }

    /// A record's value in some columns. Of several values, a column has the first.
    fn values(columns: &[Computed], event: &Event, entailed: &Entailed) -> Box<[Option<Scalar>]> {
        let slots = [read_time(&event.time.to_string()).map(Scalar::from), Some(Scalar::text(event.source.as_str()))]
            .map(|value| value.map(Cow::Owned));
        let situation = Situation {
            slots: &slots,
            ..Situation::of(entailed.knowledge(), Given::Known(entailed), Some(event.received))
        };
        columns.iter().map(|column| column.values(&situation).into_iter().next()).collect()
    }

    /// A record's value in each column, and its [time](Self::time).
    pub fn row(&self, event: &Event, entailed: &Entailed) -> (Box<[Option<Scalar>]>, Option<Timestamp>) {
        let values = Self::values(&self.columns, event, entailed);
        let time = self.order.and_then(|column| as_time(values[column].as_ref()?));
        (values, time)
    }

    /// What ORDER BY makes of a record, if that is a time.
    pub fn time(&self, event: &Event, entailed: &Entailed) -> Option<Timestamp> {
        as_time(Self::values(std::slice::from_ref(&self.columns[self.order?]), event, entailed)[0].as_ref()?)
    }

    /// Gives its warnings.
    pub fn check(&self, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let columns =
            self.columns.iter().map(|column| column.kind(&[Type::Time, Type::Text], catalogue, &mut warnings));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if let Some(kind) =
            self.order.map(|column| columns[column]).filter(|kind| !matches!(kind, Type::Time | Type::Text | Type::Any))
        {
            return Err(Error::invalid(format!(
                "ORDER BY needs a time, and not {kind}; epoch(seconds) makes one of a number"
            )));
        }
        let kinds = |slots: &[usize], references: &[Reference]| -> Result<Vec<Type>> {
            let kind =
                |Reference { reading, column, .. }| match (reading, column.map_or(Type::Any, |column| columns[column]))
                {
                    (Reading::Count, _) | (Reading::Sum | Reading::Average, Type::Number | Type::Any) => {
                        Ok(Type::Number)
                    }
                    (Reading::Sum | Reading::Average, kind) => {
                        Err(Error::invalid(format!("SUM and AVG need numbers, and not {kind}")))
                    }
                    (Reading::Classifier, _) => Ok(Type::Text),
                    (_, kind) => Ok(kind),
                };
            slots.iter().map(|slot| kind(references[*slot])).collect()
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
