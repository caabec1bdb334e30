//! Seeded networks against one central gateway that has all their sources and subscriptions.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const NODES: &str = "abcde";
const CLASSES: [&str; 5] = ["Vehicle", "Truck", "Tank", "Bus", "Tree"];

fn node(random: &mut Rng) -> char {
    random.choice(NODES.as_bytes()).copied().unwrap().into()
}

/// A tree, and up to three links that close cycles.
fn topology(random: &mut Rng) -> Vec<String> {
    let nodes: Vec<_> = NODES.chars().collect();
    let mut pairs: BTreeSet<_> = (1..nodes.len()).map(|index| (nodes[random.usize(..index)], nodes[index])).collect();
    pairs.extend((0..6).map(|_| (node(random), node(random))).filter(|(a, b)| a < b).take(3));
    let written = |(a, b)| [format!("{a}-{b}"), format!("{a}>{b}"), format!("{b}>{a}")][random.usize(..3)].clone();
    pairs.into_iter().map(written).collect()
}

fn subscription(random: &mut Rng) -> Value {
    let class = random.choice(CLASSES).unwrap();
    let bound = random.u8(..10);
    let sparql = |pattern: String| json!({"sparql": prefixed(&format!("ASK {{ ?x a :{class} {pattern} }}"))});
    match random.u8(..8) {
        0 => sparql(String::new()),
        1 => sparql(format!("; :load ?n FILTER(?n > {bound})")),
        2 => sparql(format!("FILTER NOT EXISTS {{ ?x :load {bound} }}")),
        3 => json!({"filter": format!("load BETWEEN {bound} AND {}", bound + 4)}),
        4 => json!({"filter": format!("load > {bound} AND kind = '{class}'")}),
        5 => json!({"filter": format!("possibly(load, triangle(0, {bound}, 12)) > 0.{}", random.u8(5..10))}),
        6 => json!({"filter": "load >= 0", "area": format!("60,{bound} {}", random.u16(50..300))}),
        _ => json!({"topic": format!("news/{class}")}),
    }
}

struct Publication {
    query: String,
    media_type: &'static str,
    body: String,
}

/// `n` tells it from the others.
fn event(random: &mut Rng, n: usize) -> Publication {
    let class = random.choice(CLASSES).unwrap();
    let load = random.u8(..12);
    let level = if random.u8(..4) == 0 { "SECRET" } else { "UNCLASSIFIED" };
    let query = format!("s?topic=news/{class}&area=POINT({}%2060)&classification={level}", random.u8(..10));
    match random.bool() {
        true => {
            Publication { query, media_type: TURTLE, body: prefixed(&format!(":x{n} a :{class} ; :load {load} .")) }
        }
        false => {
            Publication { query, media_type: JSON, body: json!({"n": n, "kind": class, "load": load}).to_string() }
        }
    }
}

fn play(seed: u64) -> usize {
    let random = &mut Rng::with_seed(seed);
    let central = Gateway::start();
    let mut network = Network::of(NODES);
    network.officers().chain([central.officer()]).for_each(|officer| _ = officer.know("vehicles", VEHICLES).ok());
    NODES.chars().map(|node| network.user(node)).chain([central.user("user")]).for_each(|user| user.source("s"));
    let links = topology(random);
    for link in &links {
        network.link(link, json!({"clearance": "SECRET", "merge": random.bool(), "advertisements": random.bool(), "entailments": random.bool()}));
    }
    let owners: Vec<_> = (0..12).map(|_| (node(random), random.choice(["UNCLASSIFIED", "SECRET"]).unwrap())).collect();
    let clients = |network: &Network, index: usize| {
        let (node, clearance) = owners[index];
        [network.gateway(node), &central].map(|gateway| gateway.cleared(&format!("o{index}"), clearance))
    };
    let flap = |network: &Network, random: &mut Rng| network.cut(random.choice(&links).unwrap(), random.bool());
    let mend = |network: &Network| {
        network.cut(&links.join(" "), false);
        network.settle();
    };
    let mut numbers = std::collections::HashMap::new();
    let mut delivered = 0;
    for round in 0..3 {
        for index in 0..owners.len() {
            if round == 0 || random.bool() {
                let fields = subscription(random);
                clients(&network, index)
                    .iter()
                    .for_each(|it| _ = it.subscribe(&format!("c{index}"), fields.clone()).ok());
                if random.u8(..5) == 0 {
                    clients(&network, index)
                        .iter()
                        .for_each(|it| _ = it.delete(&format!("/v1/subscriptions/c{index}")).is(204));
                }
                flap(&network, random);
            }
        }
        mend(&network);
        for n in 0..25 {
            let Publication { query, media_type, body } = event(random, n);
            for user in [network.user(node(random)), central.user("user")] {
                let id = user.publish(&query, media_type, body.clone()).is(202)["ids"][0].take();
                numbers.insert(id.as_str().unwrap().to_owned(), n);
            }
            flap(&network, random);
            if n == 12 {
                network.crash_and_restart(node(random));
            }
        }
        mend(&network);
        for index in 0..owners.len() {
            let [got, expected] = clients(&network, index).map(|client| {
                let mut all: Vec<_> = client.event_ids(&format!("c{index}")).iter().map(|id| numbers[id]).collect();
                all.sort_unstable();
                all
            });
            assert_eq!(got, expected, "seed {seed}, round {round}, subscription {index}, links {links:?}");
            delivered += got.len();
        }
    }
    delivered
}

#[test]
fn once_settled_a_network_delivers_what_one_central_gateway_would() {
    let seeds = std::env::var("TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    assert!((0..seeds).map(play).sum::<usize>() > 20);
}
