//! Reading the formats that events and knowledge arrive in, and writing the XML and RDF that go out.
//!
//! [`Format::of`] tells a body's format from its media type. [`read_rdf`] then turns RDF into statements, and
//! [`records::read`] turns JSON, XML, CSV or GeoJSON into records.
//!
//! Parsers are not trusted with raw input. A body is first decoded to UTF-8 ([`text`]), then checked for anything that
//! would make its parser recurse or expand without bound, and only then parsed.
//!
//! To add a format of records, give it a variant of [`Format`] and a row of `KNOWN_FORMATS` in `media_type.rs`, and a
//! reader in [`records`]. The compiler points at the two matches that need an arm.
//!
//! Everything here is a plain function or plain data, without I/O or locks.

mod binary_files;
pub mod coding;
mod expansion;
pub mod footprint;
mod json_ld;
mod json_ld_context;
pub mod markup;
mod media_type;
mod owl_xml;
mod rdf;
mod rdf_xml;
pub mod records;
pub mod soap;
pub mod stanag;
pub mod text;
pub mod xml;

pub use expansion::max_expanded_bytes;
pub use json_ld_context::{JsonLdContext, inline_contexts};
pub use media_type::{Format, RdfSyntax, media_type_of_file, parse_media_type};
pub use rdf::{RdfReadOptions, read_entailments, read_rdf, write_turtle};
