//! A call of a function by its name, as a value of the tree.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::Lowering;
use super::constants::read;
use crate::engine::filter::tokens::XQUERY_QUOTE;
use crate::engine::filter::tree::{Value, show};
use crate::engine::scalar::{Function, Scalar, Type, Uncertain};
use crate::model::{Aspect, Error, Result, excerpt, suggestion};

const TAXONOMY: [&str; 3] = ["is_a", "is_direct", "is_above"];
/// These are no [`Function`], and are written in terms of others.
const SPELT_OUT: [&str; 5] = ["now", "coalesce", "product", "weighted", "triangle"];

pub(super) struct Call<'a> {
    /// In lower case.
    pub name: String,
    /// It comes from XQuery, which has some functions that SQL cannot spell.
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

    pub fn is_of_taxonomy(&self) -> bool {
        TAXONOMY.contains(&self.name.as_str())
    }
}

/// A call on constant numbers, or one that makes a constant place, is made once, here. Others keep their arguments to be checked.
pub(super) fn called(function: Function, arguments: Vec<Value>) -> Value {
    let constants: Option<Vec<_>> = arguments.iter().map(Value::constant).collect();
    let is_foldable = matches!(function, Function::Negate | Function::Point | Function::Buffer)
        || constants.iter().flatten().all(|value| value.kind() == Type::Number);
    match constants
        .filter(|_| is_foldable && function != Function::Like)
        .and_then(|constants| function.apply(&constants))
    {
        Some(value) => Value::Constant(value),
        None => {
            // Reading a place anew for each event would cost more than using it.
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

/// As a tree of even depth, so that a long list does not make a deep one.
fn folded(function: Function, mut values: Vec<Value>) -> Value {
    match values.len() {
        0 | 1 => values.pop().unwrap_or(Value::Null),
        length => {
            let right = values.split_off(length / 2);
            called(function, vec![folded(function, values), folded(function, right)])
        }
    }
}

impl Lowering<'_> {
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
            ("coalesce", [_, ..]) => return Ok(Value::Coalesce(arguments.into())),
            ("least" | "min", [_, _, ..]) => return Ok(folded(Function::Least, arguments)),
            ("greatest" | "max", [_, _, ..]) => return Ok(folded(Function::Greatest, arguments)),
            ("product", [_, _, ..]) => return Ok(folded(Function::Multiply, arguments)),
            ("possibly" | "necessarily", [value, term @ Value::Constant(Scalar::Text(_))]) => {
                self.bind(value, term)?;
                name
            }
            ("true" | "false", []) if is_xquery => return Ok(Value::Constant(Scalar::Boolean(name == "true"))),
            ("date" | "datetime", [Value::Constant(text)]) if is_xquery => return read(&text.to_string(), Type::Time),
            ("daytimeduration" | "yearmonthduration", [Value::Constant(text)]) if is_xquery => {
                return read(&text.to_string(), Type::Duration);
            }
            ("substring", _) => "substr",
            ("ceiling", _) => "ceil",
            _ => name,
        };
        match Function::named(name) {
            Some(function) if function.takes(arguments.len()) => Ok(called(function, arguments)),
            Some(function) => {
                let parameters = function.parameters().iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
                Err(Error::invalid(format!("{name} takes ({parameters}), and is given {} arguments", arguments.len())))
            }
            None => {
                let known = TAXONOMY.into_iter().chain(SPELT_OUT).chain(Aspect::ALL.map(Aspect::name));
                Err(Error::invalid(format!(
                    "the function `{}` is unknown, or takes other arguments; {}",
                    excerpt(name, 60),
                    suggestion(name, known.chain(Function::ALL.iter().rev().map(|function| function.name())))
                )))
            }
        }
    }

    /// The mean of degrees, each by the weight that follows it.
    fn weighted(&mut self, written: &[&Expr]) -> Result<Value> {
        let (pairs @ [_, ..], []) = written.as_chunks::<2>() else {
            return Err(Error::invalid("weighted takes pairs of a degree and its weight"));
        };
        let weighed =
            pairs.iter().map(|pair| Ok(called(Function::Multiply, self.values(*pair)?))).collect::<Result<_>>()?;
        let weights = self.values(pairs.iter().map(|[_, weight]| *weight))?;
        Ok(called(Function::Divide, vec![folded(Function::Add, weighed), folded(Function::Add, weights)]))
    }

    /// Notes that a field's term is named, and puts its shape in the place of its name once that is bound.
    fn bind(&mut self, value: &Value, term: &mut Value) -> Result<()> {
        let (Value::Field(step), Value::Constant(name)) = (value, &*term) else {
            return Err(Error::invalid(
                "a term's name is one of a field's; for what is computed, give a shape, as trapezoid(a, b, c, d)",
            ));
        };
        let path = show(&self.steps, *step);
        let name = name.to_string();
        if let Some(bound) = self.scope.terms.iter().find(|bound| bound.path == path && bound.name == name) {
            *term = Value::Constant(Uncertain::Trapezoid(bound.shape).into());
        }
        self.terms.push((*step, name.into()));
        Ok(())
    }
}
