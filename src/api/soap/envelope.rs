//! Opening a request's envelope: its version, its header blocks, and the one element in its Body.

use roxmltree::Document;

use super::element::{Element, is_label_namespace};
use super::fault::Fault;
use super::reply::ReplyContext;
use crate::engine::formats::soap::{SOAP_11, SOAP_12, WSA};
use crate::engine::formats::{text, xml};
use crate::model::{Content, Error, ErrorKind, Limits, Result, SoapVersion, excerpt};

/// The namespace of the 2004 submission of WS-Addressing, which older clients still use.
const WSA_2004: &str = "http://schemas.xmlsoap.org/ws/2004/08/addressing";
const ADDRESSING_HEADERS: [&str; 7] = ["To", "From", "ReplyTo", "FaultTo", "Action", "MessageID", "RelatesTo"];
/// The levels of nesting around a payload, which do not count against `--max-nesting`: Envelope, Body, Notify,
/// NotificationMessage and Message.
const ENVELOPE_DEPTH: usize = 5;
/// A header block with one of these roles, or actors, is meant for the gateway.
const OWN_ROLES: [&str; 4] = [
    "",
    "http://schemas.xmlsoap.org/soap/actor/next",
    "http://www.w3.org/2003/05/soap-envelope/role/next",
    "http://www.w3.org/2003/05/soap-envelope/role/ultimateReceiver",
];

/// A request's envelope, whose structure has been checked.
pub struct Envelope<'a> {
    pub header: Option<Element<'a>>,
    /// The header's blocks that are for the gateway.
    pub blocks: Vec<Element<'a>>,
    /// The Body's one element.
    pub body: Element<'a>,
}

/// Decodes an envelope's bytes, and checks that the text is safe to parse.
pub fn decode_checked(content: &Content, limits: &Limits) -> Result<String> {
    if text::essence(&content.media_type).starts_with("multipart/") {
        let detail =
            "MTOM and attachments are not supported; send the envelope alone, as text/xml or application/soap+xml";
        return Err(Error::new(ErrorKind::UnsupportedMedia, detail));
    }
    Ok(xml::checked(text::decode(content)?.trim_start(), limits.nesting + ENVELOPE_DEPTH)?.into_owned())
}

fn is_addressing_header(block: Element<'_>) -> bool {
    [WSA, WSA_2004].contains(&block.namespace())
}

fn is_understood(block: Element<'_>) -> bool {
    (is_addressing_header(block) && ADDRESSING_HEADERS.contains(&block.name()))
        || is_label_namespace(block.namespace())
        || block.is("wsse:Security")
}

fn addressing(blocks: &[Element<'_>], name: &str) -> Option<String> {
    blocks.iter().find(|block| is_addressing_header(**block) && block.name() == name).map(|block| block.own_text())
}

/// The value of one of SOAP's own attributes, or an empty string. Either version's namespace counts, so that a
/// `mustUnderstand` in the wrong one is not overlooked.
fn soap_attribute<'a>(block: Element<'a>, names: &[&str]) -> &'a str {
    let mut attributes = block.0.attributes();
    let found = attributes.find(|it| matches!(it.namespace(), Some(SOAP_11 | SOAP_12)) && names.contains(&it.name()));
    found.map_or("", |it| it.value().trim())
}

impl<'a> Envelope<'a> {
    /// Checks the envelope's structure and its mandatory headers. It records the version and the message id in
    /// `reply_context` as it finds them, so that a fault can use them.
    pub fn open(document: &'a Document<'a>, reply_context: &mut ReplyContext) -> Result<Self, Fault> {
        let root = Element(document.root_element());
        reply_context.version = match (root.namespace(), root.name()) {
            (SOAP_11, "Envelope") => SoapVersion::V11,
            (SOAP_12, "Envelope") => SoapVersion::V12,
            (_, "Envelope") => return Err(Fault::version_mismatch(root)),
            _ => {
                return Err(
                    Error::unreadable(format!("the root is {}, and not a SOAP Envelope", root.display_name())).into()
                );
            }
        };
        let is = |element: Element<'_>, name| (element.namespace(), element.name()) == (root.namespace(), name);
        let (header, body) = match root.children().take(3).collect::<Vec<_>>()[..] {
            [body] if is(body, "Body") => (None, body),
            [header, body] if is(header, "Header") && is(body, "Body") => (Some(header), body),
            _ => return Err(Error::unreadable("an Envelope holds a Body, a Header before it, and nothing else").into()),
        };
        let blocks = header.into_iter().flat_map(Element::children);
        let blocks: Vec<_> =
            blocks.filter(|block| OWN_ROLES.contains(&soap_attribute(*block, &["actor", "role"]))).collect();
        reply_context.message_id = addressing(&blocks, "MessageID").map(|id| excerpt(&id, 2000));
        let is_mandatory =
            |block: Element<'_>| !matches!(soap_attribute(block, &["mustUnderstand"]), "" | "0" | "false");
        if let Some(block) = blocks.iter().find(|block| is_mandatory(**block) && !is_understood(**block)) {
            return Err(Fault::not_understood(*block));
        }
        match body.children().take(2).collect::<Vec<_>>()[..] {
            [body] => Ok(Self { header, blocks, body }),
            _ => Err(Error::unreadable("the Body must hold one element, which is the operation").into()),
        }
    }

    /// The text of the WS-Addressing header with this local name.
    pub fn addressing(&self, name: &str) -> Option<String> {
        addressing(&self.blocks, name)
    }
}
