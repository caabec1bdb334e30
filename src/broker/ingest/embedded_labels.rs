//! The labels that a publisher has put inside what it sends.

use roxmltree::Node;

use super::publication::Publication;
use crate::engine::formats::records::cloud_events;
use crate::engine::formats::{Format, RdfSyntax, stanag, text, xml};
use crate::engine::json;
use crate::model::{Attachment, Content, Error, Limits, Marking, Result};

/// The STANAG 4774 labels, and those of CloudEvents, anywhere below a node.
pub fn labels_in_xml(node: Node<'_, '_>) -> Result<Vec<Marking>> {
    Ok([stanag::labels_in(node)?, cloud_events::labels_in_xml(node)?].concat())
}

/// The labels inside a document. Each of them applies to all its records.
pub fn embedded_labels(content: &Content, format: Format, limits: &Limits) -> Result<Vec<Marking>> {
    match format {
        Format::Xml | Format::Rdf(RdfSyntax::RdfXml) => of_xml(&text::decode(content)?, limits),
        Format::CloudEvents => {
            cloud_events::check_format(&content.media_type)?;
            of_json(content, format, limits)
        }
        Format::Json | Format::JsonLines => of_json(content, format, limits),
        // A file often comes under a type that says nothing, and keeps its label all the same.
        Format::Opaque => {
            let bytes = content.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content.bytes).trim_ascii_start();

            match bytes.first() {
                Some(b'<') => {
                    let text = String::from_utf8_lossy(bytes);
                    let is_marked =
                        ["urn:nato:stanag:477", "cloudevents.io/xmlformat"].iter().any(|mark| text.contains(mark));
                    if is_marked { of_xml(&text, limits) } else { Ok(Vec::new()) }
                }
                Some(b'{' | b'[') => of_json(content, Format::Json, limits),
                _ => Ok(Vec::new()),
            }
        }
        _ => Ok(Vec::new()),
    }
}

fn of_xml(text: &str, limits: &Limits) -> Result<Vec<Marking>> {
    // Parsing is skipped only if no label can be there. Character and entity references could hide a namespace.
    let marks = ["4774", "4778", "onfidentialityLabel", "specversion", "cloudevents.io", "&#", "<!ENTITY"];
    if !marks.iter().any(|mark| text.contains(mark)) {
        return Ok(Vec::new());
    }
    labels_in_xml(xml::parse(&xml::checked(text, limits.nesting)?)?.root())
}

/// The labels of CloudEvents that come as JSON. Malformed JSON is skipped here, and refused when it is read.
fn of_json(content: &Content, format: Format, limits: &Limits) -> Result<Vec<Marking>> {
    let Some(text) = text::decode(content).ok().filter(|text| text.contains("\"specversion\"")) else {
        return Ok(Vec::new());
    };
    let documents = if format == Format::JsonLines { text.lines().collect() } else { vec![&*text] };
    let mut found = Vec::new();
    for document in documents.into_iter().filter_map(|document| json::parse(document, limits.nesting).ok()) {
        cloud_events::labels_in_json(&document, &mut found)?;
    }
    found.dedup();
    if found.len() > 1 && format != Format::CloudEvents {
        return Err(Error::invalid(
            "it holds CloudEvents whose labels differ; send them as application/cloudevents-batch+json",
        ));
    }
    Ok(found.concat())
}

/// The labels inside the payload of an information object.
pub fn attached_labels(publication: &Publication, limits: &Limits) -> Result<Vec<Marking>> {
    let Some(Attachment { media_type, bytes: Some(bytes), .. }) = publication.attachment.as_deref() else {
        return Ok(Vec::new());
    };
    embedded_labels(&Content::new(media_type.clone(), bytes.clone()), Format::of(media_type)?, limits)
        .map_err(|error| error.in_field("payload"))
}
