//! Lowers sqlparser's syntax tree into our [`tree`](super::tree).
//!
//! It is one recursive descent. On the way it collects the fields that are read ([`fields`]), resolves function names
//! and folds constants ([`calls`]), and refuses the SQL that filters do not have. It consults no schema. A [`Lowering`]
//! is local to one parse.

mod calls;
mod constants;
mod context;
mod fields;

use sqlparser::ast::{BinaryOperator as Binary, CaseWhen, Expr, InTarget, UnaryOperator as Unary};
use sqlparser::tokenizer::TokenWithSpan;

use self::calls::{Call, call_or_constant};
use self::constants::lower_constant;
pub use self::context::ParseContext;
use super::paths::{FieldPaths, Step, StepId};
use super::syntax::compounds;
use super::tree::{Body, Condition, Filter, Leaves, Predicate, Value, ValueExpression};
use crate::engine::graph::record_terms;
use crate::engine::scalar::{Function, Scalar};
use crate::model::{Error, Result, excerpt, suggestion};

const MAX_DEPTH: usize = 300;
/// `CASE x WHEN …` copies `x` into each branch, so nesting such CASEs multiplies the size of the tree.
const MAX_NODES: usize = 100_000;
/// The parts of a time that EXTRACT accepts.
const EXTRACT_PARTS: [&str; 12] =
    ["YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "DOY", "DOW", "ISODOW", "HOUR", "MINUTE", "SECOND", "EPOCH"];

/// The state of lowering one expression. Most of it ends up in the [`FieldPaths`].
pub(super) struct Lowering<'a> {
    context: ParseContext<'a>,
    steps: Vec<Step>,
    /// The steps read so far by the comparison that is being lowered.
    leaves: Vec<StepId>,
    uses_taxonomy: bool,
    uses_now: bool,
    uses_quality: bool,
    uses_attributes: bool,
    fuzzy_terms: Vec<(StepId, Box<str>)>,
    compounds: Box<[Box<str>]>,
    depth: usize,
    nodes: usize,
}

fn negated(condition: Condition, is_negated: bool) -> Condition {
    if is_negated { Condition::Not(condition.into()) } else { condition }
}

fn comparison(operator: &Binary) -> Option<Function> {
    Some(match operator {
        Binary::Eq => Function::Equal,
        Binary::NotEq => Function::NotEqual,
        Binary::Lt => Function::Less,
        Binary::LtEq => Function::AtMost,
        Binary::Gt => Function::Greater,
        Binary::GtEq => Function::AtLeast,
        _ => return None,
    })
}

fn unsupported(expression: &Expr) -> Error {
    Error::invalid(format!(
        "`{}` is SQL that filters do not have; a name with punctuation stands in \"double\" quotes",
        excerpt(&expression.to_string(), 80)
    ))
}

/// Whether the expression lowers to a [`Condition`] rather than to a [`Value`].
fn is_condition(expression: &Expr) -> bool {
    match expression {
        Expr::Nested(inner) => is_condition(inner),
        Expr::BinaryOp { op, .. } => matches!(op, Binary::And | Binary::Or) || comparison(op).is_some(),
        Expr::UnaryOp { op, .. } => *op == Unary::Not,
        Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_) => true,
        Expr::Between { .. } | Expr::In { .. } | Expr::Like { .. } | Expr::ILike { .. } => true,
        _ => Call::of(expression).is_some_and(|call| call.is_taxonomy_function()),
    }
}

impl<'a> Lowering<'a> {
    pub fn new(context: ParseContext<'a>) -> Self {
        Self {
            context,
            steps: Vec::new(),
            leaves: Vec::new(),
            uses_taxonomy: false,
            uses_now: false,
            uses_quality: false,
            uses_attributes: false,
            fuzzy_terms: Vec::new(),
            compounds: Box::default(),
            depth: 0,
            nodes: 0,
        }
    }

    /// For an expression that will be parsed from these tokens.
    pub fn of_tokens(tokens: &[TokenWithSpan], context: ParseContext<'a>) -> Self {
        Self { compounds: compounds(tokens), ..Self::new(context) }
    }

    pub fn filter(mut self, expression: &Expr) -> Result<Filter> {
        let condition = self.condition(expression)?;
        Ok(Filter::new(self.into_paths(), condition))
    }

    pub fn value_expression(mut self, expression: &Expr) -> Result<ValueExpression> {
        let body = if is_condition(expression) {
            Body::Condition(self.condition(expression)?)
        } else {
            let (leaves, value) = self.with_leaves(|lowering| lowering.value(expression))?;
            Body::Values(leaves, value)
        };
        Ok(ValueExpression { paths: self.into_paths(), body })
    }

