//! Parses a user's query into algebra that is safe to keep and to evaluate.

use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, Term};
use spargebra::algebra::{Expression, Function, GraphPattern};
use spargebra::{Query, SparqlParser};

use super::functions::is_public;
use super::geo;
use super::internal_function::FUNCTION_NAMESPACE;
use super::precheck::{self, CheckedQuery};
use super::size::Size;
use super::strings::check_regex;
use super::syntax_error::{Grammar, syntax_error};
use super::walk::{Node, NodeMut};
use crate::engine::graph::vocabulary::{XSD, show};
use crate::model::{Error, Limits, Result};

/// The XML Schema datatypes that the evaluator can cast to.
const CASTS: [&str; 17] = [
    "string",
    "boolean",
    "double",
    "float",
    "integer",
    "decimal",
    "date",
    "time",
    "dateTime",
    "duration",
    "yearMonthDuration",
    "dayTimeDuration",
    "gYear",
    "gYearMonth",
    "gMonth",
    "gMonthDay",
    "gDay",
];

/// Parses a query. It refuses one that is over the limits, names something to fetch, or calls an unknown function.
pub fn parse(text: &str, limits: &Limits) -> Result<Query> {
    let checked = precheck::check(text, limits)?;
    parse_checked(&checked.text, &checked)
}

/// The pattern of a query of any form.
pub fn pattern_mut(query: &mut Query) -> &mut GraphPattern {
    let (Query::Select { pattern, .. }
    | Query::Ask { pattern, .. }
    | Query::Construct { pattern, .. }
    | Query::Describe { pattern, .. }) = query;
    pattern
}

/// Parses `text`, which must be the checked text, or at most one bracket deeper than that.
pub(super) fn parse_checked(text: &str, checked: &CheckedQuery) -> Result<Query> {
    checked.with_stack(|| {
        let mut query =
            SparqlParser::new().parse_query(text).map_err(|error| syntax_error(&error, text, Grammar::Query))?;
        if query.dataset().is_some() {
            return Err(Error::invalid(
                "FROM is refused: there is one graph to query, and nothing that a query names is fetched",
            ));
        }
        prepare(pattern_mut(&mut query))?;
        Ok(query)
    })
}

/// Refuses a pattern that is too large or cannot be evaluated, and puts it in the form that evaluation expects.
pub(super) fn prepare(pattern: &mut GraphPattern) -> Result<()> {
    Size::check(pattern)?;
    Node::Pattern(pattern).descendants().try_for_each(check_node)?;
    NodeMut::Pattern(pattern).rewrite(&mut join_sign);
    Ok(())
}

/// The parser reads `-1.50` as an operator and a number. This makes it one literal, which keeps its digits and can be
/// indexed.
fn join_sign(node: NodeMut<'_>) {
    let NodeMut::Expression(expression) = node else { return };
    let (sign, operand) = match expression {
        Expression::UnaryMinus(operand) => ("-", &**operand),
        Expression::UnaryPlus(operand) => ("+", &**operand),
        _ => return,
    };
    if let Expression::Literal(number) = operand
        && [xsd::INTEGER, xsd::DECIMAL, xsd::DOUBLE].contains(&number.datatype())
        && number.value().starts_with(|first: char| first.is_ascii_digit() || first == '.')
    {
        *expression = Literal::new_typed_literal([sign, number.value()].concat(), number.datatype()).into();
    }
}

fn check_node(node: Node<'_>) -> Result<()> {
    match node {
        Node::Pattern(GraphPattern::Service { .. }) => {
            Err(Error::invalid("SERVICE is refused: nothing that a query names is fetched"))
        }
        Node::Expression(Expression::FunctionCall(Function::Custom(name), arguments)) => {
            let is_cast = name.as_str().strip_prefix(XSD).is_some_and(|name| CASTS.contains(&name));
            let is_ours = is_public(name.as_str(), arguments.len());
            if let Some(name) = name.as_str().strip_prefix(geo::GEOF) {
                return geo::check(name, arguments);
            }
            let name = show(&Term::from(name.clone()));
            match arguments.len() {
                _ if is_ours => Ok(()),
                1 if is_cast => Ok(()),
                _ if is_cast => Err(Error::invalid(format!("the cast {name} takes one argument"))),
                _ => Err(Error::invalid(format!(
                    "the function {name} is unknown, or takes other arguments; there are those of SPARQL 1.1, \
                     casts such as xsd:integer, GeoSPARQL's, and those of filters under <{FUNCTION_NAMESPACE}>"
                ))),
            }
        }
        Node::Expression(Expression::FunctionCall(function @ (Function::Regex | Function::Replace), arguments)) => {
            let flags = arguments.get(if *function == Function::Regex { 2 } else { 3 });
            match (&arguments[1], flags) {
                (Expression::Literal(pattern), None) => check_regex(pattern.value(), ""),
                (Expression::Literal(pattern), Some(Expression::Literal(flags))) => {
                    check_regex(pattern.value(), flags.value())
                }
                _ => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// Refuses the functions that give another value each time, for a pattern that is evaluated more than once. `place`
/// says in the message what the pattern is part of.
pub fn refuse_nondeterministic(pattern: &GraphPattern, place: &str) -> Result<()> {
    for expression in Node::Pattern(pattern).expressions() {
        if let Expression::FunctionCall(
            function @ (Function::Rand | Function::Uuid | Function::StrUuid | Function::BNode),
            _,
        ) = expression
        {
            return Err(Error::invalid(format!("{function} is refused in {place}: it gives another value each time")));
        }
    }
    Ok(())
}
