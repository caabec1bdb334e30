//! Tests that need no registry. What filters mean is tested in `routing`.

use super::*;
use crate::model::{Limits, PropertyVocabularies};

fn scope() -> ParseContext<'static> {
    static NAMES: PropertyVocabularies = PropertyVocabularies::new();
    ParseContext { vocabulary: None, names: &NAMES, terms: &[], limits: &Limits::DEFAULT }
}

fn refusal(text: &str) -> String {
    SubscriptionFilter::parse(text, scope()).err().unwrap_or_else(|| panic!("{text} is taken")).detail
}

#[test]
fn a_cast_is_refused_with_what_to_write_instead() {
    for text in ["CAST(a AS INT) > 1", "a::int > 1", "SHOW (try_cast(a AS INT) AS b)"] {
        assert!(refusal(text).contains("there is no CAST"), "{text}: {}", refusal(text));
    }
    for text in ["PATTERN (A) DEFINE A AS CAST(A.n AS INT) > 1", "MEASURES SUM(CAST(n AS INT)) AS m PATTERN (A)"] {
        let error = MatchRecognize::parse(text, scope()).err().unwrap();
        assert!(error.detail.contains("there is no CAST"), "{text}: {error}");
    }
    Filter::parse("cast = 'large'", scope()).unwrap();
}

#[test]
fn the_concepts_that_a_filter_names_include_those_inside_a_case() {
    let filter =
        Filter::parse("abs(CASE WHEN is_a(x, 'Missile') THEN 1 END) = 1 AND is_a(x, 'Ship')", scope()).unwrap();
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
