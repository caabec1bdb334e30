//! Helpers for the tests of matching: examples, budgets, and a comparison with the textbook matcher on random cases.

mod budgets;
mod meaning;
mod oracle;

use std::sync::Arc;

use super::{CompiledQuery, Eligibility, EventScope, IndexEntry, MatchOutcome, QueryIndex};
use crate::engine::reasoning::Entailed;
use crate::engine::testing::{QUERY_PREFIXES, entailed, knowledge};
use crate::model::{Key, Limits, now};

fn entry(key: usize, owner: &str, query: &str) -> IndexEntry {
    let compiled = CompiledQuery::compile(&format!("{QUERY_PREFIXES}{query}"), &Limits::DEFAULT);
    let compiled = Arc::new(compiled.unwrap_or_else(|error| panic!("{query}: {error}")));
    IndexEntry::unscoped(Key(key as i64), &owner.parse().unwrap(), compiled)
}

fn matches(index: &QueryIndex, event: &Entailed, limits: &Limits) -> Vec<(Key, MatchOutcome)> {
    let owner = "owner".parse().unwrap();
    index.matches(event, now(), limits, Eligibility { scopes: &[EventScope::ALL], admit: &|_| Some(&owner) })
}

/// `None` for no match, `event` for the event itself, else the sorted rows or triples.
fn delivered(outcome: Option<&MatchOutcome>) -> Option<Vec<String>> {
    let Some(content) = outcome?.as_ref().unwrap() else { return Some(vec!["event".to_owned()]) };
    let mut lines: Vec<String> = match serde_json::from_slice::<serde_json::Value>(&content.bytes) {
        Ok(results) => {
            let variables = results["head"]["vars"].as_array().unwrap();
            let line = |row: &serde_json::Value| {
                let value =
                    |variable: &serde_json::Value| row[variable.as_str().unwrap()]["value"].as_str().unwrap_or("-");
                variables.iter().map(value).collect::<Vec<_>>().join(" ")
            };
            results["results"]["bindings"].as_array().unwrap().iter().map(line).collect()
        }
        Err(_) => {
            let parser = oxigraph::io::RdfParser::from_format(oxigraph::io::RdfFormat::Turtle);
            parser.for_slice(&content.bytes).map(|quad| quad.unwrap().to_string().replace(['<', '>'], "")).collect()
        }
    };
    lines.iter_mut().for_each(|line| *line = line.replace("http://example.org/", ""));
    lines.sort();
    Some(lines)
}

fn outcome_of(known: &str, query: &str, event: &str) -> Option<Vec<String>> {
    let mut index = QueryIndex::default();
    index.insert(&entry(1, "owner", query));
    let found = matches(&index, &entailed(&knowledge(&[known]), event), &Limits::DEFAULT);
    delivered(found.first().map(|(_, outcome)| outcome))
}
