//! Tests that an overrun stops the costly subscription, and spares the others.

use super::*;

const LIMITS: Limits = Limits { subscription_budget: 20_000, owner_budget: 70_000, ..Limits::DEFAULT };

fn failures(queries: &[(&str, &str)]) -> Vec<Option<String>> {
    let mut index = QueryIndex::default();
    for (key, (owner, query)) in queries.iter().enumerate() {
        index.insert(&entry(key, owner, query));
    }
    let event: String = (0..60).map(|n| format!(":a{n} a :Common ; :p {n} . ")).collect();
    let event = entailed(&knowledge(&[]), &(event + ":b a :Rare ; :p 1 ."));
    let owners: Vec<_> = queries.iter().map(|(owner, _)| owner.parse().unwrap()).collect();
    let found = index.matches(
        &event,
        now(),
        &LIMITS,
        Eligibility { scopes: &[EventScope::ALL], admit: &|key| owners.get(key.0 as usize) },
    );
    assert_eq!(found.len(), queries.len());
    found.into_iter().map(|(_, outcome)| outcome.err()).collect()
}

#[test]
fn an_overrun_fails_no_other_subscription_even_of_the_same_shape() {
    let product = |class| format!("SELECT * {{ ?a a :{class} . ?b a :{class} . ?c a :{class} . ?d a :{class} }}");
    let found =
        failures(&[("greedy", &product("Common")), ("modest", &product("Rare")), ("greedy", "ASK { ?a :p 1 }")]);
    assert!(found[0].as_ref().unwrap().contains("--subscription-budget"));
    assert_eq!(found[1..], [None, None]);
}

#[test]
fn work_that_reads_no_triple_is_stopped_too() {
    let tables: String = (0..12).map(|n| format!("VALUES ?v{n} {{ 1 2 3 4 5 6 7 8 }} ")).collect();
    let found = failures(&[("greedy", &format!("SELECT (COUNT(*) AS ?n) {{ ?a a :Rare {tables} }}"))]);
    assert!(found[0].is_some());
}

#[test]
fn an_owner_has_one_budget_for_all_subscriptions() {
    let queries: Vec<_> =
        (0..6).map(|n| format!("ASK {{ ?a :p ?x . ?b :p ?y . ?c :p ?z FILTER(?x + ?y + ?z < -{n}) }}")).collect();
    let mut all: Vec<_> = queries.iter().map(|query| ("greedy", query.as_str())).collect();
    all.push(("modest", "SELECT ?a { ?a a :Rare }"));
    let found = failures(&all);
    assert!(found[5].as_ref().unwrap().contains("--owner-budget"), "{found:?}");
    assert_eq!(found[6], None);
}

#[test]
fn one_solution_settles_an_ask_however_many_there_are() {
    assert_eq!(failures(&[("owner", "ASK { ?a :p ?w . ?b :p ?x . ?c :p ?y . ?d :p ?z }")]), [None]);
}
