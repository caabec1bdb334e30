//! Splits a query into its WHERE clause and its solution modifiers.
//!
//! The matcher finds a clause's solutions by its own means, and shares them among subscriptions. It then puts them into
//! each subscription's modifiers (the projection, grouping, ORDER BY and so on) as a VALUES table.

use oxigraph::model::NamedNode;
use spargebra::Query;
use spargebra::algebra::GraphPattern;
use spargebra::term::NamedNodePattern;

use super::parse::{parse_checked, pattern_mut};
use super::precheck;
use super::walk::NodeMut;
use crate::model::{ErrorKind, Limits, Result};

/// The algebra does not say where a WHERE clause ends: its last BIND looks like a SELECT's `AS`.
/// So the clause is parsed inside a GRAPH of this name.
const WHERE_MARK: &str = "urn:infod:where";

/// A query taken apart at its WHERE clause.
pub struct SplitQuery {
    /// The clause, joined with any VALUES that follow it, unless grouping stands between them.
    pub where_clause: GraphPattern,
    pub modifiers: Modifiers,
}

/// What a query does with the solutions of its WHERE clause: the query, with a placeholder for the clause.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Modifiers(Query);

impl Modifiers {
    /// The query with the placeholder, for reading its form and its template.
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

/// As [`parse`](super::parse()), with the query taken apart.
pub fn parse_split(text: &str, limits: &Limits) -> Result<SplitQuery> {
    let checked = precheck::check(text, limits)?;
    let marked = checked.where_clause.clone().map(|braces| {
        let before = &checked.text[..braces.start];
        let clause = &checked.text[braces.clone()];
        let after = &checked.text[braces.end..];
        parse_checked(&format!("{before}{{GRAPH <{WHERE_MARK}> {clause}}}{after}"), &checked)
    });
    let mut query = match marked {
        Some(Ok(query)) => query,
        // Without the mark the query might be just within the limit, but its clause could then not be located, so the
        // error stands.
        Some(Err(error)) if error.kind == ErrorKind::OverLimit => return Err(error),
        // The mark does not fit `CONSTRUCT WHERE`, nor a query without the clause, and neither needs it. Any other
        // error is found again, at its place in the user's own text.
        _ => parse_checked(&checked.text, &checked)?,
    };
    let mark = GraphPattern::Graph { name: NamedNode::new_unchecked(WHERE_MARK).into(), inner: Box::default() };
    let mut where_clause = std::mem::replace(find_where(pattern_mut(&mut query)), mark);
    let clause = match &mut where_clause {
        GraphPattern::Join { left, .. } => left,
        whole => whole,
    };
    if let GraphPattern::Graph { inner, .. } = clause {
        *clause = std::mem::take(inner);
    }
    Ok(SplitQuery { where_clause, modifiers: Modifiers(query) })
}

fn is_mark(pattern: &GraphPattern) -> bool {
    matches!(pattern, GraphPattern::Graph { name: NamedNodePattern::NamedNode(name), .. } if name.as_str() == WHERE_MARK)
}

/// Descends through the solution modifiers to the clause. Each modifier has the rest as its first child.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::QUERY_PREFIXES;

    fn split(query: &str) -> Result<SplitQuery> {
        parse_split(&format!("{QUERY_PREFIXES}{query}"), &Limits::DEFAULT)
    }

    #[test]
    fn a_name_that_ends_in_construct_begins_no_template() {
        for head in
            ["SELECT ?construct", "DESCRIBE :construct", "DESCRIBE :re-construct", "construct { ?construct :q ?o }"]
        {
            let clause = split(&format!("{head} {{ ?construct :p+ ?o FILTER(?o > 1) }}")).unwrap().where_clause;
            assert!(matches!(clause, GraphPattern::Filter { .. }), "{head}: {clause}");
        }
    }

    #[test]
    fn a_clause_at_the_limit_of_depth_is_found_or_refused() {
        for length in 505..515 {
            match split(&format!("SELECT * {{ ?s {} ?o }}", vec![":p"; length].join("|"))) {
                Ok(split) => assert!(matches!(split.where_clause, GraphPattern::Path { .. }), "{length}"),
                Err(error) => assert!(error.kind == ErrorKind::OverLimit, "{error}"),
            }
        }
    }
}
