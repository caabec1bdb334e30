//! Telling a body's format from its media type, and a file's media type from its name.

use mime::Mime;

use crate::model::{Error, ErrorKind, Result, excerpt};

pub(super) const TAB_SEPARATED: &str = "text/tab-separated-values";

/// The RDF syntaxes that the gateway reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RdfSyntax {
    Turtle,
    NTriples,
    /// RDF/XML, or OWL/XML if the root element says so.
    RdfXml,
    JsonLd,
}

impl RdfSyntax {
    /// The list that error messages give.
    pub const MEDIA_TYPES: &str =
        "text/turtle, application/n-triples, application/rdf+xml, application/owl+xml or application/ld+json";

    pub fn name(self) -> &'static str {
        match self {
            Self::Turtle => "Turtle",
            Self::NTriples => "N-Triples",
            Self::RdfXml => "RDF/XML",
            Self::JsonLd => "JSON-LD",
        }
    }
}

/// How a body is to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Rdf(RdfSyntax),
    /// RDF in a syntax that the gateway does not read. It is refused, and must not pass for an opaque payload.
    OtherRdf,
    Sparql,
    Json,
    JsonLines,
    GeoJson,
    /// A CloudEvent in structured mode, or a batch of them, in any event format.
    CloudEvents,
    Xml,
    Csv,
    /// A URL-encoded form, which is also what `curl -d` claims to send when it is given no type.
    Form,
    /// Any other type. Such a payload is stored and delivered, but not parsed.
    Opaque,
}

/// The names under which a format arrives.
struct KnownFormat {
    format: Format,
    /// The format's media types. A file with one of the `extensions` is given the first.
    media_types: &'static [&'static str],
    extensions: &'static [&'static str],
}

/// Every media type and file extension that the gateway knows. The search is in order, so the commonest come first.
const KNOWN_FORMATS: &[KnownFormat] = &[
    known(Format::Json, &["application/json", "text/json"], &["json"]),
    known(
        Format::Rdf(RdfSyntax::Turtle),
        &["text/turtle", "application/x-turtle", "application/turtle", "text/n3"],
        &["ttl", "n3"],
    ),
    known(Format::Xml, &["application/xml", "text/xml"], &["xml", "xsd", "cap", "atom", "edxl", "rss"]),
    known(
        Format::JsonLines,
        &["application/x-ndjson", "application/ndjson", "application/jsonl"],
        &["ndjson", "jsonl"],
    ),
    known(Format::Csv, &["text/csv", "application/csv"], &["csv"]),
    known(Format::Csv, &[TAB_SEPARATED], &["tsv"]),
    known(Format::GeoJson, &["application/geo+json", "application/vnd.geo+json"], &["geojson"]),
    known(Format::Rdf(RdfSyntax::NTriples), &["application/n-triples"], &["nt"]),
    known(Format::Rdf(RdfSyntax::RdfXml), &["application/rdf+xml"], &["rdf", "owl"]),
    known(Format::Rdf(RdfSyntax::RdfXml), &["application/owl+xml"], &["owx"]),
    known(Format::Rdf(RdfSyntax::JsonLd), &["application/ld+json"], &["jsonld"]),
    known(Format::OtherRdf, &["application/n-quads", "application/trig"], &[]),
    known(Format::Sparql, &["application/sparql-query"], &["rq"]),
    known(Format::Form, &["application/x-www-form-urlencoded"], &[]),
    known(Format::Opaque, &["application/protobuf"], &["pb", "binpb"]),
    known(Format::Opaque, &["application/avro"], &["avro"]),
];

const fn known(
    format: Format,
    media_types: &'static [&'static str],
    extensions: &'static [&'static str],
) -> KnownFormat {
    KnownFormat { format, media_types, extensions }
}

impl Format {
    /// The format for a `Content-Type`. An unknown type that ends in `+json` or `+xml` is read as JSON or XML.
    pub fn of(media_type: &str) -> Result<Self> {
        if let Some(format) = Self::from_essence(media_type).or_else(|| Some(Self::with_utf8(media_type)?.0)) {
            return Ok(format);
        }
        let mime = parse_media_type(media_type)?;
        Ok(Self::from_essence(mime.essence_str()).unwrap_or_else(|| match mime.suffix() {
            Some(mime::JSON) => Self::Json,
            Some(mime::XML) => Self::Xml,
            _ => Self::Opaque,
        }))
    }

    /// Recognises a listed media type whose only parameter is `charset=utf-8`, which many clients send, without the
    /// cost of parsing it. Returns the format and the charset's name.
    pub(super) fn with_utf8(media_type: &str) -> Option<(Self, &'static str)> {
        let (essence, parameter) = media_type.split_once(';')?;
        parameter.trim_start_matches(' ').eq_ignore_ascii_case("charset=utf-8").then_some(())?;
        Some((KNOWN_FORMATS.iter().find(|known| known.media_types.contains(&essence))?.format, "utf-8"))
    }

    /// Looks up a media type that is in lower case and has no parameters.
    fn from_essence(essence: &str) -> Option<Self> {
        let listed = KNOWN_FORMATS.iter().find(|known| known.media_types.contains(&essence)).map(|known| known.format);
        listed.or_else(|| essence.starts_with("application/cloudevents").then_some(Self::CloudEvents))
    }
}

/// Parses a `Content-Type`, with an error that is fit for the caller.
pub fn parse_media_type(media_type: &str) -> Result<Mime> {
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

/// Guesses a file's media type from its extension.
pub fn media_type_of_file(name: &str) -> &'static str {
    let extension = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let found = KNOWN_FORMATS.iter().find(|known| known.extensions.contains(&extension.as_str()));
    found.map_or("application/octet-stream", |known| known.media_types[0])
}
