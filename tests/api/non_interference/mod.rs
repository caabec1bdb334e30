//! Two gateways get the same low requests and different high ones. What low callers see must be the same.

mod knowledge;
mod releases;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fastrand::Rng;
use regex::Regex;

use crate::harness::*;

const STEPS: usize = 150;
const WORDS: [&str; 3] = ["owl", "kite", "wren"];
const KINDS: [&str; 7] =
    ["vocabularies", "publishers", "data-sources", "subscribers", "consumers", "subscriptions", "registry/queries"];

fn pick<T: Clone>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())].clone()
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TEST_SEEDS").map_or(3, |count| count.parse().unwrap())
}

/// A reply without what differs between any two gateways.
fn comparable(reply: &Reply) -> String {
    static IDS_AND_TIMES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"[0-9a-f]{8}-[0-9a-f-]{27}(_\d+)?|\d{4}-\d\d-\d\dT[\d:.]+Z|127\.0\.0\.1:\d+|whsec_[^"]+"#).unwrap()
    });
    format!("{} {}", reply.status, IDS_AND_TIMES.replace_all(&reply.text, "_"))
}

struct World {
    gateway: Gateway,
    high: Client,
    /// Chooses all that is high.
    secrets: Rng,
    has_high_events: bool,
}

impl World {
    fn new(seed: u64, has_high_events: bool) -> Self {
        let gateway = Gateway::start();
        let high = gateway.holding(
            "high",
            json!({"clearance": "TOP SECRET", "affiliations": ["NOR"], "compartments": ["X"], "roles": ["admin"]}),
        );
        let mut world = Self { gateway, high, secrets: Rng::with_seed(seed), has_high_events };
        let high = &world.high;
        let low = world.gateway.user("low");
        high.know("terms", "<urn:infod:field:alias> <urn:infod:classification> 'SECRET' .").ok();
        high.vocabulary("open", "property", record(json!({"rank": "integer"}))).ok();
        low.enter("consumers/inbox", json!({"shared": true}));
        low.enter("data-sources/low", json!({"notify": "inbox"}));
        low.subscribe("inbox", json!({})).ok();
        high.subscribe("mixed", json!({})).ok();
        (0..9).for_each(|entry| world.write_high(entry));
        world.high.enter("data-sources/mixed", json!({"publisher": "high"}));
        world.high.enter("data-sources/keyed", json!({"key": "n"}));
        world
    }

    /// The same ids exist in both worlds, as ids are unclassified.
    fn write_high(&mut self, entry: usize) {
        let random = &mut self.secrets;
        let word = pick(random, &WORDS);
        let rank = random.u8(..3);
        let (path, mut body) = match entry {
            0 => ("admin/vocabularies/data", json!({"schema": record(json!({word: "integer"}))})),
            1 => (
                "admin/vocabularies/vetting",
                json!({"kind": "property", "attested": true, "schema": record(json!({word: "integer"}))}),
            ),
            2 => ("publishers/high", json!({"properties": {"open": {"rank": rank}}})),
            3 => ("subscribers/high", json!({"constraint": format!("consumer.open.rank = {rank}")})),
            4 => (
                "data-sources/high",
                json!({"vocabulary": random.bool().then_some("data"), "properties": {"open": {"rank": rank}}}),
            ),
            5 => ("data-sources/high-keyed", json!({"key": "n"})),
            6 => ("consumers/high", json!({"shared": random.bool(), "properties": {"open": {"rank": rank}}})),
            7 => {
                let consumers = pick(random, &["inbox", "mixed", "high"]);
                let sources = pick(random, &[Value::Null, json!(["high"])]);
                (
                    "subscriptions/high",
                    json!({"consumers": [consumers], "sources": sources, "filter": format!("n <> {rank}")}),
                )
            }
            _ => {
                self.high.put("/v1/consumers/inbox/properties/vetting", json!({word: rank})).ok();
                return;
            }
        };
        body["name"] = word.into();
        body["label"] = pick(random, &[secret(), json!({"releasable_to": ["NOR"]}), json!({"compartments": ["X"]})]);
        self.high.enter(&format!("{path}{}", if entry < 2 { "?cascade=true" } else { "" }), body);
    }

    fn publish_high(&mut self) {
        let random = &mut self.secrets;
        let high = &self.high;
        let n = random.u8(..3);
        match random.u8(..6) {
            _ if !self.has_high_events => {}
            0 => _ = high.report("mixed?classification=SECRET&priority=9", json!([{"n": n}, {"n": n}])),
            1 => _ = high.report("mixed?compartments=X&to=inbox,mixed", json!({"n": n})),
            2 => _ = high.report("mixed", json!({"n": n, "alias": "x"})),
            3 => _ = high.report("high", json!({"n": n})),
            4 => _ = high.report("high-keyed?snapshot=true", json!({"n": n})),
            _ => _ = high.report("high-keyed", json!({"n": n, "at": random.u8(..)})),
        }
    }

