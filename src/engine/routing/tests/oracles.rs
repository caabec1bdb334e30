//! Random filters, compared with SQLite's WHERE, with their own SPARQL and with their explanations.

use fastrand::Rng;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::*;
use crate::engine::testing::seeds;

const FILTERS: usize = 30;

/// Generates filters over the given fields. The numbers that it uses are exact as doubles too.
pub struct Generator {
    pub random: Rng,
    pub numbers: &'static [&'static str],
    pub texts: &'static [&'static str],
}

impl Generator {
    pub fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.random.usize(..choices.len())].to_owned()
    }

    fn number(&mut self, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return if self.random.u8(..3) > 0 {
                self.pick(self.numbers)
            } else {
                self.pick(&["0", "1", "2", "3", "-1", "2.5", "2.0", "NULL"])
            };
        };
        match self.random.u8(..12) {
            0 | 1 => format!("({} {} {})", self.number(depth), self.pick(&["+", "-", "*"]), self.number(depth)),
            // SQLite would drop the remainder of two integers.
            2 => format!("{} / {}", self.number(depth), self.pick(&["2.0", "0.5", "0"])),
            3 => format!("{}({})", self.pick(&["abs", "round", "- "]), self.number(depth)),
            4 => format!("coalesce({}, {})", self.number(depth), self.number(depth)),
            5 => format!(
                "CASE WHEN {} THEN {} {} END",
                self.condition(depth),
                self.number(depth),
                self.pick(&["", "ELSE 1"])
            ),
            6 => format!("length({})", self.text(depth)),
            _ => self.number(0),
        }
    }

    fn text(&mut self, depth: u8) -> String {
        match (depth, self.random.u8(..8)) {
            (1.., 0) => format!("{}({})", self.pick(&["lower", "upper"]), self.text(depth - 1)),
            (1.., 1) => format!("({} || {})", self.text(depth - 1), self.text(depth - 1)),
            (_, 2 | 3) => self.pick(&["'a'", "'ab'", "'B'", "''", "'a''b'"]),
            _ => self.pick(self.texts),
        }
    }

    pub fn condition(&mut self, depth: u8) -> String {
        let inner = depth.saturating_sub(1);
        let not = self.pick(&["", "", "NOT "]);
        let operator = self.pick(&["=", "=", "<>", "<", "<=", ">", ">="]);
        match self.random.u8(..if depth == 0 { 8 } else { 16 }) {
            0 | 1 => format!("{} {operator} {}", self.number(inner), self.number(inner)),
            2 => format!("{} {operator} {}", self.pick(self.numbers), self.pick(&["1", "2", "2.5"])),
            3 => format!("{} {operator} {}", self.text(inner), self.text(inner)),
            4 => format!("{} {not}BETWEEN {} AND {}", self.number(inner), self.number(0), self.number(0)),
            5 if self.random.bool() => {
                format!("{} {not}IN ({}, {})", self.number(inner), self.number(0), self.number(0))
            }
            5 => format!("{} {not}IN ('a', 'B')", self.text(inner)),
            6 => format!(
                "{} {not}LIKE {}",
                self.text(inner),
                self.pick(&["'a%'", "'%b'", "'_'", "'%a%b%'", "'A_'", "''"])
            ),
            7 => format!("{} IS {not}NULL", if self.random.bool() { self.number(inner) } else { self.text(inner) }),
            8..=10 => format!("{} AND {}", self.condition(inner), self.condition(inner)),
            11 | 12 => format!("({} OR {})", self.condition(inner), self.condition(inner)),
            13 => format!("({}) IS {not}{}", self.condition(inner), self.pick(&["TRUE", "FALSE"])),
            _ => format!("NOT ({})", self.condition(inner)),
        }
    }

    pub fn value(&mut self, is_text: bool) -> Value {
        match self.random.u8(..5) {
            0 => Value::Null,
            _ if is_text => self.pick(&["a", "ab", "B", "", "aab", "a'b"]).into(),
            _ => self.pick(&["0", "1", "2", "3", "-1", "2.5", "2.0", "1e0"]).parse().unwrap(),
        }
    }
}

