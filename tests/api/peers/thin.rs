//! With `--nocapture`, these print the figures in docs/performance.md.

use super::*;

/// About 200 bytes. One in ten has each `zone`.
fn report(n: u32) -> Value {
    let mut random = fastrand::Rng::with_seed(n.into());
    let remark: String = (0..100).map(|_| random.lowercase()).collect();
    json!({"n": n, "zone": n % 10, "latitude": random.f64() * 90.0, "longitude": random.f64() * 180.0, "remark": remark})
}

#[test]
fn an_urgent_event_overtakes_a_backlog_at_2400_bits_a_second_with_outages() {
    let network = network("ab", "a>b", json!({}));
    let sender = network.user('a');
    let reader = network.user('b');
    let line = network.line("ab");
    reader.subscribe("c", json!({})).ok();
    network.settle();
    line.cut(true);
    sender.report("s", (0..200).map(report).collect());
    line.hold_to(2400);
    line.cut(false);
    let mut got = vec![reader.next("c")["data"]["n"].take()];
    line.cut(true);
    eventually("the outage", || network.peer("ab")["last_error"].as_str().map(drop));
    line.cut(false);
    got.push(reader.next("c")["data"]["n"].take());
    got.extend(reader.got("c", "/data/n").as_array().unwrap().clone());

    let before = got.len();
    let started = std::time::Instant::now();
    sender.report("s?priority=9", report(200));
    while got.last().unwrap() != 200 {
        got.push(reader.next("c")["data"]["n"].take());
    }
    println!(
        "the urgent event came after {} others, in {:.1?}, and overtook {}",
        got.len() - before - 1,
        started.elapsed(),
        201 - got.len()
    );
    assert!(got.len() < 50, "{got:?}");
    line.cut(true);
    line.hold_to(0);
    line.cut(false);
    network.settle();
    got.extend(reader.got("c", "/data/n").as_array().unwrap().clone());
    got.retain(|n| n != 200);
    assert_eq!(got, (0..200).collect::<Vec<_>>());
}

#[test]
fn a_link_carries_a_tenth_of_the_bytes_when_a_tenth_is_wanted() {
    let bytes = |subscription: Value, gzip: bool| {
        let network = network("ab", "a-b", json!({"delivery": {"gzip": gzip}}));
        let heard = || network.line("ab").heard().len() + network.line("ba").heard().len();
        heard();
        network.user('b').subscribe("c", subscription).ok();
        network.settle();
        network.user('a').report("s", (0..5000).map(report).collect());
        network.settle();
        (network.peer("ab")["events_sent"].take(), heard())
    };
    let [flooded, wanted, packed] =
        [(json!({}), false), (json!({"filter": "zone = 3"}), false), (json!({"filter": "zone = 3"}), true)]
            .map(|(subscription, gzip)| bytes(subscription, gzip));
    println!("bytes on the line: {} flooded, {} wanted, {} with gzip", flooded.1, wanted.1, packed.1);
    assert_eq!([flooded.0, wanted.0], [5000, 500]);
    assert!(wanted.1 * 9 < flooded.1 && packed.1 < wanted.1);
}

#[test]
fn covering_and_merging_keep_most_subscriptions_at_home() {
    let mut network = Network::of("ab");
    let below = |n: usize| format!(":C{n} rdfs:subClassOf :C{} .", (n - 1) / 4);
    network.officers().for_each(|officer| _ = officer.know("classes", &(1..341).map(below).collect::<String>()).ok());
    let reader = network.user('b');
    let mut random = fastrand::Rng::with_seed(1);
    let mut distinct = std::collections::BTreeSet::new();
    reader.enter("consumers/c", json!({}));
    for n in 0..300 {
        let zone = random.u8(..10);
        let bound = random.u8(..100);
        let mut subscription = match n % 2 {
            0 => json!({"filter": format!("zone = {zone} AND speed > {bound}")}),
            _ => json!({"sparql": prefixed(&format!("ASK {{ ?x a :C{} ; :zone {} }}", random.u16(5..341), zone % 2))}),
        };
        subscription["consumers"] = json!(["c"]);
        distinct.insert(subscription.to_string());
        reader.enter(&format!("subscriptions/u{n}"), subscription);
    }
    let [covered, merged] = [false, true].map(|merge| {
        network.link("a-b", json!({"merge": merge}));
        network.settle();
        usize::try_from(network.peer("ab")["subscriptions_held"].as_u64().unwrap()).unwrap()
    });
    println!(
        "of 300 subscriptions, {} differ; {covered} are sent with covering, and {merged} with merging",
        distinct.len()
    );
    assert!(merged < covered && 2 * covered < distinct.len());
}
