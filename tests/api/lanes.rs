//! Several gateways that commit to one database at once.

use std::collections::BTreeMap;
use std::sync::RwLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::harness::*;

const PUBLISHERS: usize = 4;
const EVENTS: usize = 60;
const KEYS: usize = 5;

/// One user's way to each of some gateways, which may be replaced at any time.
struct Balancer(RwLock<Vec<Client>>);

impl Balancer {
    /// Sends a request to one gateway after another, until one takes it.
    fn send(&self, random: &mut fastrand::Rng, request: impl Fn(&Client) -> Option<Reply>) -> Value {
        eventually("a gateway that answers", || {
            let client = random.choice(&*self.0.read().unwrap()).unwrap().clone();
            request(&client).filter(|reply| reply.status != 503)
        })
        .ok()
    }

    fn put(&self, random: &mut fastrand::Rng, path: &str, entry: &Value) {
        self.send(random, |client| client.try_send("PUT", &format!("/v1/{path}"), JSON, entry.to_string()));
    }
}

/// The numbers of each publisher's events, in the order of the notifications.
fn by_publisher(notifications: &[Value]) -> BTreeMap<u64, Vec<u64>> {
    let mut numbers = BTreeMap::<_, Vec<_>>::new();
    for data in notifications.iter().map(|it| &it["data"]) {
        numbers.entry(data["by"].as_u64().unwrap()).or_default().push(data["n"].as_u64().unwrap());
    }
    numbers
}

/// Follows the changes of keyed records, each of which must be news, and gives the version that each key ends at.
fn last_versions(notifications: &[Value]) -> BTreeMap<String, u64> {
    let mut versions = BTreeMap::new();
    for notification in notifications {
        let version = notification["data"]["n"].as_u64().unwrap();
        let before = versions.insert(notification["subject"].as_str().unwrap().to_owned(), version);
        assert!(before.is_none_or(|before| before < version), "{notification} after {before:?}");
        assert_eq!(notification["change"], if before.is_some() { "changed" } else { "added" });
    }
    versions
}

