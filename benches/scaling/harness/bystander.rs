//! Another principal, who publishes single events while some long work runs, and notes the longest wait.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use serde_json::json;

use super::caller::JSON;
use super::gateway::Gateway;
use super::http::Connection;
use super::load::Client;
use crate::Outcome;

const PAUSE: Duration = Duration::from_millis(20);

pub struct Bystander {
    address: String,
    request: String,
}

impl Bystander {
    pub fn register(gateway: &Gateway) -> Outcome<Self> {
        let caller = gateway.caller("--sub bystander --role publisher")?;
        caller.put("data-sources/bystander", json!({}))?;
        let request = caller.request("POST", "data-sources/bystander/events", JSON, r#"{"ping":1}"#);
        Ok(Self { address: caller.address, request })
    }

    /// It has a runtime of its own, so that what the benchmark does meanwhile cannot delay it.
    fn publish_until(&self, is_done: &AtomicBool) -> io::Result<Duration> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut connection = Connection::open(&self.address).await?;
            let mut longest = Duration::ZERO;
            while !is_done.load(Ordering::SeqCst) {
                let started = Instant::now();
                connection.send(&self.request).await?;
                longest = longest.max(started.elapsed());
                tokio::time::sleep(PAUSE).await;
            }
            Ok(longest)
        })
    }

    /// Does some work, and prints how long that took and how long this principal had to wait.
    pub fn watch(&self, name: &str, work: impl FnOnce() -> Outcome) -> Outcome {
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            let publisher = scope.spawn(|| self.publish_until(&is_done));
            let started = Instant::now();
            let outcome = work();
            let took = started.elapsed();
            is_done.store(true, Ordering::SeqCst);
            let longest = publisher.join().map_err(|_| "the bystander panicked")??;
            println!("  {name}: {took:.2?}, and another's longest wait is {} ms (target: 250)", longest.as_millis());
            outcome
        })
    }
}
