//! Compares the incremental window with evaluating the whole query in Oxigraph, before and after each event.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use oxigraph::model::{GraphName, NamedNode, NamedOrBlankNode, Quad};
use oxigraph::sparql::{QueryResults, SparqlEvaluator};
use oxigraph::store::Store;

use super::*;
use crate::engine::access::Policy;
use crate::engine::graph::{Scope, View};
use crate::engine::patterns::terms::event_iri;
use crate::engine::patterns::{InputState, InputStates};
use crate::engine::reasoning::{Entailed, Knowledge};
use crate::engine::testing::{QUERY_PREFIXES, entailed, knowledge, seeds};
use crate::model::{Composition, Content, Event, EventKind, Label, Limits, Marking, Position, Timestamp};

const WINDOW: i64 = 10;
const ONTOLOGY: &str = ":A rdfs:subClassOf :B . :p rdfs:subPropertyOf :q . :k1 :q :a, :b ; a :A ; :v 2 . :k2 :p :k1 .";

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn triple(random: &mut Rng, subjects: &[&str], objects: &[&str], values: &[&str]) -> String {
    let subject = pick(random, subjects);
    match random.u8(..4) {
        0 => format!("{subject} a {} .", pick(random, &[":A", ":B"])),
        1 => format!("{subject} :v {} .", pick(random, values)),
        _ => format!("{subject} {} {} .", pick(random, &[":p", ":q"]), pick(random, objects)),
    }
}

fn clause(random: &mut Rng) -> String {
    let nodes = ["?x", "?x", "?y", "?y", "?z", ":a"];
    let patterns =
        (0..random.usize(1..=3)).map(|_| match (triple(random, &nodes, &nodes, &["?n", "?m"]), random.u8(..6)) {
            (pattern, 0) => format!("GRAPH ?g {{ {pattern} }}"),
            (pattern, 1) => format!("GRAPH ?h {{ {pattern} }}"),
            (pattern, _) => pattern,
        });
    let patterns = patterns.collect::<Vec<_>>().join(" ");
    patterns + pick(random, &["", "", "", "FILTER(?x != ?y)", "FILTER(?n > 1)", "BIND(?n + 1 AS ?sum)"])
}

/// A window whose rule gives each solution as the subject `:s`, with one property for each variable.
fn window_of(clause: &str, known: &Arc<Knowledge>) -> Window {
    let named =
        ["x", "y", "z", "n", "m", "g", "h", "sum"].into_iter().filter(|name| clause.contains(&format!("?{name}")));
    let template: String = named
        .filter(|name| {
            clause.split("FILTER").next().unwrap().split("BIND").next().unwrap().contains(&format!("?{name}"))
                || *name == "sum"
        })
        .map(|name| format!(":s :{name} ?{name} . "))
        .collect();
    let construct = format!("{QUERY_PREFIXES} CONSTRUCT {{ :s a :Solution . {template} }} WHERE {{ {clause} }}");
    let window = format!("PT{WINDOW}S").parse().unwrap();
    let composition = Composition {
        name: None,
        description: None,
        window,
        construct,
        knowledge: None,
        rules: Vec::new(),
        notify: None,
        trouble: None,
    };
    Window::new(
        CompositionPlan::compile(&"c".parse().unwrap(), &composition, &Limits::DEFAULT).unwrap().into(),
        CompositionKnowledge { knowledge: Arc::clone(known), bytes: 0 },
    )
}

fn event_at(second: i64, compartments: &[&str]) -> Event {
    let time = Timestamp::from_second(second).unwrap();
    let compartments = compartments.iter().map(|name| name.to_string()).collect();
    let event = Event::new(EventKind::Published, &"s".parse().unwrap(), &"owner".parse().unwrap(), Content::default());
    Event { time, received: time, label: Marking { compartments, ..Marking::default() }.into(), ..event }
}

type Solution = BTreeSet<String>;

struct Fired {
    solution: Solution,
    label: Label,
    /// The positions of the events that it rests on.
    inputs: Vec<usize>,
}

/// Adds an event to the window, and returns what fires.
fn give(
    window: &mut Window,
    position: usize,
    event: &Event,
    entailed: &Entailed,
    input_states: &mut InputStates,
) -> Vec<Fired> {
    let position = Position(position as i64);
    let restriction = AccessRestriction { label: event.label.clone(), ..AccessRestriction::default() };
    window.advance_time(event.received, input_states);
    let facts = window.facts_of(event, entailed, "urn:s");
    if window.add(WindowArrival { id: position.into(), event, facts, restriction }) {
        input_states.insert(position, InputState::Held);
    }
    let policy = Policy::default();
    let firings = window.fire(position.into(), &window.knowledge, event.received, &policy).into_iter().map(|firing| {
        let bound = firing.triples[1..]
            .iter()
            .map(|triple| format!("{}={}", triple.predicate.as_str().rsplit('/').next().unwrap(), triple.object));
        let inputs = firing.inputs.iter().map(|input| input.key.position.0 as usize).collect();
        Fired { solution: bound.collect(), label: firing.label, inputs }
    });
    firings.collect()
}

fn quads(view: View<'_>, scope: Scope, graph: GraphName) -> impl Iterator<Item = Quad> {
    view.matching([None; 3], scope).map(move |triple| {
        let [s, p, o] = triple.map(|id| view.term(id).clone());
        Quad::new(NamedOrBlankNode::try_from(s).unwrap(), NamedNode::try_from(p).unwrap(), o, graph.clone())
    })
}

