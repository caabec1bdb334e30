//! From a user's text to algebra that is safe to keep and evaluate.

use std::sync::LazyLock;

use oxigraph::model::{NamedNode, Term};
use regex::Regex;
use spargebra::algebra::{Expression, Function, GraphPattern};
use spargebra::term::NamedNodePattern;
use spargebra::{Query, SparqlParser, SparqlSyntaxError};

use super::functions::{FUNCTIONS, is_public};
use super::geo;
use super::guard::{self, Checked};
use super::size::Size;
use super::strings::check_regex;
use super::walk::{Node, NodeMut};
use crate::graph::vocabulary::{XSD, show};
use crate::model::{Error, Limits, Result, excerpt};

/// The algebra does not say where a WHERE clause ends: its last BIND looks like a SELECT's `AS`.
/// So the clause is parsed inside a GRAPH of this name.
const WHERE_MARK: &str = "urn:infod:where";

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

/// What the parser lists among the tokens that it expected, and what that means.
const FAULTS: [(&str, &str); 7] = [
    ("Prefix not found", "a prefix is not declared; add a PREFIX line for it"),
    ("IRI parsing failed", "an IRI is malformed, or relative without a BASE"),
    ("variable that is unbound", "a selected variable is neither grouped nor aggregated"),
    ("Duplicated variable", "a variable is selected twice"),
    ("with GROUP BY", "only a SELECT that names its variables can group; in ASK or CONSTRUCT, group in a subquery"),
    ("existing variable", "a variable that has a value already is bound again"),
    ("VALUES clause", "a VALUES names each variable once, and has a value or UNDEF for each in every row"),
];

/// A query taken apart at its WHERE clause.
pub struct Split {
    /// With the VALUES that follow it, unless grouping stands between them.
    pub where_clause: GraphPattern,
    pub modifiers: Modifiers,
}

/// What a query does with the solutions of its WHERE clause.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Modifiers(Query);

impl Modifiers {
    pub fn query(&self) -> &Query {
        &self.0
    }

    /// Whether there is nothing but a projection.
    pub fn are_plain(&self) -> bool {
        let (Query::Select { pattern, .. }
        | Query::Ask { pattern, .. }
        | Query::Construct { pattern, .. }
        | Query::Describe { pattern, .. }) = &self.0;
        matches!(pattern, GraphPattern::Project { inner, .. } if is_mark(inner))
    }

    /// The whole query, with `where_clause` in place of its own.
    pub fn applied_to(&self, where_clause: GraphPattern) -> Query {
        let mut query = self.0.clone();
        *find_where(pattern_mut(&mut query)) = where_clause;
        query
    }
}

pub fn parse(text: &str, limits: &Limits) -> Result<Query> {
    let checked = guard::check(text, limits)?;
    parse_checked(&checked.text, &checked)
}

pub fn parse_split(text: &str, limits: &Limits) -> Result<Split> {
    let checked = guard::check(text, limits)?;
    let marked = checked.where_clause.clone().and_then(|braces| {
        let (before, clause, after) =
            (&checked.text[..braces.start], &checked.text[braces.clone()], &checked.text[braces.end..]);
        parse_checked(&format!("{before}{{GRAPH <{WHERE_MARK}> {clause}}}{after}"), &checked).ok()
    });
    // The mark does not fit `CONSTRUCT WHERE`, nor a query without the clause; neither needs it.
    let mut query = marked.map_or_else(|| parse_checked(&checked.text, &checked), Ok)?;
    let mark = GraphPattern::Graph { name: NamedNode::new_unchecked(WHERE_MARK).into(), inner: Box::default() };
    let mut where_clause = std::mem::replace(find_where(pattern_mut(&mut query)), mark);
    let clause = match &mut where_clause {
        GraphPattern::Join { left, .. } => left,
        whole => whole,
    };
    if let GraphPattern::Graph { inner, .. } = clause {
        *clause = std::mem::take(inner);
    }
    Ok(Split { where_clause, modifiers: Modifiers(query) })
}

