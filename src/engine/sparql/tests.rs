//! What expressions give, both in a query and on their own as in a rule.

use oxigraph::model::Term;
use spargebra::algebra::GraphPattern;

use super::walk::Node;
use super::{Evaluator, Expression, parse, pattern_mut};
use crate::engine::graph::{HashedTerm, Layer, ScratchTerms};
use crate::engine::testing::{QUERY_PREFIXES, statements};
use crate::model::{Limits, now};

fn term(turtle: &str) -> Term {
    statements(&format!(":s :p {turtle} .")).iter().next().unwrap()[2].term().clone()
}

/// The first column of a query's results.
fn selected(query: &str) -> Vec<Option<Term>> {
    let query = parse(&format!("{QUERY_PREFIXES}{query}"), &Limits::DEFAULT).unwrap();
    let mut found = Vec::new();
    let selected = Evaluator::at(now()).select(query, Layer::bottom().view(), |row| {
        found.push(row[0].as_ref().map(|value| value.term().clone()));
        true
    });
    selected.unwrap();
    found
}

/// Asserts what an expression gives with `?a` and `?b` bound to `values`. An empty `expected` stands for an error.
#[track_caller]
fn gives(values: [&str; 2], expression: &str, expected: &str) {
    let expected = (!expected.is_empty()).then(|| term(expected));
    let query = format!("SELECT ?it {{ VALUES (?a ?b) {{ ({}) }} BIND({expression} AS ?it) }}", values.join(" "));
    assert_eq!(selected(&query), std::slice::from_ref(&expected), "{expression} in a query");

    let mut query = parse(&format!("{QUERY_PREFIXES}{query}"), &Limits::DEFAULT).unwrap();
    let alone = Node::Pattern(pattern_mut(&mut query)).patterns().find_map(|pattern| {
        let GraphPattern::Extend { expression, .. } = pattern else { return None };
        Some(Expression::for_binding(expression, |variable| "ab".find(variable.as_str()).map(|slot| slot as u16)))
    });
    let layer = Layer::bottom();
    let terms = ScratchTerms::new(layer.view());
    let bindings = values.map(|value| Some(terms.intern(HashedTerm::new(term(value)))));
    assert_eq!(alone.unwrap().value(&Evaluator::at(now()), &terms, &bindings), expected, "{expression} alone");
}

#[test]
fn false_is_less_than_true_and_unlike_values_have_no_order() {
    for (comparison, expected) in [
        ("false < true", "true"),
        ("?a < ?b", "true"),
        ("?a >= ?b", "false"),
        ("?b > false", "true"),
        ("?b < ?b", "false"),
        ("?b <= true", "true"),
        ("(1 < 2) > isBlank(?a)", "true"),
        ("?b < 2", ""),
    ] {
        gives(["false", "true"], comparison, expected);
    }
    for (comparison, expected) in [("?a < ?b", "true"), ("COALESCE(?a) >= ?b", "false"), ("?a < true", "")] {
        gives(["1", "2"], comparison, expected);
    }
}

#[test]
fn a_literal_is_seen_as_written_and_computed_with_by_value() {
    for (expression, expected) in [
        ("STR(?a)", "'007'"),
        ("STR(?b)", "'1.50'"),
        ("STR(1.50)", "'1.50'"),
        ("STR(-1.50)", "'-1.50'"),
        ("STR(?a + 0)", "'7'"),
        ("xsd:string(?a)", "'7'"),
        ("DATATYPE(?a)", "xsd:int"),
        ("DATATYPE(?a + 1)", "xsd:integer"),
        ("DATATYPE(:iri)", ""),
        ("?a", "'007'^^xsd:int"),
        ("COALESCE(?missing, ?b)", "1.50"),
        ("IF(?a, ?a, ?b + 1)", "'007'^^xsd:int"),
        ("STR(IF(?a > 9, ?a, ?b))", "'1.50'"),
        ("STRDT('01', xsd:byte)", "'01'^^xsd:byte"),
        ("STRDT(STR(?a), xsd:byte) + 1", "8"),
        ("sameTerm(?a, 7)", "false"),
        ("sameTerm(?a, '007'^^xsd:int)", "true"),
        ("sameTerm(?a + 0, 7)", "true"),
        ("STR(?a) = '007' && ?a = 7 && ?a > ?b && isNumeric(?a) && ?a IN (6, 7.0)", "true"),
    ] {
        gives(["'007'^^xsd:int", "1.50"], expression, expected);
    }
    let long = "123456789012345678901234567890";
    gives([long, "1"], &format!("STR(?a) = '{long}' && ?a > ?b"), "true");
}

