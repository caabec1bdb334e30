//! Graph patterns on RDF events.

use fastrand::Rng;
use infod::bench::{Entry, Sent};
use serde_json::{Value, json};

use super::{Workload, scattered};
use crate::{Outcome, sized};

const PREFIX: &str = "PREFIX : <http://example.org/> ";
const SCHEMA: &str =
    "PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> PREFIX owl: <http://www.w3.org/2002/07/owl#>";

fn ask(clause: String) -> Value {
    json!({"sparql": format!("{PREFIX}ASK {{ {clause} }}")})
}

fn turtle(text: String) -> Outcome<Sent> {
    Ok(Sent::new("text/turtle", None, format!("{PREFIX}{text}"))?)
}

/// Over a taxonomy, a transitive property and a rule. Each constant is common, and only their combination is selective.
pub struct Convoys;

impl Workload for Convoys {
    fn name(&self) -> &'static str {
        "convoys"
    }

    fn knowledge(&self) -> Vec<Entry> {
        let facts = (0..100).flat_map(|n| {
            (0..3).map(move |part| {
                format!(
                    ":Kind{n}-{part} rdfs:subClassOf :Kind{n} . :Kind{n} rdfs:subClassOf :Convoy .
                    :battalion{n}-{part} :partOf :brigade{n} . :section{n}-{part} :of :road{n} ; :state :open .\n"
                )
            })
        });
        let facts = format!("{PREFIX}{SCHEMA} :partOf a owl:TransitiveProperty . {}", facts.collect::<String>());
        let rule = "CONSTRUCT { ?convoy :onRoad ?road } WHERE { ?convoy :in ?section . ?section :of ?road }";
        vec![
            Entry::document("facts".to_owned(), "text/turtle", facts),
            Entry::document("rule".to_owned(), "application/sparql-query", format!("{PREFIX}{rule}")),
        ]
    }

    fn subscription(&self, number: usize) -> Value {
        let [kind, brigade, road] = scattered(number);
        let clause = format!("?convoy a :Kind{kind} ; :partOf :brigade{brigade} ; :onRoad :road{road}");
        ask(match number % 4 {
            0 => clause,
            1 => format!("{clause} ; :speed ?speed FILTER(?speed > {})", number % 30),
            2 => format!("{clause} ; :in ?section . ?section :state :open"),
            _ => format!("{clause} ; :vehicles ?count FILTER(?count >= 2 && ?count < {})", 20 + number % 9),
        })
    }

    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent> {
        let [kind, brigade, road] = scattered(aim);
        let part = random.u8(..3);
        let speed = random.u8(30..90);
        let vehicles = random.u8(2..20);
        turtle(format!(
            ":convoy{serial} a :Kind{kind}-{part} ; :partOf :battalion{brigade}-{part} ; :in :section{road}-{part} ; :speed {speed} ; :vehicles {vehicles} ."
        ))
    }
}

/// The selective constant is in no event: the knowledge says which post guards a section.
pub struct KnownPosts;

impl Workload for KnownPosts {
    fn name(&self) -> &'static str {
        "constant in the knowledge"
    }

    fn knowledge(&self) -> Vec<Entry> {
        let facts: String =
            (0..sized(1_000_000, 2000)).map(|n| format!(":section{n} :guardedBy :post{n} .\n")).collect();
        vec![Entry::document(
            "facts".to_owned(),
            "text/turtle",
            format!("{PREFIX}{SCHEMA} :Convoy rdfs:subClassOf :Unit . {facts}"),
        )]
    }

    fn subscription(&self, number: usize) -> Value {
        ask(format!("?unit a :Unit ; :in ?section . ?section :guardedBy :post{number}"))
    }

    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent> {
        turtle(format!(":convoy{serial} a :Convoy ; :in :section{aim} ; :speed {} .", random.u8(..90)))
    }
}

/// A thousand shapes, each of three out of twenty predicates. An event has six, and so the predicates of up to twenty shapes.
pub struct Shapes;

fn predicates(shape: usize) -> [usize; 3] {
    let mut all = (0..20).flat_map(|a| (0..a).flat_map(move |b| (0..b).map(move |c| [a, b, c])));
    all.nth(shape).unwrap_or_default()
}

fn statements(number: usize) -> String {
    let [a, b, c] = predicates(number % 1000);
    let shape = number % 1000;
    let row = number / 1000;
    format!(":p{a} :u{} ; :p{b} :v{} ; :p{c} :w{shape}", row % 32, row / 32)
}

impl Workload for Shapes {
    fn name(&self) -> &'static str {
        "1,000 shapes"
    }

    fn subscription(&self, number: usize) -> Value {
        ask(format!("?report {}", statements(number)))
    }

    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent> {
        let others: String = (0..3).map(|_| format!(" ; :p{} :other{}", random.u8(..20), random.u8(..))).collect();
        turtle(format!(":report{serial} {}{others} .", statements(aim)))
    }
}
