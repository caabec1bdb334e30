//! Bytes to graphs and records, and back.
//!
//! Parsers are not trusted with raw input: each format is first decoded to UTF-8 ([`text`]), then
//! checked for what would make its parser recurse or swell without bound, and only then parsed.

pub mod coding;
mod context;
pub mod footprint;
mod json_ld;
pub mod markup;
mod media;
pub mod multipart;
mod rdf;
pub mod records;
pub mod soap;
pub mod stanag;
pub mod text;
pub mod xml;

pub use context::{JsonLdContext, inline_contexts};
pub use media::{Format, RdfSyntax, media_type_of_file};
pub use rdf::{RdfReadOptions, read_entailments, read_rdf, write_turtle};