#[test]
fn aggregates_keep_the_spelling_of_what_they_pick() {
    for (aggregate, expected) in [
        ("MIN(?v)", "'007'^^xsd:int"),
        ("MAX(?v)", "10.50"),
        ("SAMPLE(?v)", "'007'^^xsd:int"),
        ("GROUP_CONCAT(?v)", "'007 10.50'"),
        ("CONCAT(STR(SUM(?v)), ' ', STR(COUNT(?v)), ' ', STR(MIN(?v)))", "'17.5 2 007'"),
    ] {
        let query = format!("SELECT ({aggregate} AS ?it) {{ VALUES ?v {{ '007'^^xsd:int 10.50 }} }}");
        assert_eq!(selected(&query), [Some(term(expected))], "{aggregate}");
    }
}

#[test]
fn a_time_without_a_zone_is_in_utc() {
    for (day, datatype) in [("2030-01-01T", "dateTime"), ("", "time")] {
        let time = |text: &str| format!("'{day}{text}'^^xsd:{datatype}");
        let noon = time("12:00:00");
        let earlier = time("13:00:00+02:00");
        let same = time("14:00:00+02:00");
        for holds in [
            "?a > ?b && ?b <= ?a && ?a != ?b".to_owned(),
            format!("?a = {same} && ?a >= {same} && !(?a < {same}) && COALESCE(?a) > {earlier}"),
            format!("?a IN ({earlier}, 5, {same}) && ?b NOT IN ({noon})"),
            "?a - ?b = 'PT1H'^^xsd:dayTimeDuration && ?b + 'PT1H'^^xsd:dayTimeDuration = ?a".to_owned(),
            format!("TZ(?a) = '' && STR(?a) = '{day}12:00:00' && ?a > ?b"),
        ] {
            gives([&noon, &earlier], &holds, "true");
        }
        let values = format!("{{ VALUES ?v {{ {noon} {earlier} }} }}");
        for (query, expected) in [
            (format!("SELECT (MIN(?v) AS ?it) {values}"), &earlier),
            (format!("SELECT (MAX(?v) AS ?it) {values}"), &noon),
            (format!("SELECT ?v {values} ORDER BY ?v LIMIT 1"), &earlier),
        ] {
            assert_eq!(selected(&query), [Some(term(expected))], "{query}");
        }
    }
}

#[test]
fn a_date_with_a_zone_and_without_one_are_ordered_in_utc_but_not_known_to_be_equal() {
    let dates = ["'2030-01-01'^^xsd:date", "'2030-01-01Z'^^xsd:date"];
    gives(dates, "?a <= ?b && ?a >= ?b && ?a > '2030-01-01+02:00'^^xsd:date", "true");
    gives(dates, "?a != ?b", "");
    gives(dates, "?a != '2030-01-02Z'^^xsd:date", "true");
}

#[test]
fn infinity_is_a_number() {
    let ends = ["'INF'^^xsd:double", "'-INF'^^xsd:float"];
    gives(ends, "?a > 1e308 && ?b < -1e308 && ?a = -?b && ?a + 1 = ?a && isNumeric(?a)", "true");
}

#[test]
fn a_comparison_with_a_long_numeral_minds_all_its_digits() {
    let long = |last: &str| format!("12345678901234567890123456789{last}");
    let [less, own, more] = ["0", "1", "1.0000000000000000000001"].map(long);
    for holds in [
        format!("?a = {own} && ?a = 0{own}.0 && ?a != {less} && ?a != {more}"),
        format!("?a > {less} && ?a < {more} && ?a <= {own} && !(?a >= {more}) && ?a > -{more}"),
        format!("?a NOT IN ({less}, {more}) && ?a IN (1, {own}) && ?b IN ({own}, -5)"),
        format!("?b < {own} && ?b > -{own} && ?b + 1 < {own} && 'text' != {own} && 1e40 > {own}"),
    ] {
        gives([&own, "'-05'^^xsd:int"], &holds, "true");
    }
    gives([&format!("-{own}"), "0"], &format!("?a < -{less} && ?a = -{own} && ?a > -{more}"), "true");
}
