//! The core without HTTP or a database, for `benches/`. It is not part of the library's stable surface.

use std::sync::Arc;

use crate::formats::{Origin, RdfSyntax, read_rdf};
use crate::graph::Statements;
use crate::matching::textbook::Textbook;
use crate::matching::{Index, Selector, Watcher};
use crate::model::{Content, Id, Key, Limits, Result, now};
use crate::reasoning::{Document, Entailed, Knowledge};

const LIMITS: Limits = Limits::DEFAULT;

/// Knowledge and subscriptions.
pub struct Core {
    knowledge: Arc<Knowledge>,
    index: Index,
    queries: Vec<String>,
}

pub struct Parsed(Statements);

pub struct Reasoned(Entailed);

impl Parsed {
    pub fn turtle(text: String) -> Result<Self> {
        let origin = Origin {
            base: "urn:bench",
            blank_prefix: "e",
            nesting: LIMITS.nesting,
            most_triples: usize::MAX,
            flag: "",
        };
        read_rdf(&Content::new("text/turtle", text), RdfSyntax::Turtle, &origin).map(Self)
    }
}

impl Reasoned {
    /// How many triples the event adds to the knowledge, with its entailments.
    pub fn triples(&self) -> usize {
        self.0.view().count([None; 3], crate::graph::Scope::Top)
    }
}

impl Core {
    /// Each document is a media type and a text.
    pub fn knowing(documents: &[(&str, String)]) -> Result<Self> {
        let parse = |(media_type, text): &(&str, String)| {
            Document::parse(&Id::generate(), &Content::new(*media_type, text.clone()), &LIMITS)
        };
        let documents = documents.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let knowledge = Arc::new(Knowledge::default().extended(&documents, &LIMITS)?);
        Ok(Self { knowledge, index: Index::default(), queries: Vec::new() })
    }

    pub fn triples(&self) -> usize {
        self.knowledge.triples()
    }

    /// Subscriptions are numbered from 0.
    pub fn subscribe(&mut self, query: String) -> Result<()> {
        let (key, selector) = (Key(self.queries.len() as i64), Arc::new(Selector::compile(&query, &LIMITS)?));
        self.index.insert(&Arc::new(Watcher { key, owner: "bench".parse()?, selector }));
        self.queries.push(query);
        Ok(())
    }

    pub fn reason(&self, event: &Parsed) -> Result<Reasoned> {
        self.knowledge.entail(&event.0, now(), &LIMITS).map(Reasoned)
    }

    pub fn matches(&self, event: &Reasoned) -> Vec<i64> {
        let outcomes = self.index.matches(&event.0, now(), &LIMITS, &|_| true);
        outcomes.into_iter().filter(|(_, outcome)| outcome.is_ok()).map(|(key, _)| key.0).collect()
    }

    /// What [`Self::matches`] must give, found by running every query.
    pub fn matches_by_the_textbook(&self, event: &Reasoned) -> Result<Vec<i64>> {
        let (textbook, mut found) = (Textbook::new(&event.0), Vec::new());
        for (number, query) in (0..).zip(&self.queries) {
            found.extend(textbook.evaluate(query)?.map(|_| number));
        }
        Ok(found)
    }
}
