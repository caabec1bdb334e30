//! Opening an envelope, and answering in its manner.

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use roxmltree::Document;

use super::fault::Fault;
use super::part::{Part, is_of_a_label};
use crate::engine::formats::markup::text_element;
use crate::engine::formats::soap::{self, SOAP_11, SOAP_12, WSA};
use crate::engine::formats::{text, xml};
use crate::model::{Content, Error, ErrorKind, Limits, Result, SoapVersion, excerpt};

/// The submission that older clients still speak.
const EARLIER_WSA: &str = "http://schemas.xmlsoap.org/ws/2004/08/addressing";
const ADDRESSING: [&str; 7] = ["To", "From", "ReplyTo", "FaultTo", "Action", "MessageID", "RelatesTo"];
/// Envelope, Body, Notify, NotificationMessage and Message.
const LEVELS_ROUND_A_PAYLOAD: usize = 5;
const OWN_ROLES: [&str; 4] = [
    "",
    "http://schemas.xmlsoap.org/soap/actor/next",
    "http://www.w3.org/2003/05/soap-envelope/role/next",
    "http://www.w3.org/2003/05/soap-envelope/role/ultimateReceiver",
];

/// How a request is to be answered.
pub struct Manner {
    pub version: SoapVersion,
    message_id: Option<String>,
}

pub struct Envelope<'a> {
    pub header: Option<Part<'a>>,
    /// The header's blocks that are for the gateway.
    pub blocks: Vec<Part<'a>>,
    /// The Body's one element.
    pub body: Part<'a>,
}

impl Manner {
    /// For a request whose envelope cannot be read.
    pub fn guessed(headers: &HeaderMap) -> Self {
        let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_later = text::essence(media_type) == "application/soap+xml";
        Self { version: if is_later { SoapVersion::V12 } else { SoapVersion::V11 }, message_id: None }
    }

    pub fn reply(&self, action: &str, headers: &str, body: &str) -> Content {
        let relation = self.message_id.as_deref().map(|id| text_element("wsa:RelatesTo", id)).unwrap_or_default();
        soap::envelope(self.version, action, &(relation + headers), body)
    }
}

/// A body, decoded and fit to be parsed.
pub fn text_of(content: &Content, limits: &Limits) -> Result<String> {
    if text::essence(&content.media_type).starts_with("multipart/") {
        let detail =
            "MTOM and attachments are not supported; send the envelope alone, as text/xml or application/soap+xml";
        return Err(Error::new(ErrorKind::UnsupportedMedia, detail));
    }
    Ok(xml::checked(text::decode(content)?.trim_start(), limits.nesting + LEVELS_ROUND_A_PAYLOAD)?.into_owned())
}

fn is_of_addressing(block: Part<'_>) -> bool {
    [WSA, EARLIER_WSA].contains(&block.namespace())
}

fn is_understood(block: Part<'_>) -> bool {
    (is_of_addressing(block) && ADDRESSING.contains(&block.name()))
        || is_of_a_label(block.namespace())
        || block.is("wsse:Security")
}

fn addressing(blocks: &[Part<'_>], name: &str) -> Option<String> {
    blocks.iter().find(|block| is_of_addressing(**block) && block.name() == name).map(|block| block.own_text())
}

/// One of SOAP's own attributes, in either version's namespace: a demand is not overlooked for a slip.
fn stated<'a>(block: Part<'a>, names: &[&str]) -> &'a str {
    let mut attributes = block.0.attributes();
    let found = attributes.find(|it| matches!(it.namespace(), Some(SOAP_11 | SOAP_12)) && names.contains(&it.name()));
    found.map_or("", |it| it.value().trim())
}

impl<'a> Envelope<'a> {
    pub fn open(document: &'a Document<'a>, manner: &mut Manner) -> Result<Self, Fault> {
        let root = Part(document.root_element());
        manner.version = match (root.namespace(), root.name()) {
            (SOAP_11, "Envelope") => SoapVersion::V11,
            (SOAP_12, "Envelope") => SoapVersion::V12,
            (_, "Envelope") => return Err(Fault::version_mismatch(root)),
            _ => return Err(Error::unreadable(format!("the root is {}, and not a SOAP Envelope", root.shown())).into()),
        };
        let is = |part: Part<'_>, name| (part.namespace(), part.name()) == (root.namespace(), name);
        let (header, body) = match root.children().take(3).collect::<Vec<_>>()[..] {
            [body] if is(body, "Body") => (None, body),
            [header, body] if is(header, "Header") && is(body, "Body") => (Some(header), body),
            _ => return Err(Error::unreadable("an Envelope holds a Body, a Header before it, and nothing else").into()),
        };
        let blocks = header.into_iter().flat_map(Part::children);
        let blocks: Vec<_> = blocks.filter(|block| OWN_ROLES.contains(&stated(*block, &["actor", "role"]))).collect();
        manner.message_id = addressing(&blocks, "MessageID").map(|id| excerpt(&id, 2000));
        let is_mandatory = |block: Part<'_>| !matches!(stated(block, &["mustUnderstand"]), "" | "0" | "false");
        if let Some(block) = blocks.iter().find(|block| is_mandatory(**block) && !is_understood(**block)) {
            return Err(Fault::not_understood(*block));
        }
        match body.children().take(2).collect::<Vec<_>>()[..] {
            [body] => Ok(Self { header, blocks, body }),
            _ => Err(Error::unreadable("the Body must hold one element, which is the operation").into()),
        }
    }

    /// A header of WS-Addressing.
    pub fn addressing(&self, name: &str) -> Option<String> {
        addressing(&self.blocks, name)
    }
}
