//! What a match is, by example.

use super::outcome_of;

#[track_caller]
fn check(known: &str, query: &str, event: &str, expected: &[&str]) {
    assert_eq!(outcome_of(known, query, event).unwrap_or_default(), expected, "{query} on {event}");
}

#[test]
fn what_the_knowledge_already_satisfies_fires_only_for_events_about_it() {
    for query in
        ["ASK { ?x a :Unit }", "ASK { [] a :Unit }", "ASK { :a a :Unit }", "ASK { ?x a :Unit OPTIONAL { ?x :p ?y } }"]
    {
        check(":a a :Unit .", query, ":b :says :a .", &[]);
        check(":a a :Unit .", query, ":a :says :b .", &["event"]);
    }
}

#[test]
fn a_constant_object_is_no_witness_but_a_variable_object_is() {
    check(":a :in :b .", "ASK { ?x :in :b }", ":b :says 1 .", &[]);
    check(":a :in :b .", "ASK { ?x :in ?y FILTER(?y = :b) }", ":b :says 1 .", &["event"]);
}

#[test]
fn restating_a_known_triple_is_news_about_its_subject() {
    check(":a :p 1 .", "SELECT ?v { ?x :p ?v }", ":a :p 1 .", &["1"]);
}

#[test]
fn a_constant_subject_counts_only_for_the_solutions_that_matched_it() {
    check(":a :p 1 . :b :p 2 .", "SELECT ?v { { :a :p ?v } UNION { :b :p ?v } }", ":a :says 0 .", &["1"]);
}

#[test]
fn duplicates_are_kept_and_modifiers_apply_to_the_solutions_that_count() {
    let known = ":old :p 1, 9 .";
    let event = ":a :p 1 . :b :p 1, 2 .";
    check(known, "SELECT ?v { ?x :p ?v }", event, &["1", "1", "2"]);
    check(known, "SELECT DISTINCT ?v { [] :p ?v }", event, &["1", "2"]);
    check(known, "SELECT (SUM(?v) AS ?sum) { ?x :p ?v }", event, &["4"]);
    check(known, "SELECT ?v { ?x :p ?v } ORDER BY DESC(?v) LIMIT 1", event, &["2"]);
    check(known, "SELECT ?x { ?x :p ?v } GROUP BY ?x HAVING(COUNT(*) > 1)", event, &["b"]);
    check(known, "SELECT ?x { ?x :p ?v } GROUP BY ?x HAVING(COUNT(*) > 2)", event, &[]);
    check(known, "SELECT (COUNT(*) AS ?n) { ?x :p ?v }", ":a :q 1 .", &[]);
}

#[test]
fn construct_builds_from_the_solutions_that_count_and_describe_is_ask() {
    check(":old :p :z .", "CONSTRUCT { ?y :q ?x } WHERE { ?x :p ?y }", ":a :p :b .", &["b q a"]);
    check(":old :p :z .", "CONSTRUCT WHERE { ?x :p ?y }", ":a :p :b .", &["a p b"]);
    check("", "DESCRIBE ?x { ?x :p ?y }", ":a :p :b .", &["event"]);
}

#[test]
fn an_event_that_takes_a_solution_away_can_give_another() {
    let query =
        "SELECT ?x { ?x a :Post FILTER NOT EXISTS { ?x :has ?need FILTER NOT EXISTS { ?truck :brings ?need } } }";
    check(":p a :Post ; :has :fuel . :q a :Post .", query, ":t :brings :fuel .", &["p"]);
}

#[test]
fn a_solution_that_the_knowledge_has_by_another_branch_is_not_new() {
    let known = ":a :p :b . :r owl:inverseOf :q .";
    check(known, "SELECT ?x { { ?x :p [] } UNION { ?x :q [] } }", ":c :r :a .", &["a"]);
    check(known, "SELECT ?x { { ?x :p :b } UNION { ?x :q :c } }", ":c :r :a .", &[]);
}

#[test]
fn a_subquery_counts_over_knowledge_and_event_together() {
    let query = "SELECT ?n { { SELECT (COUNT(*) AS ?n) { ?x a :Unit } } FILTER(?n > 1) }";
    check(":a a :Unit .", query, ":b a :Unit .", &["2"]);
    check(":a a :Unit . :b a :Unit .", query, ":c a :Other .", &[]);
}

#[test]
fn numbers_compare_by_value_across_their_types() {
    for value in ["5", "5.0", "5e0", "'05'^^xsd:int", "'5'^^xsd:float"] {
        check("", "ASK { ?x :p ?v FILTER(?v = 5) }", &format!(":a :p {value} ."), &["event"]);
        check("", "ASK { ?x :p ?v FILTER(?v > 5) }", &format!(":a :p {value} ."), &[]);
    }
    check("", "ASK { ?x :p ?v FILTER(?v = 5) }", ":a :p '5' .", &[]);
}

#[test]
fn times_can_be_added_to_and_mixed_types_sorted() {
    let event = ":a :at '2001-01-01T00:00:00Z'^^xsd:dateTime .";
    check(
        "",
        "ASK { ?x :at ?t FILTER(?t + 'PT1H'^^xsd:dayTimeDuration < NOW() + 'PT1H'^^xsd:duration) }",
        event,
        &["event"],
    );
    let mixed: Vec<_> =
        (0..40).flat_map(|n| [format!("{n}"), format!("'{n}'"), format!("'P{n}D'^^xsd:duration")]).collect();
    check("", "SELECT ?v { ?x :p ?v } ORDER BY ?v LIMIT 1", &format!(":a :p {} .", mixed.join(",")), &["0"]);
}

#[test]
fn values_after_the_clause_narrow_it() {
    check("", "SELECT ?x { ?x :p ?y } VALUES ?y { :b :c }", ":a :p :b . :d :p :e .", &["a"]);
}

#[test]
fn a_decimal_with_too_many_digits_is_rounded_and_is_no_error() {
    let event = ":a :km 100 ; :h 3 ; :ratio 0.1234567890123456789012 ; :serial 99999999999999999999999 .";
    for condition in ["?k / ?h * 0.62 > 20", "1000 / (1 / ?h) > 2999", "?r > 0.1", "?s > 99999999999999999999"] {
        for rest in ["", "OPTIONAL { ?x :q ?y }"] {
            let query = format!("ASK {{ ?x :km ?k ; :h ?h ; :ratio ?r ; :serial ?s {rest} FILTER({condition}) }}");
            check("", &query, event, &["event"]);
        }
    }
}

#[test]
fn group_concat_joins_any_terms() {
    check("", "SELECT (GROUP_CONCAT(?x) AS ?a) (GROUP_CONCAT(?v) AS ?b) { ?x :p ?v }", ":e :p 1 .", &["e 1"]);
}
