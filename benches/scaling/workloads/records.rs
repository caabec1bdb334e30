//! Filters and topics on flat JSON records.

use fastrand::Rng;
use infod::bench::Sent;
use serde_json::{Value, json};

use super::{Workload, scattered};
use crate::Outcome;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Equalities,
    EqualityAndRange,
    Range,
    In,
    Or,
    Negation,
}

/// Its subscriptions take the forms in turn.
pub struct Filters(pub &'static str, pub &'static [Form]);

pub const ALL_FORMS: Filters = Filters(
    "filters of all forms",
    &[Form::Equalities, Form::EqualityAndRange, Form::Range, Form::In, Form::Or, Form::Negation],
);
pub const THRESHOLDS: Filters = Filters("an equality and a range", &[Form::EqualityAndRange]);
pub const LISTS: Filters = Filters("lists", &[Form::In]);

impl Filters {
    fn form(&self, number: usize) -> Form {
        self.1[number % self.1.len()]
    }

    /// The filter, and Quamina's patterns of which one must match.
    pub fn spellings(&self, n: usize) -> (String, Vec<Value>) {
        let [site, line, unit] = scattered(n);
        let limit = n % 50;
        let low = 10 * n;
        match self.form(n) {
            Form::Equalities => (
                format!("site = 's{site}' AND line = 'l{line}' AND unit = 'u{unit}'"),
                vec![json!({"site": [format!("s{site}")], "line": [format!("l{line}")], "unit": [format!("u{unit}")]})],
            ),
            Form::EqualityAndRange => (
                format!("sensor = 'n{n}' AND value > {limit}"),
                vec![json!({"sensor": [format!("n{n}")], "value": [{"numeric": [">", limit]}]})],
            ),
            Form::Range => (
                format!("reading BETWEEN {low} AND {}", low + 5),
                vec![json!({"reading": [{"numeric": [">=", low, "<=", low + 5]}]})],
            ),
            Form::In => (
                format!("tag IN ('a{n}', 'b{n}', 'c{n}')"),
                vec![json!({"tag": [format!("a{n}"), format!("b{n}"), format!("c{n}")]})],
            ),
            Form::Or => (
                format!("sensor = 'n{n}' OR tag = 'b{n}'"),
                vec![json!({"sensor": [format!("n{n}")]}), json!({"tag": [format!("b{n}")]})],
            ),
            Form::Negation => (
                format!("sensor = 'n{n}' AND state NOT IN ('off', 'test')"),
                vec![json!({"sensor": [format!("n{n}")], "state": [{"anything-but": ["off", "test"]}]})],
            ),
        }
    }

    pub fn record(&self, aim: usize, serial: usize, random: &mut Rng) -> Value {
        let [site, line, unit] = scattered(aim);
        json!({
            "id": serial, "site": format!("s{site}"), "line": format!("l{line}"), "unit": format!("u{unit}"),
            "sensor": format!("n{aim}"), "tag": format!("b{aim}"), "reading": 10 * aim + random.usize(..5),
            "value": random.u8(50..100), "state": "on",
        })
    }
}

impl Workload for Filters {
    fn name(&self) -> &'static str {
        self.0
    }

    fn subscription(&self, number: usize) -> Value {
        json!({"filter": self.spellings(number).0})
    }

    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent> {
        Ok(Sent::new("application/json", None, self.record(aim, serial, random).to_string())?)
    }
}

/// Exact, and with wildcards at either end.
pub struct Topics;

fn levels(number: usize) -> String {
    let [site, line, unit] = scattered(number);
    format!("s{site}/l{line}/u{unit}")
}

impl Workload for Topics {
    fn name(&self) -> &'static str {
        "topics"
    }

    fn subscription(&self, number: usize) -> Value {
        let (before, after) = [("plant/", "/heat"), ("plant/", "/*"), ("*/", "//."), ("//", "/heat")][number % 4];
        json!({"topic": format!("{before}{}{after}", levels(number))})
    }

    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent> {
        let record = json!({"id": serial, "value": random.u8(..)});
        Ok(Sent::new("application/json", Some(&format!("plant/{}/heat", levels(aim))), record.to_string())?)
    }
}
