//! Writing XML as strings, with the escaping that keeps users' text from becoming markup.
//!
//! An argument named `text` or `value` is escaped. One named `content` or `attributes` must be XML already.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use quick_xml::events::Event;
use regex::{Captures, Regex};
use roxmltree::{Namespace, Node};

static ESCAPE_IN_NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new("_x([0-9A-F]{4,6})_").expect("a valid pattern"));

/// Ranges beyond ASCII that every edition of XML 1.0 allows in names. The fifth edition allows more, but most parsers
/// keep to the fourth.
const LETTERS: [RangeInclusive<char>; 13] = [
    '\u{c0}'..='\u{131}',
    '\u{141}'..='\u{148}',
    '\u{14a}'..='\u{17e}',
    '\u{391}'..='\u{3ce}',
    '\u{410}'..='\u{44f}',
    '\u{451}'..='\u{45c}',
    '\u{5d0}'..='\u{5ea}',
    '\u{621}'..='\u{63a}',
    '\u{641}'..='\u{64a}',
    '\u{3041}'..='\u{3094}',
    '\u{30a1}'..='\u{30fa}',
    '\u{4e00}'..='\u{9fa5}',
    '\u{ac00}'..='\u{d7a3}',
];

/// Escapes text for an element's content. A character that XML cannot hold becomes U+FFFD.
pub fn escaped(text: &str) -> String {
    let mut written = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => written.push_str("&amp;"),
            '<' => written.push_str("&lt;"),
            '>' => written.push_str("&gt;"),
            '\r' => written.push_str("&#13;"),
            '\t' | '\n' | ' '..='\u{fffd}' | '\u{10000}'.. => written.push(c),
            _ => written.push(char::REPLACEMENT_CHARACTER),
        }
    }
    written
}

/// Writes ` name="value"`, with the leading space.
pub fn attribute(name: &str, value: &str) -> String {
    format!(" {name}=\"{}\"", escaped(value).replace('"', "&quot;").replace('\n', "&#10;").replace('\t', "&#9;"))
}

/// Writes an element with attributes. `attributes` and `content` are XML.
pub fn element_with(name: &str, attributes: &str, content: &str) -> String {
    format!("<{name}{attributes}>{content}</{name}>")
}

/// Writes an element without attributes. `content` is XML.
pub fn element(name: &str, content: &str) -> String {
    element_with(name, "", content)
}

/// Writes an element that holds only text.
pub fn text_element(name: &str, text: &str) -> String {
    element(name, &escaped(text))
}

/// Turns any text into an XML name. A character that a name cannot have is written `_xHHHH_`, as in SQL/XML: `a b`
/// becomes `a_x0020_b`.
pub fn encode_name(text: &str) -> String {
    let encode = |(index, c): (usize, char)| match c {
        '_' if ESCAPE_IN_NAME
            .find(&text[index..text.floor_char_boundary(index + 9)])
            .is_some_and(|it| it.start() == 0) =>
        {
            "_x005F_".to_owned()
        }
        'A'..='Z' | 'a'..='z' | '_' => c.into(),
        '0'..='9' | '-' | '.' if index > 0 => c.into(),
        _ if LETTERS.iter().any(|letters| letters.contains(&c)) && c.is_alphabetic() => c.into(),
        _ => format!("_x{:04X}_", u32::from(c)),
    };
    if text.is_empty() { "_".to_owned() } else { text.char_indices().map(encode).collect() }
}

/// The reverse of [`encode_name`].
pub fn decode_name(name: &str) -> String {
    let read = |found: &Captures<'_>| {
        u32::from_str_radix(&found[1], 16).ok().and_then(char::from_u32).map_or(found[0].to_owned(), String::from)
    };
    ESCAPE_IN_NAME.replace_all(name, read).into_owned()
}

fn is_prefix_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.') || !c.is_ascii()
}

/// Finds every word before a colon that could be a namespace prefix, whether in a name, a value or an expression.
pub fn prefixes_in(text: &str) -> BTreeSet<&str> {
    let words =
        text.split(':').rev().skip(1).map(|before| before.rsplit(|c| !is_prefix_char(c)).next().unwrap_or_default());
    words.map(|word| word.trim_start_matches(|c: char| c.is_ascii_digit() || matches!(c, '-' | '.'))).collect()
}

fn declaration(prefix: Option<&str>) -> String {
    prefix.map_or("xmlns".to_owned(), |prefix| format!("xmlns:{prefix}"))
}

