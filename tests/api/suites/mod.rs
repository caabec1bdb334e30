//! Public conformance suites. They are not part of the project: `SUITES_DIR` names their folder.

mod documents;
mod entailment;
mod evaluation;
mod feeds;
mod lubm;
mod owl;
mod prices;
mod stanag;
mod wsn;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use oxigraph::io::{RdfFormat, RdfParser};
use oxigraph::model::vocab::rdf;
use oxigraph::model::{Graph, Literal, NamedNodeRef, NamedOrBlankNode, Term, Triple};
use oxigraph::sparql::results::{QueryResultsFormat, QueryResultsParser, SliceQueryResultsParserOutput};
use url::Url;

use crate::harness::*;

const MANIFEST: &str = "http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#";
const QUERY: &str = "http://www.w3.org/2001/sw/DataAccess/tests/test-query#";

pub fn suite(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("SUITES_DIR").expect("SUITES_DIR is set")).canonicalize().unwrap().join(path)
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn read_rdf(path: &Path) -> Graph {
    let format = if path.extension().is_some_and(|it| it == "rdf") { RdfFormat::RdfXml } else { RdfFormat::Turtle };
    let parser = RdfParser::from_format(format).with_base_iri(Url::from_file_path(path).unwrap()).unwrap();
    parser.for_slice(&std::fs::read(path).unwrap()).map(|quad| Triple::from(quad.unwrap())).collect()
}

/// Writes a file as a knowledge document, and gives the report.
fn upload(admin: &Client, id: &str, file: &Path) -> Value {
    let is_xml = file.extension().is_some_and(|ending| ending == "owl" || ending == "rdf");
    let media_type = if is_xml { "application/rdf+xml" } else { TURTLE };
    admin.send("PUT", &format!("/v1/admin/knowledge/{id}"), media_type, std::fs::read(file).unwrap()).ok()
}

/// A W3C test manifest.
struct Manifest(Graph);

impl Manifest {
    /// The values of a property, with a list standing for its members.
    fn values(&self, subject: &Term, property: &str) -> Vec<Term> {
        let Ok(subject) = NamedOrBlankNode::try_from(subject.clone()) else { return Vec::new() };
        let objects = self.0.objects_for_subject_predicate(&subject, NamedNodeRef::new(property).unwrap());
        objects.flat_map(|object| self.members(object.into_owned())).collect()
    }

    fn members(&self, term: Term) -> Vec<Term> {
        match self.values(&term, rdf::FIRST.as_str()) {
            _ if term == rdf::NIL.into() => Vec::new(),
            first if first.is_empty() => vec![term],
            first => [first, self.values(&term, rdf::REST.as_str())].concat(),
        }
    }

    fn file(&self, subject: &Term, property: &str) -> PathBuf {
        Url::parse(self.values(subject, property)[0].to_string().trim_matches(['<', '>']))
            .unwrap()
            .to_file_path()
            .unwrap()
    }

    /// By name.
    fn cases(&self) -> BTreeMap<String, Term> {
        let entries = NamedNodeRef::new_unchecked("http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#entries");
        let cases = self.0.triples_for_predicate(entries).flat_map(|list| self.members(list.object.into_owned()));
        cases.map(|case| (local_name(&case), case)).collect()
    }
}

/// The suites write a computed number in any of its spellings.
fn by_value(term: Term) -> Term {
    let Term::Literal(literal) = &term else { return term };
    let is_numeric =
        ["#integer>", "#decimal>", "#float>", "#double>"].iter().any(|name| literal.to_string().ends_with(name));
    match literal.value().parse::<f64>() {
        Ok(number) if is_numeric => Literal::new_typed_literal(number.to_string(), literal.datatype()).into(),
        _ => term,
    }
}

/// With all blank nodes alike.
fn row(cells: impl Iterator<Item = (String, Term)>) -> String {
    let show = |term: Term| if term.is_blank_node() { "[]".to_owned() } else { by_value(term).to_string() };
    format!("{:?}", cells.map(|(variable, term)| (variable, show(term))).collect::<BTreeMap<_, _>>())
}

/// Sorted.
fn solutions(bytes: &[u8], format: QueryResultsFormat) -> Vec<String> {
    let solutions = match QueryResultsParser::from_format(format).for_slice(bytes).unwrap() {
        SliceQueryResultsParserOutput::Boolean(value) => return vec![value.to_string()],
        SliceQueryResultsParserOutput::Solutions(solutions) => solutions.map(Result::unwrap),
    };
    let mut rows: Vec<_> =
        solutions.map(|it| row(it.iter().map(|(name, term)| (name.as_str().to_owned(), term.clone())))).collect();
    rows.sort();
    rows
}

fn local_name(iri: &Term) -> String {
    iri.to_string().trim_end_matches('>').rsplit(['#', '/']).next().unwrap().to_owned()
}

/// Every case passes but those of the skip list, which must fail, so that the list cannot go stale.
///
/// The list has paragraphs of a reason, behind `#`, and the names of its cases.
fn judge(outcomes: &BTreeMap<String, Result<(), String>>, skip_list: &str) {
    let skipped: Vec<_> = skip_list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let surprises = outcomes.iter().filter_map(|(name, outcome)| match (outcome, skipped.contains(&name.as_str())) {
        (Err(why), false) => Some(format!("{name} fails: {why}")),
        (Ok(()), true) => Some(format!("{name} passes, and is in the skip list")),
        _ => None,
    });
    let unknown = skipped.iter().filter(|name| !outcomes.contains_key(**name)).map(|name| format!("{name} is no case"));
    let surprises: Vec<_> = surprises.chain(unknown).collect();
    assert!(surprises.is_empty() && outcomes.len() > skipped.len(), "{}", surprises.join("\n"));
    println!("{} of {} cases pass", outcomes.len() - skipped.len(), outcomes.len());
}
