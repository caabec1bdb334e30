//! Qualified names such as `wsnt:Notify`. The SOAP code writes each namespace with one fixed prefix.

use crate::engine::formats::markup::{attribute, element_with};
use crate::engine::formats::soap::{INFOD, WSA, WSNT};

/// Each fixed prefix, with its namespace.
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

/// The namespace of a name with a fixed prefix. It is empty for any other name.
pub fn namespace(name: &str) -> &'static str {
    PREFIXES.iter().find(|(known, _)| *known == prefix(name)).map_or("", |(_, namespace)| namespace)
}

/// Writes a name with its namespace's fixed prefix. Returns `None` if the namespace has none.
pub fn prefixed(namespace: &str, local: &str) -> Option<String> {
    PREFIXES.iter().find(|(_, known)| *known == namespace).map(|(prefix, _)| format!("{prefix}:{local}"))
}

/// The attribute that declares a name's prefix.
pub fn declaration(name: &str) -> String {
    attribute(&format!("xmlns:{}", prefix(name)), namespace(name))
}

/// Writes an element that declares its own prefix. `content` is XML.
pub fn element(name: &str, content: &str) -> String {
    element_with(name, &declaration(name), content)
}