#[tokio::test]
async fn filters_give_the_answers_of_sqlites_where() {
    let mut sqlite = SqliteConnection::connect("sqlite::memory:").await.unwrap();
    sqlx::raw_sql("PRAGMA case_sensitive_like = true").execute(&mut sqlite).await.unwrap();
    let schema = json!({"properties": {"a": {"type": "number"}, "b": {"type": "number"}, "s": {"type": "string"}, "t": {"type": "string"}}});
    let mut hits = 0;
    let mut trials = 0;
    for seed in seeds(60) {
        let mut generator = Generator { random: Rng::with_seed(seed), numbers: &["a", "b"], texts: &["s", "t"] };
        let mut registry = Registry::new("", (seed % 2 == 0).then(|| schema.clone()));
        let records: Vec<_> = (0..20).map(|_| json!({"a": generator.value(false), "b": generator.value(false), "s": generator.value(true), "t": generator.value(true)})).collect();
        let filters: Vec<_> = (0..FILTERS).map(|number| generator.condition(number as u8 % 4)).collect();
        filters.iter().enumerate().for_each(|(number, text)| {
            _ = registry.filter(number, text).unwrap_or_else(|error| panic!("{text}: {error}"))
        });
        let matches: Vec<_> = records.iter().map(|record| registry.matches(record)).collect();

        for (number, text) in filters.iter().enumerate() {
            let table = "SELECT key, value ->> 'a' AS a, value ->> 'b' AS b, value ->> 's' AS s, value ->> 't' AS t FROM json_each($1)";
            let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT key FROM ({table}) WHERE {text}")))
                .bind(json!(records).to_string());
            let expected: Vec<i64> = query.fetch_all(&mut sqlite).await.unwrap();
            for (row, (record, matches)) in (0..).zip(records.iter().zip(&matches)) {
                assert_eq!(matches.contains(&number), expected.contains(&row), "seed {seed}: {text} on {record}");
            }
            hits += expected.len();
            trials += records.len();
        }
    }
    assert!(hits * 5 > trials && hits * 5 < trials * 4, "{hits} of {trials} test too little");
}

#[test]
fn a_filter_its_sparql_and_its_explanation_match_the_same_records() {
    let number = json!({"type": "number"});
    let text = json!({"type": "string"});
    let list = |items: &Value| json!({"type": "array", "items": items});
    let stop = json!({"properties": {"n": number, "s": text, "at": {"properties": {"n": list(&number)}}}});
    let schema = json!({"properties": {"n": number, "many": list(&number), "s": text, "tags": list(&text), "stops": list(&stop)}});
    let mut hits = 0;
    let mut trials = 0;
    for seed in seeds(12) {
        let is_typed = seed % 2 == 0;
        let (numbers, texts): (&[_], &[_]) = match is_typed {
            true => (&["n", "many", "stops.n", "stops.at.n"], &["s", "tags", "stops.s"]),
            false => (&["n", "many", "stops.n", "stops.at.n", "s"], &["s", "tags", "stops.s", "stops"]),
        };
        let mut generator = Generator { random: Rng::with_seed(seed), numbers, texts };
        let mut registry = Registry::new("", is_typed.then(|| schema.clone()));
        let mut filters = Vec::new();
        for number in 0..FILTERS {
            let text = generator.condition(number as u8 % 3);
            let sparql = registry.filter(number, &text).unwrap_or_else(|error| panic!("{text}: {error}"));
            registry.sparql(FILTERS + number, &sparql);
            filters.push((text, sparql));
        }
        for _ in 0..10 {
            let some = |generator: &mut Generator, make: &dyn Fn(&mut Generator) -> Value| {
                (0..generator.random.u8(..3)).map(|_| make(generator)).collect::<Value>()
            };
            let number = |generator: &mut Generator| match generator.value(false) {
                Value::Number(number) if !is_typed && generator.random.u8(..4) == 0 => number.to_string().into(),
                value => value,
            };
            let stop = |generator: &mut Generator| json!({"n": number(generator), "s": generator.value(true), "at": {"n": some(generator, &number)}});
            let generator = &mut generator;
            let record = json!({"n": number(generator), "many": some(generator, &number), "s": generator.value(true), "tags": some(generator, &|generator| generator.value(true)), "stops": some(generator, &stop)});
            let matches = registry.matches(&record);
            for (number, (text, sparql)) in filters.iter().enumerate() {
                assert_eq!(
                    matches.contains(&number),
                    matches.contains(&(FILTERS + number)),
                    "seed {seed}: {text} on {record}\n{sparql}"
                );
            }
            for number in 0..FILTERS {
                let step = registry.explained(number, &record);
                assert_eq!((step.holds, step.reasons().is_empty()), (matches.contains(&number), false), "{step:#?}");
            }
            hits += matches.len();
            trials += 2 * FILTERS;
        }
    }
    assert!(hits * 5 > trials && hits * 5 < trials * 4, "{hits} of {trials} test too little");
}
