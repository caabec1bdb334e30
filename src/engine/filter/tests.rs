//! Tests that need no registry. What filters mean is tested in `routing`.

use super::*;
use crate::engine::budget;
use crate::engine::scalar::Function;
use crate::engine::testing::knowledge;
use crate::model::Limits;

fn context() -> ParseContext<'static> {
    ParseContext::plain(&Limits::DEFAULT)
}

fn refusal(text: &str) -> String {
    SubscriptionFilter::parse(text, context()).err().unwrap_or_else(|| panic!("{text} is taken")).detail
}

/// Conditions that must be true. Each function of the table in `scalar/function.rs` needs at least one.
const FUNCTION_EXAMPLES: &[&str] = &[
    "eq(1, 1.0) AND ne(1, 2)",
    "lt(1, 2) AND le(2, 2) AND gt(2, 1) AND ge(2, 2)",
    "add(1, 2) = 3",
    "subtract(1, 2) = negate(1)",
    "multiply(2, 3) = 6",
    "divide(3, 2) = 1.5",
    "mod(7, 4) = 3",
    "abs(-2) = 2",
    "round(1.25, 1) = 1.3",
    "floor(1.5) = 1",
    "ceil(1.5) = 2",
    "least(1, 2) = 1",
    "greatest(1, 2) = 2",
    "concat('a', 'b') = 'ab'",
    "lower('Fiat') = 'fiat'",
    "upper('Fiat') = 'FIAT'",
    "trim(' Fiat ') = 'Fiat'",
    "length('Fiat') = 4",
    "substr('Fiat', 2, 2) = 'ia'",
    "like('Fiat', 'F%')",
    "contains('Fiat', 'ia')",
    "starts_with('Fiat', 'Fi')",
    "ends_with('Fiat', 'at')",
    "extract(YEAR FROM epoch(0)) = 1970",
    "distance_km(point(0, 0), point(1, 0)) BETWEEN 111 AND 112",
    "distance_mi(point(0, 0), point(1, 0)) BETWEEN 69 AND 70",
    "within(point(0.01, 0), buffer_km(point(0, 0), 5))",
    "intersects(point(0.01, 0), buffer_km(point(0, 0), 5))",
    "possibly(25, trapezoid(20, 30, 40, 50)) = 0.5",
    "necessarily(35, trapezoid(20, 30, 40, 50)) = 1",
    "probability(normal(0, 1), -1, 1) BETWEEN 0.68 AND 0.69",
];

#[test]
fn each_function_has_an_example_that_holds() {
    let knowledge = knowledge(&[]);
    let no_event = EvalContext::new(&knowledge, Availability::Absent, None);
    for example in FUNCTION_EXAMPLES {
        let filter = Filter::parse(example, context()).unwrap_or_else(|error| panic!("{example}: {error}"));
        assert!(budget::run(&mut 100_000, || filter.allows(&no_event)).is_ok_and(|holds| holds), "{example}");
    }
    let words: Vec<_> = FUNCTION_EXAMPLES.iter().flat_map(|example| example.split(['(', ' '])).collect();
    for function in Function::ALL {
        assert!(words.contains(&function.name()), "add an example of `{}` to FUNCTION_EXAMPLES", function.name());
    }
}

#[test]
fn a_cast_is_refused_with_what_to_write_instead() {
    for text in ["CAST(a AS INT) > 1", "a::int > 1", "SHOW (try_cast(a AS INT) AS b)"] {
        assert!(refusal(text).contains("there is no CAST"), "{text}: {}", refusal(text));
    }
    for text in ["PATTERN (A) DEFINE A AS CAST(A.n AS INT) > 1", "MEASURES SUM(CAST(n AS INT)) AS m PATTERN (A)"] {
        let error = MatchRecognize::parse(text, context()).err().unwrap();
        assert!(error.detail.contains("there is no CAST"), "{text}: {error}");
    }
    Filter::parse("cast = 'large'", context()).unwrap();
}

#[test]
fn the_concepts_that_a_filter_names_include_those_inside_a_case() {
    let filter =
        Filter::parse("abs(CASE WHEN is_a(x, 'Missile') THEN 1 END) = 1 AND is_a(x, 'Ship')", context()).unwrap();
    assert_eq!(filter.concept_names(), ["Ship", "Missile"]);
}

#[test]
fn what_xquery_leaves_open_takes_the_rest_of_the_text() {
    for open in ["(: ", "“a", "‘a"] {
        let text = format!("for $x in doc('v') where $x/a = {} return $x", open.repeat(10_000));
        assert!(refusal(&text).contains("`return` is missing"), "{open}");
    }
    assert!(refusal("for $x in doc('v') return $x (: open").contains("goes beyond"));
}
