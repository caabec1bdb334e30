//! The index must find every filter that evaluating them all finds, and few others.

use fastrand::Rng;

use super::*;
use crate::engine::testing::seeds;

const TEXTS: &[&str] = &[
    "",
    "a",
    "A",
    "ab",
    "Ab",
    " ab ",
    "abc",
    "b%",
    "a_c",
    "Malmö",
    "MALMO\u{308}",
    "ΟΔΟΣ",
    "οδος",
    "Straße",
    "İ",
    "12",
    "12.0",
    "120",
    "TRUE",
    "yes",
    "2030-01-01T00:00:00Z",
    "2030-01-01t00:00:00z",
];

fn random_test(random: &mut Rng) -> String {
    let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
    let value = pick(&["s", "s", "t", "lower(s)", "upper(s)", "trim(t)", "lower(trim(s))", "upper(o.s)"]);
    let [one, other] = [pick(TEXTS), pick(TEXTS)];
    let part = pick(&[one, "a", "b", "c", "malm", "ö", "σ", "ς", "SS", "1", "0", "tr"]);
    let like = pick(&["LIKE", "ILIKE"]);
    match random.u8(..12) {
        0 => format!("{value} = '{one}'"),
        1 => format!("lower('{one}') = {value}"),
        2 => format!("{value} IN ('{one}', upper('{other}'), 12)"),
        3 => format!("{value} {like} '{part}%'"),
        4 => format!("{value} {like} '%{part}'"),
        5 => format!("{value} {like} 'a%{part}'"),
        6 => format!("{value} {like} '{one}'"),
        7 => format!("{value} {like} '{part}X%%' ESCAPE 'X'"),
        8 => format!("starts_with({value}, '{part}')"),
        9 => format!("ends_with({value}, '{part}')"),
        10 => format!("{value} {like} '_{part}_'"),
        _ => format!("n > {}", random.u8(..4)),
    }
}

fn random_filter(random: &mut Rng) -> String {
    let [a, b, c] = [(); 3].map(|()| random_test(random));
    match random.u8(..8) {
        0 => format!("{a} AND {b}"),
        1 => format!("{a} OR {b}"),
        2 => format!("NOT ({a})"),
        3 => format!("({a} OR {b}) AND NOT ({c})"),
        _ => a,
    }
}

fn random_value(random: &mut Rng) -> Value {
    match random.u8(..10) {
        0 => json!(12),
        1 => json!(true),
        2 => random.choose_multiple(TEXTS.iter().copied(), 3).into(),
        // So many values that the search is charged to the filters' owner.
        3 if random.u8(..4) == 0 => (0..200).map(|n| format!("x{n}")).chain(["ab".to_owned()]).collect(),
        _ => (*random.choice(TEXTS).unwrap()).into(),
    }
}

#[test]
fn the_index_finds_every_filter_on_a_prefix_a_suffix_or_a_letter_case_that_holds() {
    let mut hits = 0;
    let mut trials = 0;
    for seed in seeds(20) {
        let random = &mut Rng::with_seed(seed);
        let mut registry = Registry::new("", None);
        let mut filters = std::collections::BTreeMap::new();
        // Some numbers come twice, which takes the first filter out of the index.
        for _ in 0..80 {
            let number = random.usize(..60);
            let details = Subscription { filter: Some(random_filter(random).into()), ..Subscription::default() };
            filters.extend(registry.add(&number.to_string(), details).ok().map(|member| (number, member)));
        }
        for _ in 0..30 {
            let [s, t, inner] = [(); 3].map(|()| random_value(random));
            let record = json!({"s": s, "t": t, "o": {"s": inner}, "n": [random.u8(..4), random.u8(..4)]});
            let event = registry.event(Content::json(&record));
            let reasoned = registry.snapshot.parse_and_reason(&event, None, &Limits::DEFAULT).unwrap();
            let context = registry.snapshot.eval_context(&reasoned.knowledge, reasoned.entailed.as_ref().into(), None);
            let found = registry.matches_of(event);
            for (number, member) in &filters {
                let holds = member.plan.filter.as_ref().unwrap().matches(&context);
                assert_eq!(found.contains(number), holds, "seed {seed}: {:?} on {record}", member.filter);
            }
            hits += found.len();
            trials += filters.len();
        }
    }
    assert!(hits * 10 > trials && hits * 2 < trials, "{hits} of {trials} test too little");
}

#[test]
fn a_filter_on_a_prefix_a_suffix_or_a_letter_case_is_looked_at_only_if_that_fits() {
    for form in [
        "s LIKE 'Word#x%'",
        "s LIKE '%-#Y'",
        "s ILIKE 'WORD#X_%'",
        "s LIKE 'Word%-#Y'",
        "starts_with(s, 'Word#x')",
        "ends_with(upper(s), '-#Y')",
        "lower(s) = 'word#x-#y'",
        "upper(trim(s)) IN ('WORD#X-#Y', 'OTHER#')",
        "SHOW (s) FOR s LIKE 'Word#x%'",
        "for $r in doc('r') where starts-with(lower-case($r/s), 'word#x') return $r",
    ] {
        let mut registry = Registry::new("", None);
        (0..30).for_each(|number| _ = registry.filter(number, &form.replace('#', &number.to_string())).unwrap());
        let routed = registry.routed(&json!({"s": "Word17x-17Y"}));
        assert_eq!((numbers(&routed), routed.candidates), (vec![17], 1), "{form}");
        assert_eq!(registry.snapshot.subscriptions.scanned().count(), 0, "{form}");
    }
}

#[test]
fn rerouting_after_any_changes_gives_what_routing_afresh_gives() {
    let mut standing = 0;
    for seed in seeds(30) {
        let random = &mut Rng::with_seed(seed);
        let mut registry = Registry::new("", None);
        let change = |registry: &mut Registry, random: &mut Rng| match (random.usize(..8), random.u8(..10)) {
            (number, 0..3) => registry.remove(Kind::Subscription, &number.to_string()),
            (_, 3) => _ = registry.add(&format!("c{}", random.u8(..3)), Consumer::default()).unwrap(),
            (number, _) => _ = registry.filter(number, &format!("n = {}", random.u8(..3))).unwrap(),
        };
        (0..10).for_each(|_| change(&mut registry, random));
        let mut waiting = Vec::new();
        for _ in 0..10 {
            let mut routed = registry.routed(&json!({"n": random.u8(..3)}));
            if random.bool() {
                routed.reasoned = registry.snapshot.parse_and_reason(&routed.event, None, &Limits::DEFAULT).ok();
            }
            waiting.push((registry.snapshot.position, routed));
            change(&mut registry, random);
            for (since, routed) in waiting.iter_mut().filter(|_| random.bool()) {
                let afresh = format!("{:?}", registry.route(routed.event.clone()).notifications);
                if registry.snapshot.routing_stands(std::slice::from_ref(routed), *since, &Limits::DEFAULT) {
                    assert_eq!(format!("{:?}", routed.notifications), afresh, "seed {seed}");
                    standing += usize::from(*since < registry.snapshot.position);
                }
                registry.snapshot.reroute(std::slice::from_mut(routed), *since, &Limits::DEFAULT).unwrap();
                *since = registry.snapshot.position;
                assert_eq!(format!("{:?}", routed.notifications), afresh, "seed {seed}");
            }
        }
    }
    assert!(standing > 0);
}
