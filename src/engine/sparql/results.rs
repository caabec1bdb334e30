//! Serializes query results, in the format that content negotiation chooses.

use std::io::{self, Write};

use oxigraph::io::{JsonLdProfileSet, RdfFormat, RdfSerializer};
use oxigraph::sparql::results::{QueryResultsFormat, QueryResultsSerializer};
use spareval::{QueryResults, QuerySolutionIter};
use spargebra::Query;

use super::Evaluator;
use crate::engine::budget;
use crate::engine::graph::View;
use crate::model::{Content, Error, ErrorKind, Result, now};

const SOLUTION_FORMATS: [(&str, QueryResultsFormat); 6] = [
    ("application/sparql-results+json", QueryResultsFormat::Json),
    ("application/json", QueryResultsFormat::Json),
    ("application/sparql-results+xml", QueryResultsFormat::Xml),
    ("application/xml", QueryResultsFormat::Xml),
    ("text/csv", QueryResultsFormat::Csv),
    ("text/tab-separated-values", QueryResultsFormat::Tsv),
];

const GRAPH_FORMATS: [(&str, RdfFormat); 4] = [
    ("text/turtle", RdfFormat::Turtle),
    ("application/n-triples", RdfFormat::NTriples),
    ("application/rdf+xml", RdfFormat::RdfXml),
    ("application/ld+json", RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() }),
];

/// Evaluates a query within a budget of `steps`, and serializes it in the best format that an `Accept` header allows.
pub fn answer(query: Query, view: View<'_>, accept: &str, steps: u64) -> Result<Content> {
    let serialize = |results: QueryResults<'_>| match results {
        QueryResults::Boolean(value) => {
            let (media_type, format) = negotiate(accept, &SOLUTION_FORMATS)?;
            let serializer = QueryResultsSerializer::from_format(format);
            Ok(Content::new(
                with_charset(media_type),
                serializer.serialize_boolean_to_writer(Vec::new(), value).map_err(Error::internal)?,
            ))
        }
        QueryResults::Solutions(solutions) => {
            let (media_type, format) = negotiate(accept, &SOLUTION_FORMATS)?;
            Ok(Content::new(with_charset(media_type), serialize_solutions(solutions, format)?.bytes))
        }
        QueryResults::Graph(triples) => {
            let (media_type, format) = negotiate(accept, &GRAPH_FORMATS)?;
            let mut serializer = RdfSerializer::from_format(format).for_writer(MeteredBuffer::default());
            for triple in triples {
                serializer.serialize_triple(&triple.map_err(Error::invalid)?).map_err(Error::invalid)?;
            }
            Ok(Content::new(media_type, serializer.finish().map_err(Error::internal)?.0))
        }
    };
    budget::run(&mut { steps }, || Evaluator::at(now()).run(query, view, serialize)).unwrap_or_else(|_| {
        Err(Error::over_limit(format!(
            "the query overran its budget of {steps} steps (--query-budget); make it more selective, or add a LIMIT"
        )))
    })
}

/// A table that names no charset is read as Latin-1 by many clients.
fn with_charset(media_type: &str) -> String {
    if media_type.starts_with("text/") { format!("{media_type}; charset=utf-8") } else { media_type.to_owned() }
}

/// Solutions as SPARQL JSON results, or `None` if there are none.
pub fn write_solutions(solutions: QuerySolutionIter<'_>) -> Result<Option<Content>> {
    let (media_type, format) = SOLUTION_FORMATS[0];
    let SerializedSolutions { bytes, count } = serialize_solutions(solutions, format)?;
    Ok((count > 0).then(|| Content::new(media_type, bytes)))
}

struct SerializedSolutions {
    bytes: Vec<u8>,
    count: usize,
}

fn serialize_solutions(solutions: QuerySolutionIter<'_>, format: QueryResultsFormat) -> Result<SerializedSolutions> {
    let serializer = QueryResultsSerializer::from_format(format);
    let variables = solutions.variables().to_vec();
    let mut serializer =
        serializer.serialize_solutions_to_writer(MeteredBuffer::default(), variables).map_err(Error::internal)?;
    let mut count = 0;
    for solution in solutions {
        serializer.serialize(&solution.map_err(Error::invalid)?).map_err(Error::invalid)?;
        count += 1;
    }
    Ok(SerializedSolutions { bytes: serializer.finish().map_err(Error::internal)?.0, count })
}

/// An output buffer whose growth is charged to the budget. A template or a variable's name can produce output without
/// reading any triple.
#[derive(Default)]
struct MeteredBuffer(Vec<u8>);

impl Write for MeteredBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const BLOCK: usize = 1024;
        let blocks = (self.0.len() + bytes.len()) / BLOCK - self.0.len() / BLOCK;
        if blocks > 0 {
            budget::charge_bytes(blocks * BLOCK);
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One range of an `Accept` header. The order of the fields makes the most specific range the greatest.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct MediaRange {
    /// Whether it has no wildcard.
    is_exact: bool,
    /// False only for `*/*`.
    names_type: bool,
    /// The range's weight (`q`), in thousandths.
    quality: u32,
}

/// The offer that `accept` weighs highest, and the earliest among equals.
fn negotiate<T: Copy>(accept: &str, offers: &[(&'static str, T)]) -> Result<(&'static str, T)> {
    let accept = if accept.trim().is_empty() { "*/*" } else { accept };
    // The most specific range that covers a type gives its weight.
    let range_for = |media_type: &str| {
        let ranges = accept.split(',').filter_map(|range| {
            let mut parts = range.split(';').map(str::trim);
            let range = parts.next()?.to_ascii_lowercase();
            let stem = range.trim_end_matches('*').trim_start_matches("*/");
            let covers = if range.ends_with('*') { media_type.starts_with(stem) } else { media_type == range };
            let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0);
            covers.then_some(MediaRange {
                is_exact: !range.ends_with('*'),
                names_type: !stem.is_empty(),
                quality: (quality * 1000.0) as u32,
            })
        });
        ranges.max().unwrap_or_default()
    };
    let best = offers.iter().rev().max_by_key(|(media_type, _)| {
        let range = range_for(media_type);
        (range.quality, range.is_exact)
    });
    best.filter(|(media_type, _)| range_for(media_type).quality > 0).copied().ok_or_else(|| {
        let offered: Vec<_> = offers.iter().map(|(media_type, _)| *media_type).collect();
        Error::new(ErrorKind::NotAcceptable, format!("the Accept header allows none of {}", offered.join(", ")))
    })
}
