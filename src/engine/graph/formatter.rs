//! Formats terms and triples for proofs and explanations: much as Turtle does, with the prefixes of the user's query.
//!
//! An anonymous class is written out, as in `[owl:onProperty :axles; owl:hasValue 3]`. All output is cut to a bounded
//! length.

use std::sync::LazyLock;

use oxigraph::model::Term;
use regex::{Captures, Regex};

use super::vocabulary::{CLASS_CONSTRUCTORS, PREFIXES, XSD, rdf};
use super::{Query, Scope, TermId, Triple, View, record_terms};
use crate::model::excerpt;

const MAX_LENGTH: usize = 400;
/// How deeply anonymous classes and lists are written out.
const MAX_DEPTH: usize = 3;
const MAX_MEMBERS: usize = 12;

/// Writes the terms of one graph as short, readable text.
pub struct TermFormatter<'a> {
    view: View<'a>,
    prefixes: Vec<(&'a str, &'a str)>,
}

impl<'a> TermFormatter<'a> {
    /// A formatter with the prefixes that a query's text declares, and then the standard ones.
    pub fn new(view: View<'a>, query: Option<&'a str>) -> Self {
        static PREFIX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?i)PREFIX\s+([\w.-]*):\s*<([^<>\s]+)>").expect("a valid pattern"));
        let declared = query.into_iter().flat_map(|text| PREFIX.captures_iter(text)).map(|found| found.extract().1);
        let mut prefixes: Vec<_> = declared.map(|[prefix, namespace]| (prefix, namespace)).collect();
        prefixes.extend(PREFIXES.iter().chain(&record_terms::PREFIXES));
        Self { view, prefixes }
    }

    /// An IRI as `prefix:name` if a prefix fits, and otherwise in angle brackets.
    pub fn iri(&self, iri: &str) -> String {
        let declared =
            self.prefixes.iter().filter_map(|(prefix, namespace)| Some((*prefix, iri.strip_prefix(namespace)?)));
        let is_a_name = |(_, name): &(&str, &str)| !name.is_empty() && !name.contains(['/', '#', ':']);
        match declared.chain(record_terms::split_iri(iri)).find(is_a_name) {
            Some((prefix, name)) => format!("{prefix}:{name}"),
            None => format!("<{iri}>"),
        }
    }

    /// Shortens the IRIs, numbers and booleans in the `Display` output of a term or of SPARQL algebra.
    pub fn abbreviate(&self, written: impl ToString) -> String {
        static TERM: LazyLock<Regex> = LazyLock::new(|| {
            let bare = format!(r#""([\w.+-]+)"\^\^<{XSD}(?:integer|decimal|boolean)>"#);
            Regex::new(&format!(r#"{bare}|<([^<>"\s]+)>|"(?:[^"\\]|\\.)*""#)).expect("a valid pattern")
        });
        let shorten = |found: &Captures<'_>| match (found.get(1), found.get(2)) {
            (Some(bare), _) => bare.as_str().to_owned(),
            (_, Some(iri)) => self.iri(iri.as_str()),
            _ => found[0].to_owned(),
        };
        excerpt(&TERM.replace_all(&excerpt(&written.to_string(), 8 * MAX_LENGTH), shorten), MAX_LENGTH)
    }

    pub fn term(&self, term: &Term) -> String {
        match term {
            Term::BlankNode(node) => format!("_:{}", excerpt(node.as_str(), 16)),
            other => self.abbreviate(other),
        }
    }

    /// A term of the graph. A blank node that is a list or an anonymous class of the knowledge is written out.
    pub fn id(&self, id: TermId) -> String {
        excerpt(&self.expand(id, MAX_DEPTH), MAX_LENGTH)
    }

    fn expand(&self, id: TermId, depth: usize) -> String {
        let view = self.view;
        let term = self.view.term(id);
        if depth == 0 || !term.is_blank_node() {
            return self.term(term);
        }
        if let Some(members) = view.object(id, rdf::FIRST).and_then(|_| view.list(id)) {
            let shown: Vec<_> = members.iter().take(MAX_MEMBERS).map(|id| self.expand(*id, depth - 1)).collect();
            return format!("({}{})", shown.join(" "), if members.len() > MAX_MEMBERS { " …" } else { "" });
        }
        let parts = CLASS_CONSTRUCTORS.into_iter().filter_map(|property| {
            let [.., value] = view.matching([Some(id), Some(property), None], Scope::Base).last()?;
            Some(format!("{} {}", self.expand(property, 0), self.expand(value, depth - 1)))
        });
        match parts.collect::<Vec<_>>() {
            none if none.is_empty() => self.term(term),
            parts => format!("[{}]", parts.join("; ")),
        }
    }

    pub fn triple(&self, triple: Triple) -> String {
        self.query(triple.map(Some))
    }

    /// A triple pattern, with `?` for each open position.
    pub fn query(&self, query: Query) -> String {
        let [subject, predicate, object] = query.map(|id| id.map_or("?".to_owned(), |id| self.id(id)));
        format!("{subject} {} {object}", if query[1] == Some(rdf::TYPE) { "a" } else { &predicate })
    }
}