/// Returns an element's XML so that it can stand outside its document: the namespaces that it inherits and uses are
/// declared on it.
pub fn standalone_xml(node: Node<'_, '_>) -> String {
    let whole = node.document().input_text();
    // A long prolog is not searched for a DOCTYPE, as that would be slow. Serializing anew is always correct.
    let prolog = &whole[..node.document().root_element().range().start];
    if prolog.len() > 4096 || prolog.contains("<!DOCTYPE") {
        return reserialize(node, None);
    }
    let text = &whole[node.range()];
    let own = attribute_names(text);
    let used = prefixes_in(text);
    let inherited =
        node.namespaces().filter(|it| it.name().is_none_or(|prefix| prefix != "xml" && used.contains(prefix)));
    let missing = inherited.map(|it| (declaration(it.name()), it.uri())).filter(|(name, _)| !own.contains(name));
    with_attributes(text, &missing.map(|(name, uri)| attribute(&name, uri)).collect::<String>())
}

/// The names of the attributes in an element's start tag, as they are written.
pub fn attribute_names(element: &str) -> Vec<String> {
    let Ok(Event::Start(tag) | Event::Empty(tag)) = quick_xml::Reader::from_str(element).read_event() else {
        return Vec::new();
    };
    tag.attributes()
        .with_checks(false)
        .flatten()
        .map(|it| String::from_utf8_lossy(it.key.as_ref().as_ref()).into_owned())
        .collect()
}

/// Inserts attributes into the start tag of an element that is already written.
pub fn with_attributes(element: &str, attributes: &str) -> String {
    let (name, rest) = element.split_at(element.find([' ', '\t', '\n', '\r', '/', '>']).unwrap_or(0));
    [name, attributes, rest].concat()
}

/// Declares the namespaces that are in scope at an element, and not at its `parent`.
pub(super) fn new_declarations(node: Node<'_, '_>, parent: Option<Node<'_, '_>>) -> String {
    if parent.is_some_and(|parent| parent.namespaces().eq(node.namespaces())) {
        return String::new();
    }
    let is_new =
        |it: &&Namespace<'_>| parent.is_none_or(|parent| parent.lookup_namespace_uri(it.name()) != Some(it.uri()));
    node.namespaces().filter(is_new).map(|it| attribute(&declaration(it.name()), it.uri())).collect()
}

/// Writes an element from its parsed tree. The source text of a document with a DOCTYPE cannot be copied, because its
/// entities mean nothing elsewhere.
fn reserialize(node: Node<'_, '_>, parent: Option<Node<'_, '_>>) -> String {
    let qualified = |namespace: Option<&str>, name: &str, may_be_default: bool| {
        let mut bound =
            node.namespaces().filter(|it| Some(it.uri()) == namespace && (may_be_default || it.name().is_some()));
        let prefix =
            if namespace == Some(roxmltree::NS_XML_URI) { Some("xml") } else { bound.next().and_then(|it| it.name()) };
        prefix.map_or(name.to_owned(), |prefix| format!("{prefix}:{name}"))
    };
    let attributes = node.attributes().map(|it| attribute(&qualified(it.namespace(), it.name(), false), it.value()));
    let attributes = new_declarations(node, parent) + &attributes.collect::<String>();
    let content = node.children().map(|child| match child.text() {
        _ if child.is_element() => reserialize(child, Some(node)),
        Some(text) if child.is_text() => escaped(text),
        _ => String::new(),
    });
    element_with(
        &qualified(node.tag_name().namespace(), node.tag_name().name(), true),
        &attributes,
        &content.collect::<String>(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::formats::xml;

    #[test]
    fn an_element_takes_along_the_namespaces_that_it_uses() {
        let text = "<e xmlns='urn:d' xmlns:a='urn:a' xmlns:b='urn:b' xmlns:c='urn:c'><a:x xmlns:a='urn:a' t='b:T'><![CDATA[<]]></a:x></e>";
        let document = xml::parse(text).unwrap();
        assert_eq!(
            standalone_xml(document.root_element().first_child().unwrap()),
            "<a:x xmlns=\"urn:d\" xmlns:b=\"urn:b\" xmlns:a='urn:a' t='b:T'><![CDATA[<]]></a:x>"
        );
        let document =
            xml::parse("<!DOCTYPE e [<!ENTITY n \"urn:n\">]><p:e xmlns:p='&n;' p:k='&n;'><f>&n;</f></p:e>").unwrap();
        assert_eq!(standalone_xml(document.root_element()), "<p:e xmlns:p=\"urn:n\" p:k=\"urn:n\"><f>urn:n</f></p:e>");
    }

    #[test]
    fn any_text_makes_a_name_that_reads_back() {
        for text in ["a", "42", "a b", "<x>", "Tromsø", "_x0020_", "a:b", "😀", "µ"] {
            assert!(xml::parse(&format!("<{}/>", encode_name(text))).is_ok(), "{text}");
            assert_eq!(decode_name(&encode_name(text)), text);
        }
    }
}
