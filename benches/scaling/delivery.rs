//! From publishing to a webhook, over HTTP against the real binary on SQLite; and the memory of a long backlog.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::gateway::{Caller, Gateway};
use crate::{Outcome, sized};

const RATE: usize = 1000;
const ANSWER: Duration = Duration::from_millis(10);

fn consumers() -> usize {
    sized(100, 3)
}

fn dead_endpoints() -> usize {
    sized(1000, 3)
}

fn rounds() -> usize {
    sized(5, 1)
}

fn events_in_a_round() -> usize {
    sized(5 * RATE, 20)
}

fn backlog_length() -> usize {
    sized(1_000_000, 1000)
}

/// Notes how long after its `due` each event arrives.
struct Receiver {
    url: String,
    start: Instant,
    latencies: Arc<Mutex<Vec<f64>>>,
}

impl Receiver {
    async fn start() -> Outcome<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let start = Instant::now();
        let url = format!("http://{}/", listener.local_addr()?);
        let latencies = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&latencies);
        let receive = async move |body: Bytes| {
            let due = serde_json::from_slice::<Value>(&body).ok().and_then(|event| event["data"]["due"].as_f64());
            noted
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(due.map(|due| start.elapsed().as_secs_f64() - due));
            tokio::time::sleep(ANSWER).await;
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
        Ok(Self { url, start, latencies })
    }

    /// Publishes at an even rate, whether or not the answers keep up, and gives the latencies in seconds.
    ///
    /// Each is counted from when its event was due to be sent, so that a stall is charged to all that it delays.
    async fn round(&self, caller: &Caller, random: &mut Rng) -> Outcome<Vec<f64>> {
        let first = Instant::now();
        let mut requests = tokio::task::JoinSet::new();
        for number in 0..events_in_a_round() {
            let due = first + Duration::from_secs_f64(number as f64 / RATE as f64);
            tokio::time::sleep_until(due.into()).await;
            let event = json!({"live": random.usize(..consumers()), "dead": random.usize(..10 * dead_endpoints()), "due": (due - self.start).as_secs_f64()});
            requests.spawn(caller.start_post("data-sources/s/events", &event));
        }
        for answer in requests.join_all().await {
            answer?.error_for_status()?;
        }
        let latencies = || self.latencies.lock().unwrap_or_else(PoisonError::into_inner);
        while latencies().len() < events_in_a_round() {
            if first.elapsed() > Duration::from_secs(120) {
                return Err("not all events arrived".into());
            }
            tokio::time::sleep(ANSWER).await;
        }
        Ok(std::mem::take(&mut *latencies()))
    }
}

/// With `dead` consumers whose endpoints refuse connections. Each has a backlog, which one event in ten adds to.
fn open(receiver: &Receiver, dead: usize) -> Outcome<(Gateway, Caller)> {
    let gateway = Gateway::start("--allow-private 127.0.0.1")?;
    let caller = gateway.caller("--sub bench --role admin")?;
    let closed = format!("http://{}/", std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    caller.put("data-sources/s", json!({}))?;
    for (kind, count, url) in [("live", consumers(), &receiver.url), ("dead", dead, &closed)] {
        for number in 0..count {
            let id = format!("{kind}-{number}");
            caller.put(&format!("consumers/{id}"), json!({"endpoint": {"url": url}}))?;
            caller.put(
                &format!("subscriptions/{id}"),
                json!({"consumers": [id], "filter": format!("{kind} = {number}")}),
            )?;
        }
    }
    caller.post("data-sources/s/events", (0..dead_endpoints()).map(|number| json!({"dead": number})).collect())?;
    Ok((gateway, caller))
}

fn latency() -> Outcome {
    let runtime = crate::load::runtime()?;
    let receiver = runtime.block_on(Receiver::start())?;
    let sides = [open(&receiver, 0)?, open(&receiver, dead_endpoints())?];
    let mut random = Rng::with_seed(1);
    let mut all = [Vec::new(), Vec::new()];
    // The first round only opens connections.
    for round in 0..=rounds() {
        for ((_, caller), latencies) in sides.iter().zip(&mut all) {
            latencies.extend(runtime.block_on(receiver.round(caller, &mut random))?.into_iter().filter(|_| round > 0));
        }
    }
    let [alone, beside] = all.map(|mut latencies| {
        latencies.sort_by(f64::total_cmp);
        [50, 99].map(|percent| 1e3 * latencies[latencies.len() * percent / 100])
    });
    for (dead, [median, high]) in [(0, alone), (dead_endpoints(), beside)] {
        println!(
            "  with {dead:>4} dead endpoints: {median:.1} ms in the median, {high:.1} ms at the 99th percentile (target: under 50)"
        );
    }
    println!("  ratios {:.2} and {:.2} (target: under 1.1)", beside[0] / alone[0], beside[1] / alone[1]);
    Ok(())
}

fn backlog() -> Outcome {
    let gateway = Gateway::start("--allow-private 127.0.0.1")?;
    let caller = gateway.caller("--sub bench --role admin")?;
    let closed = format!("http://{}/", std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    caller.put("data-sources/s", json!({}))?;
    for number in 0..10 {
        caller.put(&format!("consumers/c{number}"), json!({"endpoint": {"url": closed}}))?;
    }
    caller.put("subscriptions/all", json!({"consumers": "*"}))?;
    let before = gateway.mebibytes("VmHWM");
    for _ in 0..backlog_length() / 1000 {
        caller.post("data-sources/s/events", (0..100).map(|n| json!({"n": n, "text": "x".repeat(200)})).collect())?;
    }
    let length =
        caller.send("GET", "consumers/c0/queue", "text/plain", String::new())?["backlog"].as_u64().unwrap_or(0);
    for (before, after) in before.into_iter().zip(gateway.mebibytes("VmHWM")) {
        println!(
            "  a backlog of {}: peak memory goes from {before:.0} to {after:.0} MiB (target: under 100 more)",
            10 * length
        );
    }
    Ok(())
}

pub fn run() -> Outcome {
    latency().and_then(|()| backlog())
}
