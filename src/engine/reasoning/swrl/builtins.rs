//! [SWRL's built-ins](https://www.w3.org/submissions/SWRL/#8), as SPARQL expressions.

use oxigraph::model::{Literal, Term};
use spargebra::algebra::Expression::{self, *};
use spargebra::algebra::Function;

use crate::engine::graph::vocabulary::show;
use crate::engine::sparql::InternalFunction;
use crate::model::{Error, Result};

const SWRLB: &str = "http://www.w3.org/2003/11/swrlb#";
/// The built-ins that only test their arguments.
const TESTS: [&str; 11] = [
    "notEqual",
    "lessThan",
    "lessThanOrEqual",
    "greaterThan",
    "greaterThanOrEqual",
    "stringEqualIgnoreCase",
    "contains",
    "containsIgnoreCase",
    "startsWith",
    "endsWith",
    "matches",
];

/// What a built-in says about its arguments.
pub enum Translation {
    /// A condition on all the arguments.
    Test(Expression),
    /// The first argument is this function of the others.
    Value(Expression),
    /// The first argument is each part of a text in turn. The fields are the text, and the regular expression that
    /// separates its parts.
    Tokens(Expression, Expression),
}

fn local_name(builtin: &Term) -> Option<&str> {
    if let Term::NamedNode(iri) = builtin { iri.as_str().strip_prefix(SWRLB) } else { None }
}

/// Whether the built-in cannot give its first argument a value.
pub fn is_test(builtin: &Term) -> bool {
    local_name(builtin).is_some_and(|name| TESTS.contains(&name))
}

/// Translates a call of a built-in. It fails if the built-in is unknown, or takes another number of arguments.
pub fn translate(builtin: &Term, arguments: Vec<Expression>) -> Result<Translation> {
    let name = local_name(builtin).unwrap_or_default();
    let translation = match &arguments[..] {
        [_, text, separator] if name == "tokenize" => Some(Translation::Tokens(text.clone(), separator.clone())),
        _ if is_test(builtin) => test(name, &arguments).map(Translation::Test),
        [_, operands @ ..] => number(name, operands)
            .or_else(|| text(name, operands))
            .or_else(|| time(name, operands))
            .map(Translation::Value),
        [] => None,
    };
    translation.ok_or_else(|| {
        Error::invalid(format!(
            "{} with {} arguments is not a built-in that the gateway has; it has SWRL's comparisons, \
             arithmetic and strings, and sums and differences of times",
            show(builtin),
            arguments.len()
        ))
    })
}

fn boxed(expression: &Expression) -> Box<Expression> {
    Box::new(expression.clone())
}

fn test(name: &str, arguments: &[Expression]) -> Option<Expression> {
    let call = |function| FunctionCall(function, arguments.to_vec());
    let lower = |text: &Expression| FunctionCall(Function::LCase, vec![text.clone()]);
    Some(match (name, arguments) {
        ("notEqual", [a, b]) => Not(Equal(boxed(a), boxed(b)).into()),
        ("lessThan", [a, b]) => Less(boxed(a), boxed(b)),
        ("lessThanOrEqual", [a, b]) => LessOrEqual(boxed(a), boxed(b)),
        ("greaterThan", [a, b]) => Greater(boxed(a), boxed(b)),
        ("greaterThanOrEqual", [a, b]) => GreaterOrEqual(boxed(a), boxed(b)),
        ("stringEqualIgnoreCase", [a, b]) => Equal(lower(a).into(), lower(b).into()),
        ("contains", [_, _]) => call(Function::Contains),
        ("containsIgnoreCase", [a, b]) => FunctionCall(Function::Contains, vec![lower(a), lower(b)]),
        ("startsWith", [_, _]) => call(Function::StrStarts),
        ("endsWith", [_, _]) => call(Function::StrEnds),
        ("matches", [_, _] | [_, _, _]) => call(Function::Regex),
        _ => return None,
    })
}

