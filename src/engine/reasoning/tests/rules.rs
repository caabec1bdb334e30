//! SWRL and CONSTRUCT rules by example.

use super::*;
use crate::engine::testing::try_knowledge;

/// `:in(?x, ?v) ∧ builtin(arguments) → :out(?x, head)`
fn swrl(builtin: &str, arguments: &str, head: &str) -> String {
    format!(
        ":x a swrl:Variable . :v a swrl:Variable . :r a swrl:Variable .
        [] a swrl:Imp ;
          swrl:body ( [ a swrl:BuiltinAtom ; swrl:builtin swrlb:{builtin} ; swrl:arguments ({arguments}) ]
            [ a swrl:DatavaluedPropertyAtom ; swrl:propertyPredicate :in ; swrl:argument1 :x ; swrl:argument2 :v ] ) ;
          swrl:head ( [ a swrl:DatavaluedPropertyAtom ; swrl:propertyPredicate :out ; swrl:argument1 :x ; swrl:argument2 {head} ] ) ."
    )
}

#[test]
fn swrl_built_ins_compute() {
    for (builtin, operands, input, output) in [
        ("add", ":v 2 3", "1", "6"),
        ("subtract", ":v 0.5", "2", "1.5"),
        ("multiply", ":v :v", "7", "49"),
        ("integerDivide", ":v 2", "-7", "-3"),
        ("mod", ":v 4", "11", "3"),
        ("pow", ":v 10", "2", "1024"),
        ("roundHalfToEven", ":v 1", "0.25", "0.2"),
        ("stringConcat", ":v '-' 2", "'a'", "'a-2'"),
        ("substring", ":v 2 2", "'road'", "'oa'"),
        ("normalizeSpace", ":v", "'  a  b '", "'a b'"),
        ("translate", ":v 'abc' 'AB'", "'cab'", "'AB'"),
        ("replace", ":v '(a+)' '<$1>'", "'baab'", "'b<aa>b'"),
        ("tokenize", ":v ', *'", "'a, b'", "'a', 'b'"),
        (
            "addDayTimeDurationToDate",
            ":v 'P1D'^^xsd:dayTimeDuration",
            "'2030-01-31'^^xsd:date",
            "'2030-02-01'^^xsd:date",
        ),
    ] {
        follows(
            &[&swrl(builtin, &format!(":r {operands}"), ":r")],
            &format!(":a :in {input} ."),
            &format!(":a :out {output} ."),
        );
    }
}

#[test]
fn swrl_built_ins_test() {
    for (builtin, arguments, passes, fails) in [
        ("greaterThan", ":v 5", "5.5", "5"),
        ("equal", ":v 5", "5.0", "6"),
        ("add", "7 :v 2", "5", "6"),
        ("containsIgnoreCase", ":v 'ROAD'", "'Off-road'", "'rail'"),
        ("matches", ":v '^r[0-9]+$'", "'r21'", "'r'"),
    ] {
        let rule = swrl(builtin, arguments, "true");
        follows(&[&rule], &format!(":a :in {passes} ."), ":a :out true .");
        does_not_follow(&[&rule], &format!(":a :in {fails} ."), ":a :out true .");
    }
}

#[test]
fn construct_rules_and_axioms_feed_each_other() {
    let rule = "CONSTRUCT { ?u a :Fast ; :knots ?k } WHERE { ?u a :Unit ; :kmh ?s FILTER(?s > 80) BIND(?s / 2 AS ?k) }";
    let documents = [":Truck rdfs:subClassOf :Unit . :Fast rdfs:subClassOf :Notable .", rule];
    follows(&documents, ":t a :Truck ; :kmh 85 .", ":t a :Notable ; :knots 42.5 .");
    does_not_follow(&documents, ":t a :Truck ; :kmh 80 .", ":t a :Fast .");
}

#[test]
fn what_is_no_rule_is_refused_by_name() {
    for (text, cause) in [
        ("CONSTRUCT { ?a :p ?b } WHERE { ?a :q ?b OPTIONAL { ?a :r ?b } }", "OPTIONAL"),
        ("CONSTRUCT { ?a :p ?b } WHERE { ?a :q ?b FILTER NOT EXISTS { ?a :r ?b } }", "EXISTS"),
        ("CONSTRUCT { ?a :p ?c } WHERE { ?a :q ?b }", "?c"),
    ] {
        let error = try_knowledge(&[text]).err().unwrap();
        assert!(error.detail.contains(cause), "{error}");
    }
}

#[test]
fn a_rule_that_never_ends_is_stopped() {
    for rule in [
        "CONSTRUCT { ?a :n ?m } WHERE { ?a :n ?n BIND(?n + 1 AS ?m) }",
        "CONSTRUCT { [] :n 1 ; :after ?a } WHERE { ?a :n 1 }",
    ] {
        let error = try_knowledge(&[rule, ":a :n 1 ."]).err().unwrap();
        assert!(error.detail.contains("never to end"), "{error}");
    }
}
