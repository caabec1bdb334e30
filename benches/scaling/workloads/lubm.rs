//! LUBM's people as events, on its ontology. A university has a thousand subscriptions, and its data is that of the first, renamed.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::path::Path;

use fastrand::Rng;
use infod::bench::{Entry, Sent};
use oxigraph::io::{RdfFormat, RdfParser};
use oxigraph::model::Triple;
use serde_json::{Value, json};

use super::Workload;
use crate::{Outcome, sized};

pub const PREFIX: &str = "PREFIX : <http://www.lehigh.edu/~zhp2/2004/0401/univ-bench.owl#> ";

pub fn departments() -> usize {
    sized(15, 1)
}

/// The ontology in Turtle, and then each department in RDF/XML.
pub struct Files(pub Vec<(RdfFormat, String)>);

impl Files {
    /// It says so if they are missing.
    pub fn read() -> Outcome<Option<Self>> {
        let Some(suites) = std::env::var_os("SUITES_DIR") else {
            println!("  LUBM is left out: SUITES_DIR must name a folder that holds lubm/");
            return Ok(None);
        };
        let read = |name: String| read_to_string(Path::new(&suites).join("lubm").join(name));
        let mut files = vec![(RdfFormat::Turtle, read("ontology/univ-bench.ttl".to_owned())?)];
        for department in 0..departments() {
            files.push((RdfFormat::RdfXml, read(format!("data/University0_{department}.owl"))?));
        }
        Ok(Some(Self(files)))
    }

    pub fn documents(&self) -> impl Iterator<Item = Entry> {
        self.0
            .iter()
            .enumerate()
            .map(|(n, (format, text))| Entry::document(format!("d{n}"), format.media_type(), text.clone()))
    }

    pub fn triples(&self) -> Outcome<Vec<Triple>> {
        let mut triples = Vec::new();
        for (format, text) in &self.0 {
            for quad in RdfParser::from_format(*format).with_base_iri("urn:lubm")?.for_slice(text) {
                triples.push(quad?.into());
            }
        }
        Ok(triples)
    }
}

pub struct People {
    files: Files,
    facts: Vec<String>,
}

impl People {
    pub fn of(files: Files) -> Outcome<Self> {
        let mut facts = BTreeMap::<String, String>::new();
        for triple in files.triples()? {
            *facts.entry(triple.subject.to_string()).or_default() += &format!("{triple} .\n");
        }
        Ok(Self { files, facts: facts.into_values().filter(|facts| facts.contains("#emailAddress> \"")).collect() })
    }
}

impl Workload for People {
    fn name(&self) -> &'static str {
        "LUBM's people"
    }

    fn knowledge(&self) -> Vec<Entry> {
        self.files.documents().take(1).collect()
    }

    /// Each needs an entailment: by a subclass, a domain, a subproperty or a restriction.
    fn subscription(&self, number: usize) -> Value {
        let department = format!("http://www.Department{}.University{}.edu", number % 1000 % 15, number / 1000);
        let item = number % 1000 / 15;
        let clause = match item % 4 {
            0 => format!("?x a :Student ; :takesCourse <{department}/Course{}>", item / 4),
            1 => format!(
                "?x a :Person ; :memberOf <{department}> ; :takesCourse <{department}/GraduateCourse{}>",
                item / 4
            ),
            2 => format!("?x a :Employee ; :memberOf <{department}> ; :teacherOf <{department}/Course{}>", item / 4),
            _ => format!(
                "?x :advisor <{department}/AssociateProfessor{0}> . <{department}/AssociateProfessor{0}> a :Faculty",
                item / 4
            ),
        };
        json!({"sparql": format!("{PREFIX}ASK {{ {clause} }}")})
    }

    fn event(&self, aim: usize, _: usize, random: &mut Rng) -> Outcome<Sent> {
        let facts = random.choice(&self.facts).ok_or("the data has no people")?;
        Ok(Sent::new(
            "application/n-triples",
            None,
            facts.replace(".University0.", &format!(".University{}.", aim / 1000)),
        )?)
    }

    fn is_exact(&self) -> bool {
        false
    }
}