fn number(name: &str, operands: &[Expression]) -> Option<Expression> {
    let call = |function| FunctionCall(function, operands.to_vec());
    let fold = |operator: fn(_, _) -> Expression| operands.iter().cloned().reduce(|a, b| operator(a.into(), b.into()));
    Some(match (name, operands) {
        ("equal", [a]) => a.clone(),
        ("add", _) => fold(Add)?,
        ("multiply", _) => fold(Multiply)?,
        ("subtract", [_, _]) => fold(Subtract)?,
        ("divide", [_, _]) => fold(Divide)?,
        ("integerDivide", [_, _]) => call(InternalFunction::IntegerDivide.function()),
        ("mod", [_, _]) => call(InternalFunction::Mod.function()),
        ("pow", [_, _]) => call(InternalFunction::Pow.function()),
        ("unaryPlus", [a]) => UnaryPlus(boxed(a)),
        ("unaryMinus", [a]) => UnaryMinus(boxed(a)),
        ("abs", [_]) => call(Function::Abs),
        ("ceiling", [_]) => call(Function::Ceil),
        ("floor", [_]) => call(Function::Floor),
        ("round", [_]) => call(Function::Round),
        ("roundHalfToEven", [_] | [_, _]) => call(InternalFunction::RoundHalfToEven.function()),
        ("sin", [_]) => call(InternalFunction::Sin.function()),
        ("cos", [_]) => call(InternalFunction::Cos.function()),
        ("tan", [_]) => call(InternalFunction::Tan.function()),
        ("booleanNot", [a]) => Not(boxed(a)),
        _ => return None,
    })
}

fn text(name: &str, operands: &[Expression]) -> Option<Expression> {
    let call = |function| FunctionCall(function, operands.to_vec());
    let replace = |text, pattern: &str, with: &str| {
        FunctionCall(
            Function::Replace,
            vec![text, self::Literal::from(pattern).into(), self::Literal::from(with).into()],
        )
    };
    Some(match (name, operands) {
        ("stringConcat", _) => FunctionCall(
            Function::Concat,
            operands.iter().map(|part| FunctionCall(Function::Str, vec![part.clone()])).collect(),
        ),
        ("substring", [_, _] | [_, _, _]) => call(Function::SubStr),
        ("stringLength", [_]) => call(Function::StrLen),
        ("normalizeSpace", [a]) => replace(replace(a.clone(), "[ \t\r\n]+", " "), "^ | $", ""),
        ("upperCase", [_]) => call(Function::UCase),
        ("lowerCase", [_]) => call(Function::LCase),
        ("translate", [_, _, _]) => call(InternalFunction::Translate.function()),
        ("substringBefore", [_, _]) => call(Function::StrBefore),
        ("substringAfter", [_, _]) => call(Function::StrAfter),
        ("replace", [_, _, _] | [_, _, _, _]) => call(Function::Replace),
        _ => return None,
    })
}

/// SWRL has a name for each pair of types, where SPARQL has `+` and `-`.
fn time(name: &str, operands: &[Expression]) -> Option<Expression> {
    const SUMS: [&str; 7] = [
        "YearMonthDurations",
        "DayTimeDurations",
        "YearMonthDurationToDateTime",
        "DayTimeDurationToDateTime",
        "YearMonthDurationToDate",
        "DayTimeDurationToDate",
        "DayTimeDurationToTime",
    ];
    const DIFFERENCES: [&str; 10] = [
        "YearMonthDurations",
        "DayTimeDurations",
        "Dates",
        "Times",
        "DateTimesYieldingDayTimeDuration",
        "YearMonthDurationFromDateTime",
        "DayTimeDurationFromDateTime",
        "YearMonthDurationFromDate",
        "DayTimeDurationFromDate",
        "DayTimeDurationFromTime",
    ];
    let mut operations = [("add", &SUMS[..]), ("subtract", &DIFFERENCES[..])].into_iter();
    let (operation, _) =
        operations.find(|(verb, kinds)| name.strip_prefix(verb).is_some_and(|kind| kinds.contains(&kind)))?;
    number(operation, operands)
}