/// Each publisher waits for an answer before it sends the next event, each time to any gateway. Meanwhile subscriptions
/// come that start in the past or ask for current records, and gateways are killed.
fn publish_change_and_kill(seed: u64) {
    let first = Gateway::posting("50ms,50ms,50ms");
    let receiver = Receiver::answering(Some(200));
    let user = first.user("user");
    user.source("plain");
    user.enter("data-sources/keyed", json!({"key": "id"}));
    user.subscribe("pulled", json!({"sources": ["plain"]})).ok();
    user.enter("consumers/pushed", json!({"endpoint": {"url": receiver.url}}));
    user.enter("subscriptions/pushed", json!({"consumers": ["pushed"], "sources": ["plain"]}));
    let mut gateways = [first.twin(), first.twin(), first];
    let balancer = Balancer(RwLock::new(gateways.iter().map(|gateway| gateway.user("user")).collect()));
    let published = AtomicUsize::new(0);
    let rounds = 6;

    std::thread::scope(|scope| {
        for by in 0..PUBLISHERS {
            let (balancer, published) = (&balancer, &published);
            scope.spawn(move || {
                let random = &mut fastrand::Rng::with_seed(100 * seed + by as u64);
                for n in 0..EVENTS {
                    let key = format!("{by}-{n}");
                    let record = json!({"by": by, "n": n, "id": format!("{by}-{}", n % KEYS)}).to_string();
                    for source in ["plain", "keyed"] {
                        let path = format!("/v1/data-sources/{source}/events");
                        let post = |client: &Client| {
                            client.with_header("Idempotency-Key", &key).try_send("POST", &path, JSON, record.clone())
                        };
                        balancer.send(random, post);
                    }
                    published.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        let random = &mut fastrand::Rng::with_seed(seed);
        for round in 0..rounds {
            let due = (round + 1) * PUBLISHERS * EVENTS / (rounds + 2);
            eventually("more events", || (published.load(Ordering::Relaxed) >= due).then_some(()));
            for (id, mut fields) in [
                (format!("past{round}"), json!({"sources": ["plain"], "since": "2020-01-01T00:00:00Z"})),
                (format!("current{round}"), json!({"sources": ["keyed"]})),
            ] {
                fields["consumers"] = json!([id]);
                balancer.put(random, &format!("consumers/{id}"), &json!({}));
                balancer.put(random, &format!("subscriptions/{id}"), &fields);
            }
            if round % 2 == 0 {
                let index = random.usize(..gateways.len());
                gateways[index].crash_and_restart();
                balancer.0.write().unwrap()[index] = gateways[index].user("user");
            }
        }
    });

    let user = gateways[0].user("user");
    let all: BTreeMap<_, _> = (0..PUBLISHERS as u64).map(|by| (by, Vec::from_iter(0..EVENTS as u64))).collect();
    let current: BTreeMap<_, _> = (0..PUBLISHERS)
        .flat_map(|by| (EVENTS - KEYS..EVENTS).map(move |n| (format!("{by}-{}", n % KEYS), n as u64)))
        .collect();
    assert_eq!(by_publisher(&user.drain("pulled")), all, "seed {seed}");
    for round in 0..rounds {
        let replay = format!("/v1/subscriptions/past{round}");
        eventually("the end of a replay", || (user.get(&replay).ok()["replaying"] != true).then_some(()));
        assert_eq!(by_publisher(&user.drain(&format!("past{round}"))), all, "seed {seed}");
        assert_eq!(last_versions(&user.drain(&format!("current{round}"))), current, "seed {seed}");
    }
    // A gateway that is killed may leave its last deliveries to be repeated.
    let first_arrivals = eventually("all deliveries", || {
        let mut seen = std::collections::HashSet::new();
        let posted = receiver.requests().into_iter().map(|request| request.json());
        let firsts: Vec<_> = posted.filter(|it| seen.insert(it["id"].to_string())).collect();
        (firsts.len() >= PUBLISHERS * EVENTS).then_some(firsts)
    });
    assert_eq!(by_publisher(&first_arrivals), all, "seed {seed}");
}

#[test]
fn order_holds_without_gap_or_duplicate_among_publishers_changes_replays_and_kills() {
    let seeds = std::env::var("TEST_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(publish_change_and_kill);
}

#[test]
fn a_sender_gets_in_order_what_other_gateways_append_between_its_own_commits() {
    let one = Gateway::posting("1s");
    let other = one.twin();
    let receiver = Receiver::answering(Some(200));
    let users = [one.user("user"), other.user("user")];
    users[0].source("s");
    users[0].enter("consumers/c", json!({"endpoint": {"url": receiver.url}}));
    users[0].enter("subscriptions/c", json!({"consumers": ["c"]}));
    let mut random = fastrand::Rng::with_seed(1);
    let mut ids = Vec::new();
    for n in 0..100 {
        ids.push(users[random.usize(..2)].report("s", json!({"n": n}))["ids"][0].as_str().unwrap().to_owned());
    }
    assert_eq!(receiver.event_ids(ids.len()), ids);
}

#[test]
fn a_keyed_source_that_is_being_written_holds_up_no_other() {
    if Database::server().is_none() {
        return;
    }
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("plain");
    ["busy", "free"].into_iter().for_each(|id| _ = user.enter(&format!("data-sources/{id}"), json!({"key": "id"})));
    user.subscribe("c", json!({})).ok();
    let lock = "SELECT lock_sources(ARRAY[entry_key]) FROM entries WHERE id = 'busy'";
    let _in_flight = HeldLock::take(&gateway.database_url(), lock);
    user.report("plain", json!({"n": 1}));
    user.report("free", json!({"id": "a", "n": 2}));
    user.report("free?priority=9", json!({"id": "a", "n": 3}));
    user.delete("/v1/data-sources/free/records/a").ok();
    assert_eq!(user.got("c", "/data/n"), json!([2, 3, 3, 1]));
}

/// Each change has a higher priority than some of those that are queued, so it has to edit the queue.
#[test]
fn lanes_that_edit_one_queue_keep_the_order_of_each_key() {
    let first = Gateway::start();
    let gateways = [first.twin(), first.twin(), first];
    let users = gateways.each_ref().map(|gateway| gateway.user("user"));
    (0..PUBLISHERS).for_each(|by| _ = users[0].enter(&format!("data-sources/s{by}"), json!({"key": "id"})));
    users[0].subscribe("c", json!({})).ok();
    let mut notifications = Vec::new();
    std::thread::scope(|scope| {
        let publish = |by: usize| {
            let users = &users;
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(by as u64);
                for n in 0..EVENTS / 2 {
                    let source = format!("s{by}?priority={}", n % 10);
                    random.choice(users).unwrap().report(&source, json!({"id": by, "by": by, "n": n}));
                }
            })
        };
        let publishers: Vec<_> = (0..PUBLISHERS).map(publish).collect();
        while !publishers.iter().all(|publisher| publisher.is_finished()) {
            std::thread::sleep(std::time::Duration::from_millis(200));
            notifications.extend(users[0].drain("c"));
        }
    });
    notifications.extend(users[0].drain("c"));
    let all = (0..PUBLISHERS as u64).map(|by| (by, Vec::from_iter(0..EVENTS as u64 / 2)));
    assert_eq!(by_publisher(&notifications), all.collect());
}

#[test]
fn an_append_in_flight_holds_up_no_other_and_may_fail() {
    if Database::server().is_none() {
        return;
    }
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({})).ok();
    let reserve = "SELECT reserve_positions(5, registry_position, registry_stamp, true) FROM log_head";
    let in_flight = HeldLock::take(&gateway.database_url(), reserve);
    user.with_header("Idempotency-Key", "first").report("s", json!({"n": 1}));
    user.report("s", (2..5000).map(|n| json!({"n": n})).collect());
    drop(in_flight);
    assert_eq!(user.got("c", "/data/n"), Value::from_iter(1..5000));
}