pub fn pattern_mut(query: &mut Query) -> &mut GraphPattern {
    let (Query::Select { pattern, .. }
    | Query::Ask { pattern, .. }
    | Query::Construct { pattern, .. }
    | Query::Describe { pattern, .. }) = query;
    pattern
}

fn is_mark(pattern: &GraphPattern) -> bool {
    matches!(pattern, GraphPattern::Graph { name: NamedNodePattern::NamedNode(name), .. } if name.as_str() == WHERE_MARK)
}

/// Goes down through the solution modifiers, each of which has the rest as its first child.
fn find_where(pattern: &mut GraphPattern) -> &mut GraphPattern {
    let is_clause = |pattern: &GraphPattern| {
        is_mark(pattern) || matches!(pattern, GraphPattern::Bgp { .. } | GraphPattern::Values { .. })
    };
    if is_clause(pattern) || matches!(&*pattern, GraphPattern::Join { left, .. } if is_clause(left)) {
        return pattern;
    }
    match NodeMut::Pattern(pattern).children().into_iter().next() {
        Some(NodeMut::Pattern(inner)) => find_where(inner),
        _ => unreachable!("a solution modifier has a pattern to modify"),
    }
}

fn parse_checked(text: &str, checked: &Checked) -> Result<Query> {
    // The parser recurses by bracket; walking and dropping what it builds recurse by token.
    let stack = (1 << 20) + checked.depth * (64 << 10) + checked.tokens * (2 << 10);
    stacker::maybe_grow(stack, stack, || {
        let mut query = SparqlParser::new().parse_query(text).map_err(|error| syntax_error(&error, text))?;
        if query.dataset().is_some() {
            return Err(Error::invalid(
                "FROM is refused: there is one graph to query, and nothing that a query names is fetched",
            ));
        }
        let pattern = pattern_mut(&mut query);
        Size::check(pattern)?;
        Node::Pattern(pattern).descendants().try_for_each(check_node)?;
        Ok(query)
    })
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
                     casts such as xsd:integer, GeoSPARQL's, and those of filters under <{FUNCTIONS}>"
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

/// Refuses the functions that give another value each time, in a place that is evaluated more than once.
pub fn refuse_chance(pattern: &GraphPattern, place: &str) -> Result<()> {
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

/// Rewords the parser's error, which gives a place and every token that could have stood there.
fn syntax_error(error: &SparqlSyntaxError, text: &str) -> Error {
    static PARTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)error at (\d+):(\d+): expected (.*)").expect("a valid pattern"));
    let message = error.to_string();
    let Some((_, [line, column, expected])) = PARTS.captures(&message).map(|parts| parts.extract()) else {
        return Error::unreadable(format!("not valid SPARQL: {message}"));
    };
    let index = |number: &str| number.parse::<usize>().unwrap_or(1).saturating_sub(1);
    let row = text.split('\n').nth(index(line)).unwrap_or_default();
    let at = row.char_indices().nth(index(column)).map_or(row.len(), |(offset, _)| offset);
    let start = row[..at]
        .trim_end()
        .rfind([' ', '\t'])
        .map_or(0, |space| space + 1)
        .max(row.floor_char_boundary(at.saturating_sub(40)));
    let near = excerpt(row[start..].trim(), 60);
    let what = if let Some((_, meaning)) = FAULTS.iter().find(|(fault, _)| expected.contains(fault)) {
        (*meaning).to_owned()
    } else if expected == "[_]" && !text.trim().is_empty() {
        "something before this is not allowed, such as a variable that is bound again".to_owned()
    } else if expected.contains("CONSTRUCT") || text.trim().is_empty() {
        "expected one ASK, SELECT, CONSTRUCT or DESCRIBE; there are no updates".to_owned()
    } else if expected.len() <= 160 {
        format!("expected {expected}")
    } else if at == row.len() && index(line) + 1 >= text.trim_end().split('\n').count() {
        "the query ends too early; a bracket may be missing".to_owned()
    } else {
        "this is not expected here".to_owned()
    };
    Error::unreadable(format!("line {line}, column {column}, near `{near}`: not valid SPARQL: {what}"))
}
