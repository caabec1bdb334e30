//! The labels that a publisher has put inside what it sends.

use super::Publication;
use crate::formats::{Format, RdfSyntax, stanag, text, xml};
use crate::model::{Attachment, Content, Limits, Marking, Result};

/// The STANAG 4774 labels that an XML document holds.
pub fn embedded_labels(content: &Content, format: Format, limits: &Limits) -> Result<Vec<Marking>> {
    if !matches!(format, Format::Xml | Format::Rdf(RdfSyntax::RdfXml)) {
        return Ok(Vec::new());
    }
    let text = text::decode(content)?;
    // A namespace may also be spelt with references.
    if !["4774", "4778", "onfidentialityLabel", "&#", "<!ENTITY"].iter().any(|mark| text.contains(mark)) {
        return Ok(Vec::new());
    }
    stanag::labels_in(xml::parse(&xml::checked(&text, limits.nesting)?)?.root())
}

/// Those that the payload of an information object holds.
pub fn attached_labels(publication: &Publication, limits: &Limits) -> Result<Vec<Marking>> {
    let Some(Attachment { media_type, bytes: Some(bytes), .. }) = publication.attachment.as_deref() else {
        return Ok(Vec::new());
    };
    embedded_labels(&Content::new(media_type.clone(), bytes.clone()), Format::of(media_type)?, limits)
        .map_err(|error| error.in_field("payload"))
}
