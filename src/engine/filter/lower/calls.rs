//! Lowers function calls.
//!
//! Most names are looked up in the table of [`Function`]s, in `scalar/function.rs`, which is where a new function goes.
//! This file has the exceptions: aliases, shorthands that expand into other functions, and the few functions that have
//! a node of their own in the tree.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::Lowering;
use super::constants::parse_constant;
use crate::engine::filter::paths::display_path;
use crate::engine::filter::syntax::tokens::XQUERY_QUOTE;
use crate::engine::filter::tree::Value;
use crate::engine::scalar::{Function, Scalar, Type, Uncertain};
use crate::model::{Aspect, Error, Result, excerpt, suggestion};

/// The functions that become a `Predicate::IsA`.
const TAXONOMY_FUNCTIONS: [&str; 3] = ["is_a", "is_direct", "is_above"];
/// The functions that [`Lowering::call`] handles itself. They are listed to be suggested for a misspelt name.
const SPECIAL_FUNCTIONS: [&str; 6] = ["now", "attribute", "coalesce", "product", "weighted", "triangle"];

/// A function call in sqlparser's syntax tree.
pub(super) struct Call<'a> {
    /// The function's name, in lower case.
    pub name: String,
    /// Whether the call was written in XQuery, which has some functions that SQL filters lack.
    pub is_xquery: bool,
    pub arguments: Vec<&'a Expr>,
}

impl<'a> Call<'a> {
    pub fn of(expression: &'a Expr) -> Option<Self> {
        let Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expression else {
            return None;
        };
        let [name] = &name.0[..] else { return None };
        let arguments = list.args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
            _ => None,
        });
        let name = name.as_ident()?;
        Some(Self {
            name: name.value.to_lowercase(),
            is_xquery: name.quote_style == Some(XQUERY_QUOTE),
            arguments: arguments.collect::<Option<_>>()?,
        })
    }

    pub fn is_taxonomy_function(&self) -> bool {
        TAXONOMY_FUNCTIONS.contains(&self.name.as_str())
    }
}

/// Builds a call, and folds it into a constant if its arguments are constant numbers or it makes a constant place.
/// Other calls keep their arguments, so that the type checker sees them.
pub(super) fn call_or_constant(function: Function, arguments: Vec<Value>) -> Value {
    let constants: Option<Vec<_>> = arguments.iter().map(Value::constant).collect();
    let is_foldable = matches!(function, Function::Negate | Function::Point | Function::Buffer)
        || constants.iter().flatten().all(|value| value.kind() == Type::Number);
    match constants
        .filter(|_| is_foldable && function != Function::Like)
        .and_then(|constants| function.apply(&constants))
    {
        Some(value) => Value::Constant(value),
        None => {
            // A constant place is parsed here, once. Parsing it for each event would cost more than using it.
            let read = |(value, kind): (Value, &Type)| match (&value, kind) {
                (Value::Constant(text), Type::Place) => {
                    text.to(Type::Place).map(|place| Value::Constant(place.into_owned())).unwrap_or(value)
                }
                _ => value,
            };
            Value::Call(function, arguments.into_iter().zip(function.parameters()).map(read).collect())
        }
    }
}

/// Combines many values with a binary function. The tree is balanced, so that a long list does not make it deep.
fn balanced_tree(function: Function, mut values: Vec<Value>) -> Value {
    match values.len() {
        0 | 1 => values.pop().unwrap_or(Value::Null),
        length => {
            let right = values.split_off(length / 2);
            call_or_constant(function, vec![balanced_tree(function, values), balanced_tree(function, right)])
        }
    }
}

