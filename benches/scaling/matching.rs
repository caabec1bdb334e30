//! Matching a convoy report against 1,000 and against 100,000 distinct subscriptions.
//!
//! Each constant is common to many subscriptions, and only their combination is selective. Every
//! event is aimed at one subscription, taken from all that there are, so both sides have about as many matches.

use std::hint::black_box;

use fastrand::Rng;
use infod::bench::{Core, Parsed, Reasoned};

use crate::{Outcome, timing};

const PREFIXES: &str = "PREFIX : <http://example.org/> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
    PREFIX owl: <http://www.w3.org/2002/07/owl#>\n";
const EVENTS: usize = 5000;
/// Of kinds, brigades and roads each.
const CHOICES: usize = 100;
const CHECKED_EVENTS: usize = 2;

/// What one subscription asks for, and one event reports.
#[derive(Clone, Copy)]
struct Interest {
    kind: usize,
    brigade: usize,
    road: usize,
}

impl Interest {
    /// A different one for each number below a million.
    fn numbered(number: usize) -> Self {
        let scattered = number * 618_033 % CHOICES.pow(3);
        Self { kind: scattered % CHOICES, brigade: scattered / CHOICES % CHOICES, road: scattered / CHOICES.pow(2) }
    }

    fn query(self, number: usize) -> String {
        let Self { kind, brigade, road } = self;
        let clause = format!("?convoy a :Kind{kind} ; :partOf :brigade{brigade} ; :onRoad :road{road}");
        PREFIXES.to_owned()
            + &match number % 4 {
                0 => format!("ASK {{ {clause} }}"),
                1 => format!("ASK {{ {clause} ; :speed ?speed FILTER(?speed > {}) }}", number % 30),
                2 => format!("ASK {{ {clause} ; :in ?section . ?section :state :open }}"),
                _ => {
                    format!("ASK {{ {clause} ; :vehicles ?count FILTER(?count >= 2 && ?count < {}) }}", 20 + number % 9)
                }
            }
    }

    fn report(self, number: usize, random: &mut Rng) -> String {
        let Self { kind, brigade, road } = self;
        let (part, speed, vehicles) = (random.u8(..3), random.u8(30..90), random.u8(2..20));
        format!(
            "{PREFIXES} :convoy{number} a :Kind{kind}-{part} ; :partOf :battalion{brigade}-{part} ;
                :in :section{road}-{part} ; :speed {speed} ; :vehicles {vehicles} ."
        )
    }
}

/// A taxonomy, a transitive property and a rule.
fn knowledge() -> [(&'static str, String); 2] {
    let facts = (0..CHOICES).flat_map(|n| {
        (0..3).map(move |part| {
            format!(
                ":Kind{n}-{part} rdfs:subClassOf :Kind{n} . :Kind{n} rdfs:subClassOf :Convoy .
                :battalion{n}-{part} :partOf :brigade{n} . :section{n}-{part} :of :road{n} ; :state :open .\n"
            )
        })
    });
    let rule = "CONSTRUCT { ?convoy :onRoad ?road } WHERE { ?convoy :in ?section . ?section :of ?road }";
    [
        ("text/turtle", format!("{PREFIXES} :partOf a owl:TransitiveProperty . {}", facts.collect::<String>())),
        ("application/sparql-query", format!("{PREFIXES}{rule}")),
    ]
}

fn workload(subscriptions: usize) -> Outcome<(Core, Vec<Reasoned>)> {
    let (mut core, mut random) = (Core::knowing(&knowledge())?, Rng::with_seed(1));
    (0..subscriptions).try_for_each(|number| core.subscribe(Interest::numbered(number).query(number)))?;
    let mut events = Vec::new();
    for number in 0..EVENTS {
        let report = Interest::numbered(random.usize(..subscriptions)).report(number, &mut random);
        events.push(core.reason(&Parsed::turtle(report)?)?);
    }
    for event in &events[..CHECKED_EVENTS] {
        assert_eq!(core.matches(event), core.matches_by_the_textbook(event)?);
    }
    Ok((core, events))
}

pub fn run() -> Outcome {
    let sizes = [1000, 100_000];
    let sides = [workload(sizes[0])?, workload(sizes[1])?];
    let count =
        |(core, events): &(Core, Vec<Reasoned>)| events.iter().map(|event| core.matches(event).len()).sum::<usize>();
    let times = timing::compare(EVENTS, [&|| _ = black_box(count(&sides[0])), &|| _ = black_box(count(&sides[1]))]);
    for ((size, side), time) in sizes.iter().zip(&sides).zip(times) {
        println!(
            "  {size:>7} subscriptions: {time:6.1} µs an event, {:.2} matches",
            count(side) as f64 / EVENTS as f64
        );
    }
    println!("  ratio {:.2} (target: at most 3)", times[1] / times[0]);
    Ok(())
}
