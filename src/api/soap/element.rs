//! Reading a request's XML strictly, so that an element that is misspelt or repeated is refused and not overlooked.
//!
//! An operation takes the children that it knows from [`ChildElements`], and then calls [`ChildElements::finish`],
//! which refuses the rest.

use oxsdatatypes::{DateTime, TimezoneOffset};
use roxmltree::Node;

use super::names;
use crate::engine::formats::markup::attribute;
use crate::engine::formats::soap::INFOD;
use crate::engine::scalar::timestamp;
use crate::model::{Error, Result, Timestamp, excerpt, now, parse_expiry, suggestion};

/// Other spellings of element names, each with its canonical one. The INFOD use cases spell some names in several ways.
const SYNONYMS: [(&str, &str); 8] = [
    ("WSIdentifier", "WSEntityIdentifier"),
    ("WSReference", "WSEntityIdentifier"),
    ("EntityReference", "EntryReference"),
    ("SubscriberReference", "SubscriberEntryReference"),
    ("DataVocabularyReference", "VocabularyReference"),
    ("PropertyVocabularyReference", "VocabularyReference"),
    ("INFODVocabularyReference", "VocabularyReference"),
    ("INFODVocabularyIdentifier", "VocabularyReference"),
];

/// An element of a request or a response.
#[derive(Clone, Copy)]
pub struct Element<'a>(pub Node<'a, 'a>);

/// The children of one element. They are taken out by their local names, in any order.
pub struct ChildElements<'a> {
    parent: Element<'a>,
    remaining: Vec<Element<'a>>,
    /// The names that have been asked for, from which an error suggests one.
    expected: Vec<String>,
}

/// An element's name in the form that a fault quotes it in.
pub struct QualifiedName {
    /// The attribute that declares the name's prefix. It is empty if none is needed.
    pub declaration: String,
    pub qualified: String,
}

impl<'a> Element<'a> {
    pub fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    pub fn namespace(self) -> &'a str {
        self.0.tag_name().namespace().unwrap_or_default()
    }

    /// Whether the element has this qualified name, whose prefix must be one of the [fixed ones](names).
    pub fn is(self, name: &str) -> bool {
        self.name() == names::local(name) && self.namespace() == names::namespace(name)
    }

    /// The name as `{namespace}local`, for an error message.
    pub fn display_name(self) -> String {
        format!("`{{{}}}{}`", excerpt(self.namespace(), 120), excerpt(self.name(), 80))
    }

    /// The name as a QName, with the declaration that its prefix needs.
    pub fn qualified_name(self) -> QualifiedName {
        let name = self.name();
        match self.namespace() {
            "" => QualifiedName { declaration: String::new(), qualified: name.to_owned() },
            roxmltree::NS_XML_URI => QualifiedName { declaration: String::new(), qualified: format!("xml:{name}") },
            namespace => QualifiedName { declaration: attribute("xmlns:q", namespace), qualified: format!("q:{name}") },
        }
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Element)
    }

    /// The first child with this local name.
    pub fn child(self, name: &str) -> Option<Self> {
        self.children().find(|child| child.name() == name)
    }

    pub fn fields(self) -> ChildElements<'a> {
        ChildElements { parent: self, remaining: self.children().collect(), expected: Vec::new() }
    }

    /// The text directly inside the element, trimmed. All text nodes are joined, so that a comment cannot cut it short.
    pub fn own_text(self) -> String {
        self.0.children().filter(Node::is_text).filter_map(|node| node.text()).collect::<String>().trim().to_owned()
    }

    /// The text of an element that must have no child elements.
    pub fn text(self) -> Result<String> {
        match self.children().next() {
            Some(child) => {
                Err(self.invalid(format!("it holds {}, where text belongs; write `<` as `&lt;`", child.display_name())))
            }
            None => Ok(self.own_text()),
        }
    }

    /// Reads a boolean. An empty element is false.
    pub fn flag(self) -> Result<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" | "" => Ok(false),
            _ => Err(self.invalid("give `true` or `false`")),
        }
    }

    /// Reads a time, which is in UTC unless it has a zone, or a duration from now. Returns `None` for "never", which
    /// includes an element that is empty or nil.
    pub fn time(self) -> Result<Option<Timestamp>> {
        let text = self.text()?;
        if text.is_empty() {
            return Ok(None);
        }
        let read = |text: &str| parse_expiry(text, now());
        let error = match read(&text).or_else(|error| read(&format!("{text}Z")).or(Err(error))) {
            // Clients write the last day of 9999 for "never".
            Ok(time) => return Ok((time.as_second() < Timestamp::MAX.as_second()).then_some(time)),
            Err(error) => error.in_field(self.name()),
        };
        let in_utc = |time: DateTime| time.adjust(Some(TimezoneOffset::UTC));
        // XML Schema allows times that the parser above does not, such as 24:00:00 and years beyond 9999.
        match text.parse::<DateTime>().ok().and_then(in_utc).map(|time| (timestamp(&time), time.year())) {
            Some((Some(time), _)) => Ok(Some(time)),
            Some((None, 9999..)) => Ok(None),
            _ => Err(error),
        }
    }

    pub fn dialect(self) -> Option<&'a str> {
        self.0.attributes().find(|it| it.name() == "Dialect").map(|it| it.value().trim()).filter(|it| !it.is_empty())
    }

    /// Resolves a prefix that is used in the element's text.
    pub fn namespace_of(self, prefix: &str) -> Result<&'a str> {
        let found = self.0.lookup_namespace_uri(Some(prefix));
        found.ok_or_else(|| self.invalid(format!("the prefix `{}` is not declared", excerpt(prefix, 60))))
    }

    /// Builds an error that names this element as the field at fault.
    pub fn invalid(self, reason: impl std::fmt::Display) -> Error {
        Error::invalid(reason).in_field(&excerpt(self.name(), 80))
    }
}

