//! The indexing of subscriptions by topic and source, compared with a scan.

use fastrand::Rng;

use super::*;
use crate::engine::testing::seeds;
use crate::model::{Topic, Topics};

const SOURCES: [&str; 3] = ["s", "t", "u"];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn expression(random: &mut Rng) -> String {
    let mut path = || {
        let steps = (0..random.u8(..3)).map(|_| pick(random, &["/a", "/b", "/*", "//a"])).collect::<String>();
        format!(
            "{}{steps}{}",
            pick(random, &["a", "b", "*", "//b", "{*}a", "{urn:x}a"]),
            pick(random, &["", "", "//."])
        )
    };
    let one = path();
    let other = path();
    [format!("{one} | {other}"), format!("{one} & {other}"), one, other][random.usize(..4)].clone()
}

fn on_topic(registry: &Registry, source: &str, topic: Option<Topic>, n: u8) -> RoutedEvent {
    let event =
        Event::new(EventKind::Published, &id(source), &"owner".parse().unwrap(), Content::json(&json!({"n": n})));
    let mut routed = RoutedEvent::new(Event { topic, ..event }, None);
    registry.snapshot.route(&mut routed, &Limits::DEFAULT).unwrap();
    routed
}

#[test]
fn filing_by_topic_and_source_finds_what_a_scan_finds_and_each_once() {
    let mut hits = 0;
    for seed in seeds(30) {
        let mut random = Rng::with_seed(seed);
        let mut registry = Registry::new("", None);
        SOURCES[1..].iter().for_each(|name| _ = registry.add(name, Source::default()).unwrap());
        let mut subscriptions = std::collections::BTreeMap::new();
        // Most numbers come twice, which replaces the subscription.
        for _ in 0..120 {
            let number = random.usize(..60);
            let n = random.u8(..2);
            let form = random.u8(..3);
            let subscription = Subscription {
                topic: (random.u8(..4) > 0).then(|| expression(&mut random).into()),
                sources: random
                    .bool()
                    .then(|| SOURCES[random.usize(..2)..][..random.usize(1..3)].iter().map(|name| id(name)).collect()),
                filter: (form == 1).then(|| format!("n = {n}").into()),
                sparql: (form == 2).then(|| format!("ASK {{ ?r <urn:infod:field:n> {n} }}").into()),
                ..Subscription::default()
            };
            registry.add(&number.to_string(), subscription.clone()).unwrap();
            subscriptions.insert(number, (subscription, (form > 0).then_some(n)));
        }
        for _ in 0..30 {
            let steps = (0..random.u8(..4)).map(|_| pick(&mut random, &["/a", "/b"])).collect::<String>();
            let topic = format!("{}{steps}", pick(&mut random, &["a", "b", "{urn:x}a"])).parse::<Topic>().ok();
            let topic = topic.filter(|_| random.u8(..8) > 0);
            let source = pick(&mut random, &SOURCES);
            let n = random.u8(..2);
            let expected = subscriptions.iter().filter(|(_, (subscription, wanted))| {
                let is_on_topic =
                    |text: &str| topic.as_ref().is_some_and(|it| text.parse::<Topics>().unwrap().matches(it));
                wanted.is_none_or(|wanted| wanted == n)
                    && subscription.listens_to(&id(source))
                    && subscription.topic.as_deref().is_none_or(is_on_topic)
            });
            let found = numbers(&on_topic(&registry, source, topic.clone(), n));
            assert_eq!(found, expected.map(|(number, _)| *number).collect::<Vec<_>>(), "seed {seed}: {topic:?}");
            hits += found.len();
        }
    }
    assert!(hits > 0);
}

#[test]
fn equal_filters_on_other_topics_are_not_looked_at() {
    let mut registry = Registry::new("", None);
    for number in 0..200 {
        let topic = Some(format!("site{number}/*").into());
        let filter = Some("n > 0".into());
        registry.add(&number.to_string(), Subscription { topic, filter, ..Subscription::default() }).unwrap();
    }
    let routed = on_topic(&registry, "s", "site7/wind".parse().ok(), 1);
    assert_eq!((numbers(&routed), routed.candidates), (vec![7], 1));
}

#[test]
fn an_event_is_brought_up_to_date_however_many_subscriptions_came_since_it_was_routed() {
    for since in [3, 4200] {
        let mut registry = Registry::new("", None);
        ["n = 1", "n > 0"].iter().enumerate().for_each(|(number, text)| _ = registry.filter(number, text).unwrap());
        let mut routed = [registry.routed(&json!({"n": 1}))];
        let position = registry.snapshot.position;
        registry.filter(0, "n = 2").unwrap();
        registry.filter(2, "n < 2").unwrap();
        for number in 3..since {
            let elsewhere = Subscription { topic: Some("other".into()), ..Subscription::default() };
            registry.add(&number.to_string(), elsewhere).unwrap();
        }
        registry.snapshot.reroute(&mut routed, position, &Limits::DEFAULT).unwrap();
        assert_eq!(numbers(&routed[0]), [1, 2]);
    }
}