impl Lowering<'_> {
    /// Lowers a call of the function `name`, which is in lower case.
    pub(super) fn call(&mut self, name: &str, is_xquery: bool, written: Vec<&Expr>) -> Result<Value> {
        match (name, &written[..]) {
            ("weighted", _) => return self.weighted(&written),
            ("triangle", &[a, b, c]) => return self.call("trapezoid", false, vec![a, b, b, c]),
            _ => {}
        }
        let mut arguments = self.values(written)?;
        let name = match (name, &mut arguments[..]) {
            ("now", []) => return Ok(self.now()),
            (_, []) if let Ok(aspect) = name.parse::<Aspect>() => {
                self.uses_quality = true;
                return Ok(Value::Quality(aspect));
            }
            ("attribute", [Value::Constant(Scalar::Text(name))]) => {
                self.uses_attributes = true;
                return Ok(Value::Attribute(name.to_lowercase().into()));
            }
            ("attribute", _) => {
                return Err(Error::invalid("attribute takes a name in single quotes, as in attribute('topic')"));
            }
            ("change", []) => {
                return Err(Error::invalid(
                    "change() may stand in a subscription's `select` or `body`; to choose changes, give `changes`",
                ));
            }
            ("coalesce", [_, ..]) => return Ok(Value::Coalesce(arguments.into())),
            ("least" | "min", [_, _, ..]) => return Ok(balanced_tree(Function::Least, arguments)),
            ("greatest" | "max", [_, _, ..]) => return Ok(balanced_tree(Function::Greatest, arguments)),
            ("product", [_, _, ..]) => return Ok(balanced_tree(Function::Multiply, arguments)),
            ("possibly" | "necessarily", [value, term @ Value::Constant(Scalar::Text(_))]) => {
                self.bind_fuzzy_term(value, term)?;
                name
            }
            ("true" | "false", []) if is_xquery => return Ok(Value::Constant(Scalar::Boolean(name == "true"))),
            ("date" | "datetime", [Value::Constant(text)]) if is_xquery => {
                return parse_constant(&text.to_string(), Type::Time);
            }
            ("daytimeduration" | "yearmonthduration", [Value::Constant(text)]) if is_xquery => {
                return parse_constant(&text.to_string(), Type::Duration);
            }
            ("substring", _) => "substr",
            ("ceiling", _) => "ceil",
            _ => name,
        };
        match Function::named(name) {
            Some(function) if function.takes(arguments.len()) => Ok(call_or_constant(function, arguments)),
            Some(function) => {
                let parameters = function.parameters().iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
                Err(Error::invalid(format!("{name} takes ({parameters}), and is given {} arguments", arguments.len())))
            }
            None => {
                let known =
                    TAXONOMY_FUNCTIONS.into_iter().chain(SPECIAL_FUNCTIONS).chain(Aspect::ALL.map(Aspect::name));
                Err(Error::invalid(format!(
                    "the function `{}` is unknown, or takes other arguments; {}",
                    excerpt(name, 60),
                    suggestion(name, known.chain(Function::ALL.iter().rev().map(|function| function.name())))
                )))
            }
        }
    }

    /// Expands `weighted(a, 2, b, 1)` into the weighted mean `(a * 2 + b * 1) / (2 + 1)`.
    fn weighted(&mut self, written: &[&Expr]) -> Result<Value> {
        let (pairs @ [_, ..], []) = written.as_chunks::<2>() else {
            return Err(Error::invalid("weighted takes pairs of a degree and its weight"));
        };
        let weighed = pairs
            .iter()
            .map(|pair| Ok(call_or_constant(Function::Multiply, self.values(*pair)?)))
            .collect::<Result<_>>()?;
        let weights = self.values(pairs.iter().map(|[_, weight]| *weight))?;
        Ok(call_or_constant(
            Function::Divide,
            vec![balanced_tree(Function::Add, weighed), balanced_tree(Function::Add, weights)],
        ))
    }

    /// Records that the filter uses a field's fuzzy term, and replaces the term's name with its shape if that is bound.
    fn bind_fuzzy_term(&mut self, value: &Value, term: &mut Value) -> Result<()> {
        let (Value::Field(step), Value::Constant(name)) = (value, &*term) else {
            return Err(Error::invalid(
                "a term's name is one of a field's; for what is computed, give a shape, as trapezoid(a, b, c, d)",
            ));
        };
        let path = display_path(&self.steps, *step);
        let name = name.to_string();
        if let Some(bound) = self.context.terms.iter().find(|bound| bound.path == path && bound.name == name) {
            *term = Value::Constant(Uncertain::Trapezoid(bound.shape).into());
        }
        self.fuzzy_terms.push((*step, name.into()));
        Ok(())
    }
}
