//! How long one principal's single events wait while others have long work done.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use futures_util::future::try_join_all;
use infod::bench::Entry;
use serde_json::{Value, json};

use crate::harness::bystander::Bystander;
use crate::harness::caller::{Caller, JSON};
use crate::harness::consumers::wait_for_backlog;
use crate::harness::gateway::Gateway;
use crate::harness::http::Connection;
use crate::harness::load::{CONNECTIONS, Client, block_on};
use crate::{Outcome, sized};

const BATCH: usize = 50_000;

impl Caller {
    pub(super) fn fill(&self, source: &str, count: usize, record: impl Fn(usize) -> Value) -> Outcome {
        (0..count).step_by(BATCH).try_for_each(|first| {
            let records = (first..count.min(first + BATCH)).map(&record);
            self.post(&format!("data-sources/{source}/events"), records.collect()).map(drop)
        })
    }

    fn know(&self, turtle: &str) -> Outcome {
        self.send("PUT", "admin/knowledge/facts", "text/turtle", &format!("PREFIX : <urn:x:> {turtle}")).map(drop)
    }

    fn wait_for_queue(&self, consumer: &str, length: usize) -> Outcome {
        let backlog =
            || Ok(self.get(&format!("consumers/{consumer}/queue"))?["backlog"].as_u64().unwrap_or(0) as usize);
        // A job goes on after its request has been answered, for longer than one wait lasts.
        (0..20).map(|_| wait_for_backlog(length..=length, backlog)).find(Result::is_ok).ok_or("a job did not end")?
    }
}

fn scene(gateway: Gateway) -> Outcome<(Caller, Bystander, Gateway)> {
    Ok((gateway.caller("--sub owner --role admin")?, Bystander::register(&gateway)?, gateway))
}

pub fn run() -> Outcome {
    beside_keyed_records()?;
    many_slow_filters()?;
    a_new_dealer()?;
    slow_queries_and_a_large_batch()
}

fn car(id: usize) -> Value {
    json!({"id": format!("car{id}"), "price": id, "note": format!("a used car {id} in fair condition")})
}

fn beside_keyed_records() -> Outcome {
    let records = sized(200_000, 20);
    let (owner, bystander, _gateway) = scene(Gateway::start()?)?;
    owner.put("data-sources/cars", json!({"key": "id"}))?;
    owner.fill("cars", records, car)?;
    let subscribe = |id: &str, mut fields: Value, matches: usize| {
        owner.put(&format!("consumers/{id}"), json!({}))?;
        fields["consumers"] = json!([id]);
        fields["sources"] = json!(["cars"]);
        owner.put(&format!("subscriptions/{id}"), fields)?;
        owner.wait_for_queue(id, matches)
    };
    println!("  beside {records} keyed records");
    bystander.watch("a subscription to one key", || subscribe("key", json!({"filter": "id = 'car7'"}), 1))?;
    bystander.watch("a subscription to one price", || subscribe("price", json!({"filter": "price = 7"}), 1))?;
    bystander.watch("its description", || subscribe("price", json!({"filter": "price = 7", "description": "x"}), 1))?;
    bystander.watch("one triple of knowledge", || owner.know(":a :b :c ."))?;
    bystander.watch("a subscription to all", || subscribe("all", json!({}), records))?;
    bystander.watch("deleting it", || owner.exchange(&owner.request("DELETE", "subscriptions/all", JSON, ""), |_| ()))
}

fn many_slow_filters() -> Outcome {
    let [records, filters] = [sized(30_000, 20), sized(1000, 3)];
    let (owner, bystander, _gateway) = scene(Gateway::start()?)?;
    owner.put("data-sources/cars", json!({"key": "id"}))?;
    owner.put("consumers/c", json!({"constraint": "source.id = 'none'"}))?;
    owner.fill("cars", records, car)?;
    for id in 0..filters {
        let fields = json!({"consumers": ["c"], "sources": ["cars"], "filter": format!("note LIKE '%car {id} in%'")});
        owner.put(&format!("subscriptions/s{id}"), fields)?;
    }
    bystander.watch(&format!("opening {filters} unindexed routes to {records} records"), || {
        owner.put("consumers/c", json!({}))?;
        owner.wait_for_queue("c", filters)
    })
}

/// One buyer in 500 wants the dealer's make.
fn a_new_dealer() -> Outcome {
    let buyers = sized(100_000, 2);
    let entries = (0..buyers).flat_map(|number| {
        let id = format!("buyer{number}");
        let filter = format!("source.name = 'make {}' AND price < {number}", number % 500);
        let subscription = json!({"consumers": [id], "filter": filter});
        [Entry::consumer(id.clone(), "owner".into()), Entry::subscription(id, "owner".into(), subscription)]
    });
    let (owner, bystander, _gateway) = scene(Gateway::start_on(Gateway::storage_with(entries)?)?)?;
    owner.put("consumers/dealer", json!({}))?;
    bystander.watch(&format!("a new dealer among {buyers} buyers"), || {
        owner.put("data-sources/dealer", json!({"key": "id", "name": "make 0", "notify": "dealer"}))?;
        owner.wait_for_queue("dealer", buyers.div_ceil(500))
    })
}

fn slow_queries_and_a_large_batch() -> Outcome {
    let (owner, bystander, gateway) = scene(Gateway::start()?)?;
    owner.know(&(0..sized(1000, 3)).map(|unit| format!(":u{unit} :name 'unit {unit}' .\n")).collect::<String>())?;
    let query = "PREFIX : <urn:x:> SELECT (COUNT(*) AS ?n) { ?a :name ?x . ?b :name ?y FILTER(LCASE(?x) = LCASE(?y)) }";
    let request = owner.request("POST", "knowledge/sparql", "application/sparql-query", query);
    let ask = async || Connection::open(&owner.address).await?.send(&request).await.map(drop);
    bystander.watch(&format!("{CONNECTIONS} slow queries"), || {
        block_on(async { Ok(try_join_all((0..CONNECTIONS).map(|_| ask())).await.map(drop)?) })
    })?;

    let rows = sized(100_000, 20);
    owner.put("data-sources/weather", json!({}))?;
    owner.put("consumers/c", json!({}))?;
    owner.put("subscriptions/c", json!({"consumers": ["c"], "sources": ["weather"], "filter": "temp > 38"}))?;
    let lines = (0..rows).map(|row| format!("st{},{}.5,{}\n", row % 5000, row % 40, row % 30));
    let table = format!("station,temp,wind\n{}", lines.collect::<String>());
    let publish = || owner.send("POST", "data-sources/weather/events", "text/csv", &table).map(drop);
    bystander.watch(&format!("a batch of {rows} rows"), publish)?;
    let editor = gateway.caller("--sub editor --role admin")?;
    let is_done = &AtomicBool::new(false);
    thread::scope(|scope| {
        let edits = scope.spawn(move || {
            (0..).take_while(|_| !is_done.load(Ordering::SeqCst)).all(|cell| {
                thread::sleep(Duration::from_millis(200));
                editor.know(&format!(":unit :at :cell{cell} .")).is_ok()
            })
        });
        let outcome = bystander.watch("the same while the knowledge changes five times a second", publish);
        is_done.store(true, Ordering::SeqCst);
        edits.join().is_ok_and(|all_worked| all_worked).then_some(outcome).ok_or("a change of the knowledge failed")?
    })
}
