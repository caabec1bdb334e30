//! Qualified names, which this module writes with fixed prefixes.

use crate::engine::formats::markup::{attribute, element_with};
use crate::engine::formats::soap::{INFOD, WSA, WSNT};

pub const PREFIXES: [(&str, &str); 10] = [
    ("infod", INFOD),
    ("wsa", WSA),
    ("wsnt", WSNT),
    ("wsn-br", "http://docs.oasis-open.org/wsn/br-2"),
    ("wstop", "http://docs.oasis-open.org/wsn/t-1"),
    ("wsrf-bf", "http://docs.oasis-open.org/wsrf/bf-2"),
    ("wsrf-r", "http://docs.oasis-open.org/wsrf/r-2"),
    ("wsrf-rl", "http://docs.oasis-open.org/wsrf/rl-2"),
    ("wsrf-rp", "http://docs.oasis-open.org/wsrf/rp-2"),
    ("wsse", "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"),
];

pub fn local(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, local)| local)
}

pub fn prefix(name: &str) -> &str {
    name.split_once(':').map_or("", |(prefix, _)| prefix)
}

pub fn namespace(name: &str) -> &'static str {
    PREFIXES.iter().find(|(known, _)| *known == prefix(name)).map_or("", |(_, namespace)| namespace)
}

/// `None` in a namespace that has no prefix here.
pub fn prefixed(namespace: &str, local: &str) -> Option<String> {
    PREFIXES.iter().find(|(_, known)| *known == namespace).map(|(prefix, _)| format!("{prefix}:{local}"))
}

/// The attribute that declares a name's prefix.
pub fn declaration(name: &str) -> String {
    attribute(&format!("xmlns:{}", prefix(name)), namespace(name))
}

/// It declares its own prefix. `content` is XML.
pub fn element(name: &str, content: &str) -> String {
    element_with(name, &declaration(name), content)
}