    pub fn into_paths(self) -> FieldPaths {
        let vocabulary = self.context.vocabulary;
        FieldPaths {
            vocabulary: vocabulary.cloned(),
            class: record_terms::class(vocabulary),
            steps: self.steps.into(),
            uses_taxonomy: self.uses_taxonomy,
            uses_now: self.uses_now,
            uses_quality: self.uses_quality,
            uses_attributes: self.uses_attributes,
            fuzzy_terms: self.fuzzy_terms.into(),
            compounds: self.compounds,
        }
    }

    /// Runs `lower` one level deeper in the tree, enforcing the limits and growing the stack if needed.
    fn deeper<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        self.nodes += 1;
        if self.depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(Error::over_limit(format!(
                "it chains more than {MAX_DEPTH} operators, or has more than {MAX_NODES} parts"
            )));
        }
        let lowered = stacker::maybe_grow(256 << 10, 4 << 20, || lower(self));
        self.depth -= 1;
        lowered
    }

    /// Runs `lower`, and also returns the steps that it read. An enclosing comparison does not get those steps.
    fn with_leaves<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Leaves, T)> {
        let outer = std::mem::take(&mut self.leaves);
        let lowered = lower(self)?;
        Ok((Leaves::from_slice(&std::mem::replace(&mut self.leaves, outer)), lowered))
    }

    fn test(&mut self, lower: impl FnOnce(&mut Self) -> Result<Predicate>) -> Result<Condition> {
        self.with_leaves(lower).map(|(leaves, predicate)| Condition::Test(leaves, predicate.into()))
    }

    fn condition(&mut self, expression: &Expr) -> Result<Condition> {
        self.deeper(|this| match expression {
            Expr::Nested(inner) => this.condition(inner),
            Expr::BinaryOp { op: chained @ (Binary::And | Binary::Or), .. } => {
                // The parser nests `a AND b AND c` to the left. Walking it in a loop keeps a long chain from counting
                // as deep.
                let mut first = expression;
                let mut rest = Vec::new();
                while let Expr::BinaryOp { left, op, right } = first
                    && op == chained
                {
                    rest.push(&**right);
                    first = left;
                }
                let parts = [first]
                    .into_iter()
                    .chain(rest.into_iter().rev())
                    .map(|part| this.condition(part))
                    .collect::<Result<_>>()?;
                Ok(if *chained == Binary::And { Condition::And(parts) } else { Condition::Or(parts) })
            }
            Expr::UnaryOp { op: Unary::Not, expr } => Ok(negated(this.condition(expr)?, true)),
            Expr::IsTrue(inner) | Expr::IsNotTrue(inner) | Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                let inner =
                    negated(this.condition(inner)?, matches!(expression, Expr::IsFalse(_) | Expr::IsNotFalse(_)));
                Ok(negated(
                    Condition::IsTrue(inner.into()),
                    matches!(expression, Expr::IsNotTrue(_) | Expr::IsNotFalse(_)),
                ))
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                Ok(negated(this.present(inner)?, matches!(expression, Expr::IsNull(_))))
            }
            Expr::Between { negated: not, .. }
            | Expr::In { negated: not, .. }
            | Expr::Like { negated: not, .. }
            | Expr::ILike { negated: not, .. } => Ok(negated(this.test(|this| this.predicate(expression))?, *not)),
            _ => match Call::of(expression)
                .as_ref()
                .filter(|call| call.is_xquery)
                .map(|call| (call.name.as_str(), &call.arguments[..]))
            {
                // In XQuery, a comparison with a missing field is false rather than unknown.
                Some(("not", [inner])) => Ok(negated(Condition::IsTrue(this.condition(inner)?.into()), true)),
                Some((name @ ("exists" | "empty"), [inner])) => Ok(negated(this.present(inner)?, name == "empty")),
                _ => this.test(|this| this.predicate(expression)),
            },
        })
    }

    fn present(&mut self, expression: &Expr) -> Result<Condition> {
        self.test(|this| this.value(expression).map(Predicate::IsNotNull))
    }

    fn predicate(&mut self, expression: &Expr) -> Result<Predicate> {
        Ok(match expression {
            Expr::BinaryOp { left, op, right } if let Some(comparison) = comparison(op) => {
                Predicate::Compare(self.value(left)?, comparison, self.value(right)?)
            }
            Expr::Between { expr, low, high, .. } => {
                Predicate::Between(self.value(expr)?, [self.value(low)?, self.value(high)?].into())
            }
            Expr::In { expr, target: InTarget::List(items), .. } => {
                Predicate::In(self.value(expr)?, self.values(items)?.into())
            }
            Expr::Like { expr, pattern, escape_char, any: false, .. }
            | Expr::ILike { expr, pattern, escape_char, any: false, .. } => {
                let mut arguments =
                    self.values([expr, pattern].into_iter().chain(escape_char).map(|argument| &**argument))?;
                if arguments.get(2).is_some_and(
                    |escape| !matches!(escape, Value::Constant(Scalar::Text(text)) if text.chars().count() == 1),
                ) {
                    return Err(Error::invalid("ESCAPE takes one character, in quotes"));
                }
                if let Expr::ILike { .. } = expression {
                    arguments =
                        arguments.into_iter().map(|value| Value::Call(Function::Lower, [value].into())).collect();
                }
                Predicate::Boolean(call_or_constant(Function::Like, arguments))
            }
            Expr::In { .. } | Expr::Like { .. } | Expr::ILike { .. } => return Err(unsupported(expression)),
            _ => match Call::of(expression).filter(Call::is_taxonomy_function) {
                Some(Call { name, arguments, .. }) => {
                    let [a, b] = self
                        .values(arguments)?
                        .try_into()
                        .map_err(|_| Error::invalid(format!("{name} takes a value and a concept")))?;
                    self.uses_taxonomy = true;
                    let (lower, upper) = if name == "is_above" { (b, a) } else { (a, b) };
                    Predicate::IsA { lower, upper, is_direct: name == "is_direct" }
                }
                None => Predicate::Boolean(self.value(expression)?),
            },
        })
    }

    fn values<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Value>> {
        expressions.into_iter().map(|expression| self.value(expression)).collect()
    }

    fn value(&mut self, expression: &Expr) -> Result<Value> {
        self.deeper(|this| match expression {
            Expr::Nested(inner) | Expr::UnaryOp { op: Unary::Plus, expr: inner } => this.value(inner),
            _ if is_condition(expression) => Err(Error::invalid(format!(
                "`{}` is a condition where a value is expected; join conditions with AND or OR, or use CASE",
                excerpt(&expression.to_string(), 80)
            ))),
            Expr::Identifier(name)
                if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("current_timestamp") =>
            {
                Ok(this.now())
            }
            Expr::Identifier(name) => this.field(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(names) => this.field(names),
            Expr::UnaryOp { op: Unary::Minus, expr } => Ok(call_or_constant(Function::Negate, vec![this.value(expr)?])),
            Expr::BinaryOp { left, op, right } => {
                let function = match op {
                    Binary::Plus => Function::Add,
                    Binary::Minus => Function::Subtract,
                    Binary::Multiply => Function::Multiply,
                    Binary::Divide => Function::Divide,
                    Binary::Modulo => Function::Mod,
                    Binary::StringConcat => Function::Concat,
                    _ => return Err(Error::invalid(format!("filters have no operator `{op}`"))),
                };
                Ok(call_or_constant(function, this.values([&**left, &**right])?))
            }
            Expr::Extract { field, expr, .. } => match field.to_string().to_uppercase() {
                part if EXTRACT_PARTS.contains(&part.as_str()) => Ok(call_or_constant(
                    Function::Extract,
                    vec![Value::Constant(Scalar::text(part)), this.value(expr)?],
                )),
                part => Err(Error::invalid(format!(
                    "a time has no part `{}`; {}",
                    excerpt(&part, 40),
                    suggestion(&part, EXTRACT_PARTS)
                ))),
            },
            Expr::Case { operand, conditions, else_result, .. } => {
                this.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            _ => match Call::of(expression) {
                Some(Call { name, is_xquery, arguments }) => this.call(&name, is_xquery, arguments),
                None => lower_constant(expression),
            },
        })
    }

    fn now(&mut self) -> Value {
        self.uses_now = true;
        Value::Now
    }

    fn case(&mut self, operand: Option<&Expr>, branches: &[CaseWhen], otherwise: Option<&Expr>) -> Result<Value> {
        let mut lowered = Vec::new();
        for CaseWhen { condition, result } in branches {
            let when = match operand {
                Some(operand) => self.test(|this| {
                    Ok(Predicate::Compare(this.value(operand)?, Function::Equal, this.value(condition)?))
                })?,
                None => self.condition(condition)?,
            };
            lowered.push((when, self.value(result)?));
        }
        lowered.push((Condition::always(), otherwise.map_or(Ok(Value::Null), |value| self.value(value))?));
        Ok(Value::Case(lowered.into()))
    }
}
