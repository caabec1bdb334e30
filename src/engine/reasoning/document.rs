//! Parses one knowledge document into its triples and its rules.

use super::rule::ParsedRule;
use super::{construct, swrl};
use crate::engine::formats::{self, Format, JsonLdContext, RdfReadOptions, RdfSyntax};
use crate::engine::graph::Statements;
use crate::model::{Content, Error, ErrorKind, Fingerprint, Id, Limits, Result};

/// A parsed knowledge document: RDF, which may hold SWRL rules, or one SPARQL CONSTRUCT rule.
pub struct Document {
    pub(super) statements: Statements,
    pub(super) rules: Vec<ParsedRule>,
    /// Whether a SWRL rule tests for `owl:differentFrom`, which must then be materialised.
    pub(super) asks_for_differences: bool,
    pub(super) warnings: Vec<String>,
    /// The number of rules as the user wrote them. One SWRL rule can compile to several of `rules`.
    rule_count: usize,
    media_type: String,
    /// The hash of the document's bytes.
    pub fingerprint: Fingerprint,
    /// Set if the document is a JSON-LD context and nothing else.
    pub context: Option<JsonLdContext>,
}

impl Document {
    pub fn parse(id: &Id, content: &Content, limits: &Limits) -> Result<Self> {
        let media_type = content.media_type.clone();
        let fingerprint = Fingerprint::of(&content.bytes);
        match Format::of(&media_type)? {
            Format::Rdf(syntax) => {
                let context = JsonLdContext::read(id, content, limits.nesting)?;
                let origin = RdfReadOptions {
                    base: &format!("urn:infod:knowledge:{id}"),
                    blank_prefix: &format!("k{id}-"),
                    nesting: limits.nesting,
                    max_triples: limits.knowledge_triples,
                    max_triples_flag: "--max-knowledge-triples",
                    may_be_a_context: context.is_some(),
                };
                let statements = formats::read_rdf(content, syntax, &origin)?;
                let swrl::Rules { count, compiled, asks_for_differences, warnings } = swrl::compile(id, &statements);
                Ok(Self {
                    statements,
                    rules: compiled,
                    asks_for_differences,
                    warnings,
                    rule_count: count,
                    context,
                    fingerprint,
                    media_type,
                })
            }
            Format::Sparql => {
                let construct::ConstructRule { rule, warnings } =
                    construct::compile(format!("the rule `{id}`"), &formats::text::decode(content)?, limits)?;
                let statements = Statements::default();
                Ok(Self {
                    statements,
                    rules: vec![rule],
                    asks_for_differences: false,
                    warnings,
                    rule_count: 1,
                    context: None,
                    fingerprint,
                    media_type,
                })
            }
            _ => Err(Error::new(
                ErrorKind::UnsupportedMedia,
                format!(
                    "knowledge cannot be `{media_type}`; set the Content-Type to {}, or to application/sparql-query for a rule",
                    RdfSyntax::MEDIA_TYPES
                ),
            )),
        }
    }

    /// Fails if the document has a SWRL rule that cannot be run, for a caller that has no place to warn of it.
    pub fn with_all_rules(self) -> Result<Self> {
        match self.warnings.first().filter(|_| !self.statements.is_empty()) {
            Some(unrun) => Err(Error::invalid(unrun)),
            None => Ok(self),
        }
    }

    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The number of triples that it states.
    pub fn triples(&self) -> usize {
        self.statements.len()
    }

    /// An estimate of the memory that its triples take.
    pub fn bytes(&self) -> usize {
        self.statements.bytes()
    }

    /// The number of rules that it states.
    pub fn rules(&self) -> usize {
        self.rule_count
    }
}
