//! How the time for some work grows with the data beside it, from one size to ten times that.

use std::time::Instant;

use serde_json::json;

use crate::harness::caller::{Caller, JSON};
use crate::harness::gateway::Gateway;
use crate::timing::median;
use crate::{Outcome, sized};

/// The name of each piece of work, with its time in milliseconds.
type Times = Vec<(&'static str, f64)>;

fn milliseconds(work: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64() * 1e3)
}

fn typical(work: impl Fn() -> Outcome) -> Outcome<f64> {
    Ok(median((0..sized(15, 1)).map(|_| milliseconds(&work)).collect::<Outcome<Vec<_>>>()?))
}

fn records(owner: &Caller, size: usize) -> Outcome<Times> {
    owner.put("data-sources/cars", json!({"key": "id"}))?;
    let load = milliseconds(|| owner.fill("cars", size, |id| json!({"id": format!("car{id}"), "price": id})))?;
    let query = |fields, count: usize| match owner.post("query", fields)?["items"].as_array().map(Vec::len) {
        found if found == Some(count) => Ok(()),
        found => Err(format!("a query has found {found:?} records, and not {count}").into()),
    };
    Ok(vec![
        ("loading a keyed source", load),
        ("a page of 500 current records", typical(|| query(json!({"limit": 500}), size.min(500)))?),
        ("one record by its key", typical(|| query(json!({"filter": format!("id = 'car{}'", size - 1)}), 1))?),
    ])
}

fn queue(owner: &Caller, size: usize) -> Outcome<Times> {
    owner.put("data-sources/old", json!({}))?;
    owner.put("data-sources/new", json!({}))?;
    owner.put("consumers/c", json!({}))?;
    owner.put("subscriptions/c", json!({"consumers": ["c"], "sources": ["old", "new"]}))?;
    let pull_a_new_one = || {
        owner.post("data-sources/new/events", json!({"n": 0}))?;
        if owner.pull_and_acknowledge("c")? == 1 { Ok(()) } else { Err("a pull has missed the new event".into()) }
    };
    // The statements are first planned while the queue is short.
    typical(pull_a_new_one)?;
    owner.fill("old", size, |n| json!({"n": n}))?;
    let get = |path: &str| {
        let request = owner.request("GET", "PATH", JSON, "").replacen("/v1/PATH", path, 1);
        typical(|| owner.exchange(&request, |_| ()))
    };
    let mut times = vec![
        ("a pull of 1,000 from a backlog", typical(|| owner.pull_and_acknowledge("c").map(drop))?),
        ("a queue's length", get("/v1/consumers/c/queue")?),
        ("the metrics", get("/metrics")?),
    ];
    owner.put("data-sources/old", json!({"label": {"classification": "SECRET"}}))?;
    times.push(("a pull behind a backlog that is held back", typical(pull_a_new_one)?));
    Ok(times)
}

pub fn run() -> Outcome {
    let measure = |size| -> Outcome<Times> {
        let gateway = Gateway::start()?;
        let owner = gateway.caller("--sub owner --role admin")?;
        Ok([records(&owner, size)?, queue(&owner, size)?].concat())
    };
    let sizes = [sized(30_000, 2), sized(300_000, 20)];
    println!("  with {} records or notifications, and with {} (target: a ratio of at most 10)", sizes[0], sizes[1]);
    for ((name, small), (_, large)) in measure(sizes[0])?.into_iter().zip(measure(sizes[1])?) {
        println!("  {name}: {small:.1} and {large:.1} ms, a ratio of {:.1}", large / small);
    }
    Ok(())
}
