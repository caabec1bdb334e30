//! Compiles the expressions of DEFINE and MEASURES, which read several rows of a match.
//!
//! Such an expression is split into three levels. For `B.Temp > AVG(A.Temp * 2)` they are:
//!
//! - *Columns*, here `Temp` and `Temp * 2`. A column is a filter expression that is computed once for each record, so a
//!   stored row keeps only a few values.
//! - [*References*](RowReference), here the current row's `Temp`, and the average of `Temp * 2` over the rows of `A`. A
//!   reference picks or aggregates a column over some rows of the match.
//! - What is left, here `slot 0 > slot 1`. It is an ordinary filter, with one *slot* for each reference.

use indexmap::IndexMap;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::engine::filter::lower::ParseContext;
use crate::engine::filter::syntax::tokens::{
    CallTokens, Tokens, error_at, is_word, path_length, prepare_expression, slot_token, split_at_commas,
};
use crate::engine::filter::tree::ValueExpression;
use crate::engine::scalar::Type;
use crate::model::{Error, Result, excerpt};

/// The largest offset that PREV, FIRST and LAST accept.
const MAX_OFFSET: usize = 100;
const MAX_COLUMNS: usize = 256;
/// The set of all variables. A field that names no variable reads the rows of any.
pub(super) const ANY_VARIABLE: u64 = u64::MAX;
/// The slots that a column can read: the time of the event, and the id of its source.
const TIME: usize = 0;
const SOURCE: usize = 1;

/// How a reference picks or aggregates rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ReferenceKind {
    /// The row that DEFINE is testing.
    Current,
    /// The row this many after the first.
    First(usize),
    /// The row this many before the last.
    Last(usize),
    Count,
    Sum,
    Average,
    Min,
    Max,
    /// The name of the last row's variable.
    Classifier,
}

/// A value that an expression reads from the rows of a match, such as `A.Temp`, `PREV(Temp)` or `COUNT(B.*)`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RowReference {
    pub kind: ReferenceKind,
    /// The variables whose rows it reads, as a bit set.
    pub variables: u64,
    /// `None` if it reads no value, as in `COUNT(*)` and `CLASSIFIER()`.
    pub column: Option<usize>,
    /// PREV's offset: how many rows of the partition to go back from the row that is picked.
    pub back: usize,
}

impl RowReference {
    /// The type of the reference's value, given the types of the columns.
    pub(super) fn value_type(self, columns: &[Type]) -> Result<Type> {
        match (self.kind, self.column.map_or(Type::Any, |column| columns[column])) {
            (ReferenceKind::Count, _) | (ReferenceKind::Sum | ReferenceKind::Average, Type::Number | Type::Any) => {
                Ok(Type::Number)
            }
            (ReferenceKind::Sum | ReferenceKind::Average, kind) => {
                Err(Error::invalid(format!("SUM and AVG need numbers, and not {kind}")))
            }
            (ReferenceKind::Classifier, _) => Ok(Type::Text),
            (_, kind) => Ok(kind),
        }
    }
}

/// An expression whose references have been replaced with slots.
pub struct RowExpression<T> {
    pub expression: T,
    /// For each slot, the index of the reference that fills it.
    pub slots: Vec<usize>,
}

fn reference_kind(name: &str) -> Option<ReferenceKind> {
    Some(match name {
        "prev" | "last" => ReferenceKind::Last(0),
        "first" => ReferenceKind::First(0),
        "count" => ReferenceKind::Count,
        "sum" => ReferenceKind::Sum,
        "avg" => ReferenceKind::Average,
        "min" => ReferenceKind::Min,
        "max" => ReferenceKind::Max,
        "classifier" => ReferenceKind::Classifier,
        _ => return None,
    })
}

/// A column, as an expression uses it.
pub(super) struct ColumnUse {
    /// The variables whose rows it is read from, as a bit set.
    pub variables: u64,
    pub column: usize,
}

/// A reference at the start of some tokens.
struct LeadingReference {
    reference: RowReference,
    /// How many of the tokens it takes up.
    length: usize,
}

/// Resolves variable names and collects columns while one `MATCH_RECOGNIZE` is parsed.
pub(super) struct ReferenceResolver<'a> {
    pub context: ParseContext<'a>,
    /// The variables and then the SUBSETs, each with the bit set of variables that it stands for.
    pub names: Vec<(String, u64)>,
    /// The columns by their text, so that each is computed once.
    pub columns: IndexMap<String, ValueExpression>,
}

