//! Lowers SQL's literals: numbers, text, booleans, times and intervals.

use sqlparser::ast::{self, Expr};

use super::unsupported;
use crate::engine::filter::syntax::tokens::slot_of;
use crate::engine::filter::tree::Value;
use crate::engine::scalar::{Scalar, Type, parse_interval};
use crate::model::{Error, Result, excerpt};

/// Parses text as a constant of the given type.
pub(super) fn parse_constant(text: &str, kind: Type) -> Result<Value> {
    let value = Scalar::text(text).to(kind).map(std::borrow::Cow::into_owned);
    value.map(Value::Constant).ok_or_else(|| Error::invalid(format!("'{}' is not {kind}", excerpt(text, 60))))
}

pub(super) fn lower_constant(expression: &Expr) -> Result<Value> {
    let text_of = |expression: &Expr| match expression {
        Expr::Value(ast::ValueWithSpan {
            value: ast::Value::SingleQuotedString(text) | ast::Value::Number(text, _),
            ..
        }) => Some(text.clone()),
        _ => None,
    };
    Ok(Value::Constant(match expression {
        Expr::Value(value) => match &value.value {
            ast::Value::Null => return Ok(Value::Null),
            ast::Value::Placeholder(text) if let Some(slot) = slot_of(text) => {
                return Ok(Value::Slot(slot));
            }
            ast::Value::Boolean(value) => Scalar::Boolean(*value),
            ast::Value::SingleQuotedString(text) => Scalar::text(text.as_str()),
            ast::Value::Number(text, false) => return parse_constant(text, Type::Number),
            _ => return Err(unsupported(expression)),
        },
        Expr::TypedString(typed) => {
            let text = typed.value.value.clone().into_string().unwrap_or_default();
            return match typed.data_type {
                ast::DataType::Time(..) => parse_constant(&text, Type::TimeOfDay)
                    .or_else(|error| parse_constant(&text, Type::Time).or(Err(error))),
                _ => parse_constant(&text, Type::Time),
            };
        }
        Expr::Interval(ast::Interval { value, leading_field, last_field: None, .. }) => {
            let unit = leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
            text_of(value).and_then(|text| parse_interval(&format!("{text} {unit}"))).map(Scalar::from).ok_or_else(
                || {
                    Error::invalid(format!(
                        "`{}` is not an interval such as INTERVAL '5' MINUTE or INTERVAL '1 day 2 hours'",
                        excerpt(&expression.to_string(), 80)
                    ))
                },
            )?
        }
        _ => return Err(unsupported(expression)),
    }))
}