fn canonical_name(name: &str) -> &str {
    SYNONYMS.iter().find(|(synonym, _)| *synonym == name).map_or(name, |(_, canonical_name)| canonical_name)
}

impl<'a> ChildElements<'a> {
    /// Takes all the children with this name, or with a synonym of it.
    pub fn all(&mut self, name: &str) -> Vec<Element<'a>> {
        self.expected.push(name.to_owned());
        self.remaining.extract_if(.., |child| canonical_name(child.name()) == canonical_name(name)).collect()
    }

    pub fn optional(&mut self, name: &str) -> Result<Option<Element<'a>>> {
        match self.all(name)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(self.parent.invalid(format!("it has `{name}` more than once"))),
        }
    }

    pub fn required(&mut self, name: &str) -> Result<Element<'a>> {
        self.optional(name)?.ok_or_else(|| self.parent.invalid(format!("it lacks `{name}`")))
    }

    /// Takes an optional child's text. An empty element counts as absent.
    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self.optional(name)?.map(Element::text).transpose()?.filter(|text| !text.is_empty()))
    }

    pub fn flag(&mut self, name: &str) -> Result<bool> {
        self.optional(name)?.map_or(Ok(false), Element::flag)
    }

    /// Refuses any child that has not been taken, unless it is an extension, and returns the extensions. The standards
    /// let other namespaces add elements; an INFOD element may be extended only by a label.
    pub fn finish(self) -> Result<Vec<Element<'a>>> {
        let Self { parent, remaining, expected } = self;
        let is_extension = |child: &Element<'_>| match child.namespace() {
            namespace if parent.namespace() == INFOD => is_label_namespace(namespace),
            namespace => !["", parent.namespace(), INFOD].contains(&namespace),
        };
        match remaining.iter().find(|child| !is_extension(child)) {
            Some(child) => {
                let hint = suggestion(child.name(), expected.iter().map(String::as_str));
                Err(parent.invalid(format!("the element `{}` is unknown; {hint}", excerpt(child.name(), 80))))
            }
            None if !parent.own_text().is_empty() => Err(parent.invalid("it holds text, where elements belong")),
            None => Ok(remaining),
        }
    }
}

/// Whether a namespace is that of a STANAG 4774 label, or of its binding by STANAG 4778.
pub fn is_label_namespace(namespace: &str) -> bool {
    ["urn:nato:stanag:4774", "urn:nato:stanag:4778"].iter().any(|family| namespace.starts_with(family))
}