impl ReferenceResolver<'_> {
    /// The token's index in `names`.
    pub fn position(&self, token: &TokenWithSpan) -> Option<usize> {
        let Token::Word(word) = &token.token else { return None };
        self.names.iter().position(|(name, _)| name.eq_ignore_ascii_case(&word.value))
    }

    /// The bit set of variables that a name stands for.
    pub fn variables_named(&self, token: &TokenWithSpan) -> Option<u64> {
        self.position(token).map(|index| self.names[index].1)
    }

    /// Like [`Self::variables_named`], but an unknown name is an error.
    pub fn require_variables(&self, token: &TokenWithSpan) -> Result<u64> {
        let refuse =
            || error_at(token, &format!("`{}` is not a variable of the PATTERN", excerpt(&token.to_string(), 40)));
        self.variables_named(token).ok_or_else(refuse)
    }

    /// Replaces everything that reads a row with a slot, and appends new references to `references`. `defined` has the
    /// bit of the variable whose condition this is, or is 0 for a measure.
    pub fn expression(
        &mut self,
        tokens: &[TokenWithSpan],
        defined: u64,
        references: &mut Vec<RowReference>,
    ) -> Result<RowExpression<Tokens>> {
        let prepared_tokens = prepare_expression(tokens.to_vec(), self.context.limits)?;
        let mut compiled = RowExpression { expression: Tokens::new(), slots: Vec::new() };
        let mut index = 0;
        while let Some(token) = prepared_tokens.get(index) {
            let Some(LeadingReference { mut reference, length }) = self.leading_reference(&prepared_tokens[index..])?
            else {
                compiled.expression.push(tokens[index].clone());
                index += 1;
                continue;
            };
            if reference.kind == ReferenceKind::Last(0) && reference.variables & defined != 0 {
                reference.kind = ReferenceKind::Current;
                reference.variables = 0;
            }
            let known = references.iter().position(|known| *known == reference);
            compiled.expression.push(slot_token(compiled.slots.len(), token));
            compiled.slots.push(known.unwrap_or(references.len()));
            references.extend(known.is_none().then_some(reference));
            index += length;
        }
        Ok(compiled)
    }

    /// The reference that the tokens start with, if they start with one.
    fn leading_reference(&mut self, tokens: &[TokenWithSpan]) -> Result<Option<LeadingReference>> {
        let length = match CallTokens::leading(tokens) {
            Some(call) if ["next", "match_number"].contains(&call.name.as_str()) => {
                let why = "is not supported, as rows are searched as they come";
                return Err(error_at(&tokens[0], &format!("{} {why}", call.name.to_uppercase())));
            }
            Some(call) if let Some(kind) = reference_kind(&call.name) => {
                let reference = self.reference(kind, &call, &tokens[0])?;
                return Ok(Some(LeadingReference { reference, length: call.length() }));
            }
            Some(call) if call.name == "event_time" => Some(call.length()),
            _ => path_length(tokens),
        };
        length
            .map(|length| Ok(LeadingReference { reference: self.implicit_last(&tokens[..length])?, length }))
            .transpose()
    }

    /// A bare expression such as `A.Temp`, which means `LAST(A.Temp)`.
    fn implicit_last(&mut self, tokens: &[TokenWithSpan]) -> Result<RowReference> {
        let ColumnUse { variables, column } = self.column(tokens)?;
        Ok(RowReference { kind: ReferenceKind::Last(0), variables, column: Some(column), back: 0 })
    }

    fn reference(&mut self, kind: ReferenceKind, call: &CallTokens<'_>, place: &TokenWithSpan) -> Result<RowReference> {
        let name = call.name.as_str();
        let shown = call.name.to_uppercase();
        let of_rows = |variables| Ok(RowReference { kind, variables, column: None, back: 0 });
        let (argument, offset) = match (kind, &split_at_commas(call.inner)[..]) {
            (_, [[first, next, ..]]) if is_word(first, "distinct") && next.token != Token::Period => {
                return Err(error_at(first, "DISTINCT is not supported in a pattern"));
            }
            (ReferenceKind::Classifier, [[]]) => return of_rows(ANY_VARIABLE),
            (ReferenceKind::Count, [[star]]) if star.token == Token::Mul => return of_rows(ANY_VARIABLE),
            (ReferenceKind::Count, [[variable, _, star]]) if star.token == Token::Mul => {
                return of_rows(self.require_variables(variable)?);
            }
            (ReferenceKind::Count, [[variable]]) if let Some(variables) = self.variables_named(variable) => {
                return of_rows(variables);
            }
            (ReferenceKind::Classifier, _) => return Err(error_at(place, "CLASSIFIER takes no argument")),
            (_, [argument @ [_, ..]]) => (*argument, None),
            (ReferenceKind::First(_) | ReferenceKind::Last(_), [argument @ [_, ..], [offset]])
                if let Ok(offset @ ..=MAX_OFFSET) = offset.to_string().parse::<usize>() =>
            {
                (*argument, Some(offset))
            }
            (ReferenceKind::First(_) | ReferenceKind::Last(_), _) => {
                return Err(error_at(
                    place,
                    &format!("{shown} takes an expression, and perhaps an offset of up to {MAX_OFFSET}"),
                ));
            }
            _ => return Err(error_at(place, &format!("{shown} takes one expression"))),
        };
        let picked = match CallTokens::whole(argument).filter(|_| name == "prev") {
            Some(inner) if inner.name == "first" => self.reference(ReferenceKind::First(0), &inner, place)?,
            Some(inner) if inner.name == "last" => self.reference(ReferenceKind::Last(0), &inner, place)?,
            _ => self.implicit_last(argument)?,
        };
        Ok(match (name, offset) {
            ("prev", _) => RowReference { back: offset.unwrap_or(1), ..picked },
            ("first", Some(offset)) => RowReference { kind: ReferenceKind::First(offset), ..picked },
            ("last", Some(offset)) => RowReference { kind: ReferenceKind::Last(offset), ..picked },
            _ => RowReference { kind, ..picked },
        })
    }

    /// Compiles an expression over one row into a column, or finds the column that has the same text.
    pub fn column(&mut self, tokens: &[TokenWithSpan]) -> Result<ColumnUse> {
        let prepared_tokens = prepare_expression(tokens.to_vec(), self.context.limits)?;
        let mut plain = Tokens::new();
        let mut qualified_by = None;
        let mut index = 0;
        while let Some(token) = prepared_tokens.get(index) {
            let rest = &prepared_tokens[index..];
            let (variables, length) = match (CallTokens::leading(rest), path_length(rest)) {
                (Some(call), _) if call.name == "event_time" && call.inner.len() <= 1 => {
                    plain.push(slot_token(TIME, token));
                    (
                        call.inner.first().map_or(Ok(ANY_VARIABLE), |variable| self.require_variables(variable))?,
                        call.length(),
                    )
                }
                (Some(CallTokens { name, .. }), _) if reference_kind(&name).is_some() => {
                    return Err(error_at(
                        token,
                        &format!("{} reads rows, and so cannot stand here", name.to_uppercase()),
                    ));
                }
                (_, Some(length)) => {
                    let variables = self.qualifier(&rest[..length])?;
                    match &rest[if variables.is_some() { 2 } else { 0 }..length] {
                        [party, _, id] if is_word(party, "source") && is_word(id, "id") => {
                            plain.push(slot_token(SOURCE, token))
                        }
                        path => plain.extend_from_slice(path),
                    }
                    (variables.unwrap_or(ANY_VARIABLE), length)
                }
                _ => {
                    plain.push(tokens[index].clone());
                    index += 1;
                    continue;
                }
            };
            if *qualified_by.get_or_insert(variables) != variables {
                return Err(error_at(
                    token,
                    "inside PREV, FIRST, LAST or an aggregate, all fields must be of one variable",
                ));
            }
            index += length;
        }
        let text = plain.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let known = self.columns.get_index_of(&text);
        let column = known.map_or_else(|| self.add_column(text, plain), Ok)?;
        Ok(ColumnUse { variables: qualified_by.unwrap_or(ANY_VARIABLE), column })
    }

    /// The variables that a path starts with, as `A.Temp` does. A single capital letter before a dot must be a
    /// variable.
    fn qualifier(&self, path: &[TokenWithSpan]) -> Result<Option<u64>> {
        let is_a_letter = matches!(path[0].to_string().as_bytes(), [b'A'..=b'Z']);
        match path {
            [_] => Ok(None),
            _ if is_a_letter => self.require_variables(&path[0]).map(Some),
            _ => Ok(self.variables_named(&path[0])),
        }
    }

    fn add_column(&mut self, text: String, tokens: Tokens) -> Result<usize> {
        let column = ValueExpression::from_tokens(tokens, self.context)?;
        if column.paths.mentions_a_party() {
            return Err(Error::invalid(
                "of the parties, a pattern reads only `source.id`; ask the rest in `filter` or `constraint`",
            ));
        }
        if self.columns.len() == MAX_COLUMNS {
            return Err(Error::over_limit(format!("a pattern may read {MAX_COLUMNS} values of each record")));
        }
        Ok(self.columns.insert_full(text, column).0)
    }
}