    /// One low request. The callers are a user, an administrator, and the high principal with a low token.
    fn observe(&mut self, random: &mut Rng) -> Reply {
        let low = self.gateway.user("low");
        let admin = self.gateway.admin();
        let lowered = self.gateway.user("high");
        let anyone = pick(random, &[&low, &admin, &lowered]);
        let word = pick(random, &WORDS);
        let rank = random.u8(..3);
        let party = pick(random, &["publisher", "source", "consumer"]);
        let probe = pick(
            random,
            &[
                format!("{party}.name = '{word}'"),
                format!("{party}.rank = {rank}"),
                format!("{party}.{word} IS NULL"),
                format!("NOT {party}.name LIKE '%e%' OR n = 1"),
            ],
        );
        let (queue, reader) = pick(random, &[("inbox", &low), ("mixed", &lowered), ("high", &lowered)]);
        match random.u8(..20) {
            0 => anyone.get(&format!("/v1/{}?limit={}", pick(random, &KINDS), pick(random, &[1, 100]))),
            1 => anyone.get(&format!("/v1/{}/{}", pick(random, &KINDS), pick(random, &["high", "data", "inbox", "mixed"]))),
            2 => anyone.get(&format!("/v1/routes?{}", pick(random, &["", "limit=1", "source=high", "consumer=inbox"]))),
            3 => {
                let query = pick(random, &["SELECT ?p ?o { ?s ?p ?o FILTER(!isBlank(?o)) } ORDER BY ?p ?o", "SELECT (COUNT(*) AS ?n) { ?r a <urn:infod:Route> }"]);
                anyone.send("POST", "/v1/registry/sparql", SPARQL, query)
            }
            4 => low.put(&format!("/v1/subscriptions/probe-{rank}"), json!({"consumers": pick(random, &[json!("*"), json!(["inbox"]), json!(["high"])]), "constraint": probe, "notify": "inbox"})),
            5 => low.put("/v1/subscriptions/copy", json!({"consumers": ["inbox"], "select": [format!("{party}.name AS name")]})),
            6 => low.put("/v1/subscriptions/named", json!({"consumers": ["inbox"], "filter": format!("{word}s = 1"), "vocabulary": pick(random, &["data", "date"]), "sources": ["high"]})),
            7 => low.put("/v1/data-sources/low", json!({"notify": "inbox", "constraint": probe})),
            8 => low.publish(pick(random, &["low", "low?to=high"]), JSON, json!({"n": rank}).to_string()),
            9 | 10 => lowered.publish(pick(random, &["mixed", "keyed"]), JSON, json!({"n": rank, "word": word}).to_string()),
            11 => admin.put("/v1/admin/vocabularies/open", json!({"kind": "property", "schema": record(json!({"rank": {"type": "integer", "maximum": rank + 2}}))})),
            18 => anyone.post("/v1/query?limit=1000", json!({"since": pick(random, &[Value::Null, json!("PT1H")]), "constraint": pick(random, &[Value::Null, json!(probe)])})),
            19 => anyone.post("/v1/query?limit=1000", json!({"since": "PT1H", "pattern": "MEASURES A.n AS a, B.n AS b PATTERN (A B) DEFINE B AS n > PREV(n)"})),
12 => {
let reply = admin.get("/v1/admin/audit?action=refused&limit=1000&who=high");
// When repeats are counted up and written depends on the clock.
let lines: BTreeSet<_> = reply.items().iter().map(|line| format!("{} {}", line["target"], line["why"])).collect();
Reply { text: format!("{lines:?}"), ..reply }
}
            13 => reader.get(&format!("/v1/consumers/{queue}/{}", pick(random, &["dead-letters", "queue"]))),
14 => {
let reply = admin.get("/metrics");
// Times differ, and so do the counts in their buckets.
Reply { text: reply.text.lines().filter(|line| !line.contains("seconds") || line.contains("_count")).collect(), ..reply }
}
            _ => {
                let reply = reader.post(&format!("/v1/consumers/{queue}/pull"), json!({"max": pick(random, &[1, 100])}));
                reader.post(&format!("/v1/consumers/{queue}/ack"), json!({"ids": each(&reply.items(), "id")})).ok();
                reply
            }
        }
    }
}

#[test]
fn what_a_low_principal_observes_does_not_depend_on_high_events_or_entries() {
    let mut delivered = 0;
    for seed in seeds() {
        let mut worlds = [World::new(2 * seed, true), World::new(2 * seed + 1, false)];
        let mut random = Rng::with_seed(seed);
        for step in 0..STEPS {
            let entry = random.usize(..30);
            let script = random.u64(..);
            let [one, other] = worlds.each_mut().map(|world| {
                (entry < 9).then(|| world.write_high(entry));
                world.publish_high();
                let reply = world.observe(&mut Rng::with_seed(script));
                comparable(&reply)
            });
            assert_eq!(one, other, "seed {seed}, step {step}");
            delivered += one.matches("infod.event").count();
        }
        assert!(worlds[0].high.drain("mixed").len() > worlds[1].high.drain("mixed").len());
    }
    assert!(delivered > 0);
}
