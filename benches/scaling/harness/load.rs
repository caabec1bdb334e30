//! The load generator: 32 connections, each of which sends its next request when the last one is answered.

use std::cell::Cell;
use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Runtime};

use crate::timing::median;
use crate::{Outcome, sized};

pub const CONNECTIONS: usize = 32;
const STEP_TIMEOUT: Duration = Duration::from_secs(120);
/// Bounds what a round writes to disk on a very fast machine.
const MAX_REQUESTS_PER_SECOND: usize = 200_000;

/// The one thread of all clients and receivers. A task that is spawned on it runs only while something blocks on it.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().expect("cannot start a tokio runtime"));

/// Runs one step of a benchmark, and fails if the step hangs.
pub fn block_on<T>(step: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let outcome = RUNTIME.block_on(async { tokio::time::timeout(STEP_TIMEOUT, step).await });
    outcome.map_err(|_| format!("a step did not end within {STEP_TIMEOUT:?}"))?
}

/// A connection in a protocol of requests and responses.
pub trait Client: Sized {
    async fn open(address: &str) -> io::Result<Self>;

    /// Returns the body of the response. A response that does not report success is an error.
    async fn send(&mut self, request: &str) -> io::Result<&str>;
}

/// When a round stops sending: after this many requests or this much time, whichever comes first.
#[derive(Clone, Copy)]
pub struct Limit {
    requests: usize,
    time: Duration,
}

impl Limit {
    pub fn requests(requests: usize) -> Self {
        Self { requests, time: Duration::MAX }
    }

    /// A round of this length when measuring, and of one request on each connection when testing.
    pub fn seconds(seconds: usize) -> Self {
        let requests = sized(seconds * MAX_REQUESTS_PER_SECOND, CONNECTIONS);
        Self { requests, time: Duration::from_secs(seconds as u64) }
    }
}

/// How many events a round got through, and how long that took.
#[derive(Clone, Copy)]
pub struct Round {
    pub events: usize,
    pub elapsed: Duration,
}

impl Round {
    /// Events a second.
    pub fn rate(&self) -> f64 {
        self.events as f64 / self.elapsed.as_secs_f64()
    }
}

pub fn median_rate(rounds: &[Round]) -> f64 {
    median(rounds.iter().map(Round::rate))
}

pub fn total_events(rounds: &[Round]) -> usize {
    rounds.iter().map(|round| round.events).sum()
}

/// Sends requests until `limit` is reached, and waits for their responses. `request` makes the request with a given
/// number, and may wait in order to hold the load back.
pub async fn flood<C: Client, R: AsRef<str>>(
    address: &str,
    limit: Limit,
    request: impl AsyncFn(usize) -> R,
) -> Outcome<Round> {
    flood_over::<C, R>(&[address; CONNECTIONS], limit, request).await
}

/// Does the same as [`flood`], with one connection for each of `addresses`.
pub async fn flood_over<C: Client, R: AsRef<str>>(
    addresses: &[&str],
    limit: Limit,
    request: impl AsyncFn(usize) -> R,
) -> Outcome<Round> {
    let clients = try_join_all(addresses.iter().map(|address| C::open(address))).await?;
    let sent = Cell::new(0);
    let started = Instant::now();
    let work = async |mut client: C| {
        while sent.get() < limit.requests && started.elapsed() < limit.time {
            let number = sent.replace(sent.get() + 1);
            client.send(request(number).await.as_ref()).await?;
        }
        io::Result::Ok(())
    };
    try_join_all(clients.into_iter().map(work)).await?;
    Ok(Round { events: sent.get(), elapsed: started.elapsed() })
}