fn solutions<'a>(
    clause: &str,
    known: &Knowledge,
    events: impl Iterator<Item = &'a (Event, Entailed)>,
) -> BTreeSet<Solution> {
    let store = Store::new().unwrap();
    store.extend(quads(known.view(), Scope::Both, GraphName::DefaultGraph)).unwrap();
    for (event, entailed) in events {
        for graph in [GraphName::DefaultGraph, event_iri(&event.id).into()] {
            store.extend(quads(entailed.view(), Scope::Top, graph)).unwrap();
        }
    }
    let query = SparqlEvaluator::new().parse_query(&format!("{QUERY_PREFIXES} SELECT * {{ {clause} }}")).unwrap();
    let QueryResults::Solutions(rows) = query.on_store(&store).execute().unwrap() else {
        panic!("a SELECT has solutions")
    };
    rows.map(|row| row.unwrap().iter().map(|(variable, term)| format!("{}={term}", variable.as_str())).collect())
        .collect()
}

/// Each reader is sent just what is new in the window of the events that they pass, whatever else the window holds.
#[test]
fn a_window_fires_what_naive_evaluation_finds_new_for_each_reader() {
    let known = knowledge(&[ONTOLOGY]);
    let mut fired = 0;
    for seed in seeds(100) {
        let mut random = Rng::with_seed(seed);
        let clause = clause(&mut random);
        let mut window = window_of(&clause, &known);
        let mut events = Vec::new();
        let mut input_states = InputStates::new();
        let mut second = 0;
        for position in 0..14 {
            second += random.i64(0..5);
            let text: String = (0..random.usize(1..=3))
                .map(|_| triple(&mut random, &[":a", ":b", ":c"], &[":a", ":b", ":k1"], &["1", "2"]))
                .collect();
            let labels: &[&[&str]] = if seed % 2 == 0 { &[&[]] } else { &[&[], &[], &["P"], &["Q"]] };
            events.push((event_at(second, labels[random.usize(..labels.len())]), entailed(&known, &text)));
            // Simulate a restart: make a new window, and give it what the old one held.
            if random.u8(..5) == 0 {
                window = window_of(&clause, &known);
                for held in
                    (0..position).filter(|held| input_states.get(&Position(*held as i64)) == Some(&InputState::Held))
                {
                    give(&mut window, held, &events[held].0, &events[held].1, &mut InputStates::new());
                }
            }
            let firings = give(&mut window, position, &events[position].0, &events[position].1, &mut input_states);
            fired += firings.len();
            for reader in [&[][..], &["P"], &["Q"], &["P", "Q"]] {
                let passes = |label: &Label| label.compartments.iter().all(|name| reader.contains(&name.as_str()));
                let seen = |count: usize| {
                    events[..count]
                        .iter()
                        .filter(|(event, _)| event.time.as_second() + WINDOW > second && passes(&event.label))
                };
                let before = solutions(&clause, &known, seen(position));
                let after = solutions(&clause, &known, seen(position + 1));
                let got: Vec<_> =
                    firings.iter().filter(|fired| passes(&fired.label)).map(|fired| fired.solution.clone()).collect();
                let new = &after - &before;
                let distinct = BTreeSet::from_iter(got.clone());
                assert!(
                    new.is_subset(&distinct) && distinct.is_subset(&after),
                    "seed {seed}, event {position}, reader {reader:?}: {clause}\n{got:?}\n{new:?}"
                );
                // Someone who passes more may hear again, under a lower label, of what they knew.
                assert!(
                    !reader.is_empty() || (distinct == new && got.len() == new.len()),
                    "seed {seed}, event {position}: {clause}\n{got:?}\n{new:?}"
                );
            }
            for Fired { solution, label, inputs } in &firings {
                let inputs = || inputs.iter().map(|input| &events[*input]);
                assert!(
                    solutions(&clause, &known, inputs()).contains(solution),
                    "seed {seed}: its inputs do not give {solution:?}"
                );
                assert!(inputs().all(|(event, _)| Policy::default().covers(label, &event.label)));
            }
        }
    }
    assert!(fired > 300, "{fired} firings test too little");
}

#[test]
fn events_are_composed_only_with_those_that_happened_within_the_window() {
    let known = knowledge(&[""]);
    let mut window = window_of("?x :p ?y . ?y :q ?z", &known);
    let mut give = |position, second, text| {
        let event = Event { received: Timestamp::UNIX_EPOCH, ..event_at(second, &[]) };
        give(&mut window, position, &event, &entailed(&known, text), &mut InputStates::new()).len()
    };
    assert_eq!(
        [give(0, 100, ":a :p :b ."), give(1, 111, ":b :q :c ."), give(2, 92, ":b :q :d ."), give(3, 95, ":b :q :d .")],
        [0, 0, 1, 0]
    );
}

#[test]
fn a_full_window_gives_up_the_oldest_of_the_highest_label_however_rare_and_an_empty_one_holds_nothing() {
    let known = knowledge(&[""]);
    let mut input_states = InputStates::new();
    let mut window = window_of("?x :p ?y . ?y :q ?z", &known);
    for position in 0..10 {
        let event = event_at(0, if position < 7 { &[] } else { &["P"] });
        give(&mut window, position, &event, &entailed(&known, &format!(":a :p :b{position} .")), &mut input_states);
    }
    let lost = [(); 4].map(|()| window.evict(&Policy::default(), &mut input_states).unwrap().compartments.len());
    let dropped: BTreeSet<_> = input_states
        .iter()
        .filter(|(_, state)| **state == InputState::Dropped)
        .map(|(position, _)| position.0)
        .collect();
    assert_eq!((dropped, lost), (BTreeSet::from([7, 8, 9, 0]), [1, 1, 1, 0]));
    window.advance_time(Timestamp::from_second(WINDOW).unwrap(), &mut input_states);
    assert_eq!((window.bytes(), window.next_deadline()), (0, None));
}
