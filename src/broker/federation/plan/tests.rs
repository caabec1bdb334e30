//! Tests covering and merging against the real matcher.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::json;

use super::covering::{Candidate, CompiledInterest, CoverChecker};
use super::interests;
use super::merging::Merger;
use crate::engine::routing::tests::Registry;
use crate::engine::testing::{QUERY_PREFIXES, seeds};
use crate::model::{Content, Json, Limits, Subscription, SubscriptionExtras};

const KNOWLEDGE: &str =
    ":Truck rdfs:subClassOf :Vehicle . :Tank rdfs:subClassOf :Vehicle . :Tanker rdfs:subClassOf :Truck .
    :tows rdfs:subPropertyOf :near . :old a :Bus ; :load 3 . :Van rdfs:subClassOf :Bus .";
const CLASSES: &[&str] = &["Vehicle", "Truck", "Tank", "Tanker", "Bus", "Van"];
const BOUNDS: &[&str] = &["1", "2", "2.0", "2.5", "3", "4"];
const COMPARISONS: &[&str] = &["=", "<", "<=", ">", ">="];

struct Generator(Rng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    fn circle(&mut self) -> String {
        format!(
            "{},{} {}",
            self.pick(&["60", "60.5", "89.5"]),
            self.pick(&["179.5", "-179.5"]),
            self.pick(&["20", "70", "200"])
        )
    }

    fn condition(&mut self, depth: u8) -> String {
        let field = self.pick(&["a", "a", "b"]);
        let bound = self.pick(BOUNDS);
        match self.0.u8(..if depth == 0 { 8 } else { 13 }) {
            0..=2 => format!("{field} {} {bound}", self.pick(COMPARISONS)),
            3 => format!("{field} BETWEEN {bound} AND {}", self.pick(BOUNDS)),
            4 => format!("{field} IN ({bound}, {})", self.pick(&["1", "3", "'3'"])),
            5 => format!("is_a(kind, 'http://example.org/{}')", self.pick(CLASSES)),
            6 | 7 => format!(
                "{}(a, trapezoid({}, {})) {} {}",
                self.pick(&["possibly", "possibly", "necessarily"]),
                self.pick(&["0, 1", "1, 2", "2, 2"]),
                self.pick(&["2, 3", "3, 5"]),
                self.pick(&[">", ">=", ">=", "<"]),
                self.pick(&["0", "0.5", "1"])
            ),
            8 => format!("NOT ({})", self.condition(depth - 1)),
            _ => format!("({} {} {})", self.condition(depth - 1), self.pick(&["AND", "OR"]), self.condition(depth - 1)),
        }
    }

    fn pattern(&mut self, depth: u8) -> String {
        let subject = self.pick(&["?x", "?x", "?x", "?y", ":old"]);
        match self.0.u8(..if depth == 0 { 5 } else { 12 }) {
            0..=2 => format!("{subject} a :{} .", self.pick(CLASSES)),
            3 => format!("{subject} :{} ?y .", self.pick(&["tows", "near"])),
            4 => format!("{subject} :load ?n FILTER(?n {} {})", self.pick(COMPARISONS), self.pick(BOUNDS)),
            5 => format!("{{ {} }} UNION {{ {} }}", self.pattern(depth - 1), self.pattern(depth - 1)),
            6 => {
                let keyword = self.pick(&["FILTER NOT EXISTS", "MINUS", "OPTIONAL"]);
                format!("{} {keyword} {{ {} }}", self.pattern(depth - 1), self.pattern(0))
            }
            _ => format!("{} {}", self.pattern(depth - 1), self.pattern(depth - 1)),
        }
    }

    fn subscription(&mut self) -> Subscription {
        let depth = self.0.u8(..3);
        let mut subscription = Subscription::default();
        match self.0.bool() {
            true => subscription.filter = Some(self.condition(depth).into()),
            false => subscription.sparql = Some(format!("{QUERY_PREFIXES}ASK {{ {} }}", self.pattern(depth)).into()),
        }
        subscription.extras = SubscriptionExtras {
            area: (self.0.u8(..3) == 0).then(|| Json::new(&self.circle())),
            ..SubscriptionExtras::default()
        }
        .if_any();
        subscription.topic = (self.0.u8(..6) == 0).then(|| self.pick(&["t/u", "t/*", "t//."]).into());
        subscription
    }

    fn content(&mut self) -> Content {
        if self.0.bool() {
            let values = [
                json!(1),
                json!(2),
                json!(2.5),
                json!(3),
                json!(5),
                json!("3"),
                json!([1, 4]),
                json!(null),
                json!({"triangle": [1, 2, 4]}),
            ];
            let [a, b] = [(); 2].map(|()| self.0.choice(&values));
            return Content::json(
                &json!({"a": a, "b": b, "kind": format!("http://example.org/{}", self.pick(CLASSES))}),
            );
        }
        let triple = |_| {
            let subject = self.pick(&[":p", ":p", ":q", ":old"]);
            match self.0.u8(..4) {
                0 | 1 => format!("{subject} a :{} .", self.pick(CLASSES)),
                2 => format!("{subject} :{} {} .", self.pick(&["tows", "near"]), self.pick(&[":q", ":old"])),
                _ => format!("{subject} :load {} .", self.pick(BOUNDS)),
            }
        };
        Content::new("text/turtle", format!("{QUERY_PREFIXES}{}", (0..4).map(triple).collect::<String>()))
    }
}

fn candidate(registry: &mut Registry, number: usize, subscription: Subscription) -> Candidate {
    registry.add(&number.to_string(), subscription).unwrap();
    let entry = registry.snapshot.subscriptions.table.get(&number.to_string().parse().unwrap()).unwrap();
    let (interest, via) = interests::event_conditions(entry, &Limits::DEFAULT).unwrap();
    Candidate { compiled: Some(CompiledInterest::new(&interest, &Limits::DEFAULT).unwrap().into()), interest, via }
}

