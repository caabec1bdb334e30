//! Terms and triples as a proof shows them: much as in Turtle, with the reader's own prefixes.

use std::sync::LazyLock;

use oxigraph::model::Term;
use regex::{Captures, Regex};

use super::vocabulary::{PREFIXES, XSD, owl, rdf};
use super::{Query, Scope, TermId, Triple, View, record_terms};
use crate::model::excerpt;

const LONGEST: usize = 400;
/// How far anonymous classes and lists are spelt out.
const DEEPEST: usize = 3;
const MAX_MEMBERS: usize = 12;
const CLASS_CONSTRUCTORS: [TermId; 12] = [
    owl::ON_PROPERTY,
    owl::SOME_VALUES_FROM,
    owl::ALL_VALUES_FROM,
    owl::HAS_VALUE,
    owl::MAX_CARDINALITY,
    owl::MAX_QUALIFIED_CARDINALITY,
    owl::ON_CLASS,
    owl::INTERSECTION_OF,
    owl::UNION_OF,
    owl::COMPLEMENT_OF,
    owl::ONE_OF,
    owl::INVERSE_OF,
];

pub struct TermFormatter<'a> {
    view: View<'a>,
    prefixes: Vec<(&'a str, &'a str)>,
}

impl<'a> TermFormatter<'a> {
    /// With the prefixes that a query's text declares.
    pub fn new(view: View<'a>, query: Option<&'a str>) -> Self {
        static PREFIX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?i)PREFIX\s+([\w.-]*):\s*<([^<>\s]+)>").expect("a valid pattern"));
        let declared = query.into_iter().flat_map(|text| PREFIX.captures_iter(text)).map(|found| found.extract().1);
        let mut prefixes: Vec<_> = declared.map(|[prefix, namespace]| (prefix, namespace)).collect();
        prefixes.extend(PREFIXES.iter().chain(&record_terms::PREFIXES));
        Self { view, prefixes }
    }

    pub fn iri(&self, iri: &str) -> String {
        let declared =
            self.prefixes.iter().filter_map(|(prefix, namespace)| Some((*prefix, iri.strip_prefix(namespace)?)));
        let is_a_name = |(_, name): &(&str, &str)| !name.is_empty() && !name.contains(['/', '#', ':']);
        match declared.chain(record_terms::split_iri(iri)).find(is_a_name) {
            Some((prefix, name)) => format!("{prefix}:{name}"),
            None => format!("<{iri}>"),
        }
    }

    /// Shortens the IRIs and the numbers in what the SPARQL algebra or a term writes of itself.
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
        excerpt(&TERM.replace_all(&excerpt(&written.to_string(), 8 * LONGEST), shorten), LONGEST)
    }

    pub fn term(&self, term: &Term) -> String {
        match term {
            Term::BlankNode(node) => format!("_:{}", excerpt(node.as_str(), 16)),
            other => self.abbreviate(other),
        }
    }

    pub fn id(&self, id: TermId) -> String {
        excerpt(&self.spelt(id, DEEPEST), LONGEST)
    }

    fn spelt(&self, id: TermId, depth: usize) -> String {
        let view = self.view;
        let term = self.view.term(id);
        if depth == 0 || !term.is_blank_node() {
            return self.term(term);
        }
        if let Some(members) = view.object(id, rdf::FIRST).and_then(|_| view.list(id)) {
            let shown: Vec<_> = members.iter().take(MAX_MEMBERS).map(|id| self.spelt(*id, depth - 1)).collect();
            return format!("({}{})", shown.join(" "), if members.len() > MAX_MEMBERS { " …" } else { "" });
        }
        let parts = CLASS_CONSTRUCTORS.into_iter().filter_map(|property| {
            let [.., value] = view.matching([Some(id), Some(property), None], Scope::Base).last()?;
            Some(format!("{} {}", self.spelt(property, 0), self.spelt(value, depth - 1)))
        });
        match parts.collect::<Vec<_>>() {
            none if none.is_empty() => self.term(term),
            parts => format!("[{}]", parts.join("; ")),
        }
    }

    pub fn triple(&self, triple: Triple) -> String {
        self.query(triple.map(Some))
    }

    /// A gap is `?`.
    pub fn query(&self, query: Query) -> String {
        let [subject, predicate, object] = query.map(|id| id.map_or("?".to_owned(), |id| self.id(id)));
        format!("{subject} {} {object}", if query[1] == Some(rdf::TYPE) { "a" } else { &predicate })
    }
}
