//! What a media type says that a body is.

use mime::Mime;

use crate::model::{Error, ErrorKind, Result, excerpt};

pub(super) const TAB_SEPARATED: &str = "text/tab-separated-values";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RdfSyntax {
    Turtle,
    NTriples,
    RdfXml,
    JsonLd,
}

impl RdfSyntax {
    pub const MEDIA_TYPES: &str = "text/turtle, application/n-triples, application/rdf+xml or application/ld+json";

    pub fn name(self) -> &'static str {
        match self {
            Self::Turtle => "Turtle",
            Self::NTriples => "N-Triples",
            Self::RdfXml => "RDF/XML",
            Self::JsonLd => "JSON-LD",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Rdf(RdfSyntax),
    /// RDF in a syntax that is not read, and must not pass for an opaque payload.
    OtherRdf,
    Sparql,
    Json,
    JsonLines,
    GeoJson,
    /// Structured, or a batch, in any of their formats.
    CloudEvents,
    Xml,
    Csv,
    /// What `curl` says when it is not told what it sends.
    Form,
    Opaque,
}

impl Format {
    pub fn of(media_type: &str) -> Result<Self> {
        if let Some(format) = Self::named(media_type) {
            return Ok(format);
        }
        let mime = parse(media_type)?;
        Ok(Self::named(mime.essence_str()).unwrap_or_else(|| match mime.suffix() {
            Some(mime::JSON) => Self::Json,
            Some(mime::XML) => Self::Xml,
            _ => Self::Opaque,
        }))
    }

    fn named(essence: &str) -> Option<Self> {
        Some(match essence {
            "text/turtle" | "application/x-turtle" | "application/turtle" | "text/n3" => Self::Rdf(RdfSyntax::Turtle),
            "application/n-triples" => Self::Rdf(RdfSyntax::NTriples),
            "application/rdf+xml" => Self::Rdf(RdfSyntax::RdfXml),
            "application/ld+json" => Self::Rdf(RdfSyntax::JsonLd),
            "application/n-quads" | "application/trig" | "application/owl+xml" => Self::OtherRdf,
            "application/sparql-query" => Self::Sparql,
            "application/json" | "text/json" => Self::Json,
            "application/x-ndjson" | "application/ndjson" | "application/jsonl" => Self::JsonLines,
            "application/geo+json" | "application/vnd.geo+json" => Self::GeoJson,
            _ if essence.starts_with("application/cloudevents") => Self::CloudEvents,
            "application/xml" | "text/xml" => Self::Xml,
            "text/csv" | "application/csv" | TAB_SEPARATED => Self::Csv,
            "application/x-www-form-urlencoded" => Self::Form,
            _ => return None,
        })
    }
}

pub(super) fn parse(media_type: &str) -> Result<Mime> {
    // HTTP allows spaces before a parameter's semicolon, and the `mime` crate does not.
    let parts: Vec<_> = media_type.split(';').map(str::trim).filter(|part| !part.is_empty()).collect();
    parts.join("; ").parse().map_err(|_| {
        let problem = match media_type {
            "" => "the request has no Content-Type".to_owned(),
            _ => format!("the Content-Type `{}` is not a media type", excerpt(media_type, 80)),
        };
        Error::new(ErrorKind::UnsupportedMedia, format!("{problem}; say what the body is, such as text/turtle"))
    })
}

/// By the ending of its name.
pub fn media_type_of_file(name: &str) -> &'static str {
    match name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "ttl" | "n3" => "text/turtle",
        "nt" => "application/n-triples",
        "rdf" | "owl" => "application/rdf+xml",
        "jsonld" => "application/ld+json",
        "rq" => "application/sparql-query",
        "json" => "application/json",
        "ndjson" | "jsonl" => "application/x-ndjson",
        "geojson" => "application/geo+json",
        "xml" | "xsd" | "cap" | "atom" | "edxl" | "rss" => "application/xml",
        "csv" => "text/csv",
        "tsv" => TAB_SEPARATED,
        _ => "application/octet-stream",
    }
}