fn checker(registry: &Registry) -> CoverChecker<'_> {
    let snapshot = &registry.snapshot;
    CoverChecker {
        policy: &snapshot.access.policy,
        knowledge: Some(snapshot.knowledge.common()),
        limits: &Limits::DEFAULT,
    }
}

#[test]
fn every_event_that_matches_a_subscription_matches_its_covers_and_its_merger() {
    let mut witnessed = 0;
    let mut mergers = 0;
    for seed in seeds(8) {
        let mut generator = Generator(Rng::with_seed(seed));
        let mut registry = Registry::new(KNOWLEDGE, None);
        let all: Vec<_> = (0..80).map(|number| candidate(&mut registry, number, generator.subscription())).collect();
        let every_pair = (0..80).flat_map(|wide| (0..80).map(move |narrow| (wide, narrow))).filter(|(a, b)| a != b);
        let mut pairs: Vec<_> = every_pair.filter(|(a, b)| checker(&registry).covers(&all[*a], &all[*b])).collect();
        let is_covered = checker(&registry).find_covered(&all);
        let has_cover = |narrow| pairs.iter().any(|(wide, other)| *other == narrow && !is_covered[*wide]);
        assert!((0..80).all(|narrow| !is_covered[narrow] || has_cover(narrow)), "seed {seed}");
        for (number, Merger { wide: Candidate { interest, .. }, members }) in (80..).zip(checker(&registry).merge(&all))
        {
            let [filter, sparql, topic] =
                [interest.filter, interest.sparql, interest.topic].map(|it| it.map(Box::from));
            let extras =
                SubscriptionExtras { area: interest.area.map(|it| Json::new(&it)), ..SubscriptionExtras::default() }
                    .if_any();
            candidate(&mut registry, number, Subscription { filter, sparql, topic, extras, ..Subscription::default() });
            pairs.extend(members.into_iter().map(|member| (number, member)));
            mergers += 1;
        }
        for _ in 0..150 {
            let mut event = registry.event(generator.content());
            (event.area, event.topic) = (Some(generator.circle()), generator.pick(&["t", "t/u", "t/v"]).parse().ok());
            let text = String::from_utf8_lossy(&event.content.bytes).into_owned();
            let matched = registry.matches_of(event);
            for (wide, narrow) in pairs.iter().filter(|(_, narrow)| matched.contains(narrow)) {
                let show = |number: &usize| all.get(*number).map(|it| json!(it.interest).to_string());
                assert!(
                    matched.contains(wide),
                    "seed {seed}: {:?} does not cover {:?} on {text}",
                    show(wide),
                    show(narrow)
                );
                witnessed += 1;
            }
        }
    }
    assert!(witnessed > 1000 && mergers > 0, "{witnessed}, {mergers}");
}

#[test]
fn what_covers_what() {
    let cases = [
        ("ASK { ?v a :Vehicle }", "SELECT ?t { ?t a :Tanker ; :load 1 }", true),
        ("ASK { ?a :near ?b }", "ASK { ?a :tows ?b FILTER NOT EXISTS { ?b a :Van } }", true),
        ("ASK { ?v :mass ?n FILTER(?n > 1) }", "ASK { ?v :mass ?m FILTER(?m >= 2) }", true),
        ("ASK { ?v a :Truck }", "ASK { ?v a :Vehicle }", false),
        // The background has a bus.
        ("ASK { ?v a :Bus }", "ASK { ?v a :Van }", false),
        (
            "ASK { ?v a :Vehicle FILTER NOT EXISTS { ?v :load 1 } }",
            "ASK { ?v a :Truck FILTER NOT EXISTS { ?v :load 1 } }",
            false,
        ),
        ("a > 1", "a BETWEEN 2 AND 3 AND b = 1", true),
        ("a > 1", "a >= 1", false),
        ("is_a(kind, 'http://example.org/Vehicle')", "is_a(kind, 'http://example.org/Tanker')", true),
        ("possibly(a, triangle(0, 2, 5)) > 0.5", "possibly(a, triangle(1, 2, 4)) > 0.8", true),
        ("possibly(a, triangle(0, 2, 5)) < 0.8", "possibly(a, triangle(1, 2, 4)) < 0.5", false),
        ("60,10 200", "60.5,10 20", true),
        ("60,10 60", "60.5,10 20", false),
    ];
    for (wide, narrow, expected) in cases {
        let mut registry = Registry::new(KNOWLEDGE, None);
        let [a, b] = [(0, wide), (1, narrow)].map(|(number, text)| {
            let mut subscription = Subscription::default();
            match text {
                _ if text.contains('{') => subscription.sparql = Some(format!("{QUERY_PREFIXES}{text}").into()),
                _ if text.starts_with('6') => subscription.change_extras(|it| it.area = Some(Json::new(&text))),
                _ => subscription.filter = Some(text.into()),
            }
            candidate(&mut registry, number, subscription)
        });
        assert_eq!(checker(&registry).covers(&a, &b), expected, "{wide} over {narrow}");
        let without_knowledge = CoverChecker { knowledge: None, ..checker(&registry) }.covers(&a, &b);
        assert_eq!(
            without_knowledge,
            expected && !wide.contains('{') && !wide.contains("is_a"),
            "{wide} over {narrow}"
        );
        let detour = Candidate { via: BTreeSet::from(["x".parse().unwrap()]), ..a };
        assert!(!checker(&registry).covers(&detour, &b));
    }
}
