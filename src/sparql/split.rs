//! A query's WHERE clause, apart from what the query does with its solutions.

use oxigraph::model::NamedNode;
use spargebra::Query;
use spargebra::algebra::GraphPattern;
use spargebra::term::NamedNodePattern;

use super::guard;
use super::parse::{parse_checked, pattern_mut};
use super::walk::NodeMut;
use crate::model::{Limits, Result};

/// The algebra does not say where a WHERE clause ends: its last BIND looks like a SELECT's `AS`.
/// So the clause is parsed inside a GRAPH of this name.
const WHERE_MARK: &str = "urn:infod:where";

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
