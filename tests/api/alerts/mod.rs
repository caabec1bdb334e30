//! Alerts as settings of a subscription, and the forms in which notifications are delivered.

mod access;
mod clock;
mod oracles;
mod outputs;
mod refusals;
mod spells;
mod windows;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::*;

/// The start of 2020, in seconds since the epoch.
const START: i64 = 1_577_836_800;

fn at(minute: i64) -> String {
    Timestamp::from_second(START + 60 * minute).unwrap().to_string()
}

fn reading(zone: &str, minute: i64, temp: impl Into<Value>) -> Value {
    json!({"zone": zone, "at": at(minute), "temp": temp.into()})
}

/// One reading every ten minutes, so that the time which a test takes never completes anything.
fn series(zone: &str, first_minute: i64, temps: &[i64]) -> Value {
    temps.iter().zip((first_minute..).step_by(10)).map(|(temp, minute)| reading(zone, minute, *temp)).collect()
}

/// Someone with the source `s`, whose events have the time in `at`.
fn with_readings(gateway: &Gateway) -> Client {
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"derive": {"time": "at"}}));
    user
}

/// Waits until the processors have read all their inputs, and then gives all that is queued.
#[track_caller]
fn settled(gateway: &Gateway, user: &Client, consumer: &str) -> Vec<Value> {
    let waiting = || Database::count_rows(&gateway.database_url(), "SELECT position FROM inputs LIMIT 1").unwrap();
    eventually("the inputs are read", || (waiting() == 0).then_some(()));
    user.drain(consumer)
}

/// Each notification's values at some JSON pointers, as one line.
fn lines(items: &[Value], pointers: &[&str]) -> Vec<String> {
    let text =
        |value: Option<&Value>| value.map_or("-".to_owned(), |it| it.as_str().map_or(it.to_string(), str::to_owned));
    items.iter().map(|item| Vec::from_iter(pointers.iter().map(|it| text(item.pointer(it)))).join(" ")).collect()
}

fn changes(items: &[Value]) -> Vec<String> {
    lines(items, &["/change", "/subject", "/data/temp"])
}
