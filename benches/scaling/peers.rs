//! Beside Oxigraph's textbook loop, the matcher Quamina and the reasoner Reasonable, on one thread.

use std::hint::black_box;

use infod::bench::{Core, Parsed};
use oxigraph::model::GraphName;
use oxigraph::sparql::{QueryResults, SparqlEvaluator};
use oxigraph::store::Store;
use quamina::QuaminaBuilder;
use reasonable::reasoner::Reasoner;

use crate::matching::{events_in_a_round, publish_round};
use crate::timing::{compare, rounds};
use crate::workloads::lubm::Files;
use crate::workloads::records::{ALL_FORMS, LISTS, THRESHOLDS};
use crate::workloads::{Convoys, Workload, id};
use crate::{Outcome, sized};

/// Add the event, run every query, take it out. The queries are parsed beforehand, and the event's triples and entailments are given to it.
pub fn textbook() -> Outcome {
    let subscriptions = sized(10_000, 50);
    let core = Convoys.core(subscriptions)?;
    let store = Store::new()?;
    let events = Convoys.events(&core, subscriptions, rounds() * events_in_a_round())?;
    store.extend(core.closure().map(|triple| triple.in_graph(GraphName::DefaultGraph)))?;
    let prepare = |number| {
        SparqlEvaluator::new().parse_query(Convoys.subscription(number)["sparql"].as_str().unwrap_or_default())
    };
    let queries = (0..subscriptions).map(prepare).collect::<Result<Vec<_>, _>>()?;
    let given = events[..rounds()].iter().map(|event| core.publish(event)).collect::<Result<Vec<_>, _>>()?;

    let mut by_the_loop = |round: usize| {
        let quads: Vec<_> = given[round].triples().map(|triple| triple.in_graph(GraphName::DefaultGraph)).collect();
        store.extend(quads.clone())?;
        let mut found = Vec::new();
        for (number, query) in queries.iter().enumerate() {
            found.extend(
                matches!(query.clone().on_store(&store).execute()?, QueryResults::Boolean(true)).then(|| id(number)),
            );
        }
        quads.iter().try_for_each(|quad| store.remove(quad))?;
        if given[round].subscriptions().eq(&found) { Ok(1) } else { Err("the two disagree".into()) }
    };
    let [own, peers] = compare(rounds(), [&mut |round| publish_round(&core, &events, round), &mut by_the_loop])?;
    println!("  infod {own:.1} µs an event, the loop {:.1} ms: {:.0} times (target: 10,000)", peers / 1e3, peers / own);
    Ok(())
}

/// Each starts from an event's bytes.
pub fn quamina() -> Outcome {
    println!("  target: 4 on all forms, and 1 on the others");
    let subscriptions = sized(100_000, 60);
    for workload in [ALL_FORMS, THRESHOLDS, LISTS] {
        let core = workload.core(subscriptions)?;
        let events = workload.events(&core, subscriptions, rounds() * events_in_a_round())?;
        let mut peer = QuaminaBuilder::<usize>::new().with_arena_byte_budget(8 << 30).build()?;
        for number in 0..subscriptions {
            workload
                .spellings(number)
                .1
                .iter()
                .try_for_each(|pattern| peer.add_pattern(number, &pattern.to_string()))?;
        }
        peer.set_matcher_build_mode(quamina::MatcherBuildMode::BuiltForSpeed);
        for event in &events {
            if core.publish(event)?.subscriptions().ne(peer.matches_for_event(event.bytes())?.into_iter().map(id)) {
                return Err("the two disagree".into());
            }
        }
        let mut by_quamina = |round: usize| {
            for event in &events[round * events_in_a_round()..][..events_in_a_round()] {
                black_box(peer.matches_for_event(event.bytes())?);
            }
            Ok(events_in_a_round())
        };
        let [own, peers] = compare(rounds(), [&mut |round| publish_round(&core, &events, round), &mut by_quamina])?;
        println!(
            "  {:<26} infod {own:.1} µs an event, Quamina {peers:.1} µs: {:.2} times its speed",
            workload.name(),
            peers / own
        );
    }
    Ok(())
}

/// Each has read the files and numbered their terms beforehand.
pub fn reasonable() -> Outcome {
    let Some(files) = Files::read()? else { return Ok(()) };
    let rounds = sized(11, 1);
    let parsed = Parsed::new(&files.documents().collect::<Vec<_>>())?;
    let triples = files.triples()?;
    let mut reasoners: Vec<_> = (0..rounds).map(|_| Reasoner::new()).collect();
    reasoners.iter_mut().for_each(|reasoner| reasoner.load_triples(triples.clone()));
    let mut cores = Vec::new();
    let mut by_infod = |_| {
        cores.push(Core::of(&parsed)?);
        Ok(1)
    };
    let mut by_reasonable = |round: usize| {
        reasoners[round].reason();
        Ok(1)
    };
    let [own, peers] = compare(rounds, [&mut by_infod, &mut by_reasonable])?;
    println!(
        "  infod {:.0} ms for {} triples, Reasonable {:.0} ms for {}: {:.1} times (target: 2)",
        own / 1e3,
        cores[0].closure_size(),
        peers / 1e3,
        reasoners[0].view_output().len(),
        peers / own
    );
    Ok(())
}
