//! Reading a request's elements, so that none that matters is overlooked.

use oxsdatatypes::{DateTime, TimezoneOffset};
use roxmltree::Node;

use super::names;
use crate::engine::formats::markup::attribute;
use crate::engine::formats::soap::INFOD;
use crate::engine::scalar::timestamp;
use crate::model::{Error, Result, Timestamp, excerpt, now, parse_expiry, suggestion};

/// The INFOD use cases spell some names in several ways.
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

/// An element.
#[derive(Clone, Copy)]
pub struct Part<'a>(pub Node<'a, 'a>);

/// An element's children, which are taken by their local names, in any order.
pub struct Fields<'a> {
    parent: Part<'a>,
    left: Vec<Part<'a>>,
    known: Vec<String>,
}

impl<'a> Part<'a> {
    pub fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    pub fn namespace(self) -> &'a str {
        self.0.tag_name().namespace().unwrap_or_default()
    }

    /// `name` has one of the [fixed prefixes](names).
    pub fn is(self, name: &str) -> bool {
        self.name() == names::local(name) && self.namespace() == names::namespace(name)
    }

    /// For a message.
    pub fn shown(self) -> String {
        format!("`{{{}}}{}`", excerpt(self.namespace(), 120), excerpt(self.name(), 80))
    }

    /// Its name as a QName, after the attribute that declares that name's prefix.
    pub fn qualified_name(self) -> (String, String) {
        match self.namespace() {
            "" => (String::new(), self.name().to_owned()),
            roxmltree::NS_XML_URI => (String::new(), format!("xml:{}", self.name())),
            namespace => (attribute("xmlns:q", namespace), format!("q:{}", self.name())),
        }
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Part)
    }

    /// The first of that local name.
    pub fn child(self, name: &str) -> Option<Self> {
        self.children().find(|child| child.name() == name)
    }

    pub fn fields(self) -> Fields<'a> {
        Fields { parent: self, left: self.children().collect(), known: Vec::new() }
    }

    /// All of its own, so that a comment cannot cut it short, without the spaces round it.
    pub fn own_text(self) -> String {
        self.0.children().filter(Node::is_text).filter_map(|node| node.text()).collect::<String>().trim().to_owned()
    }

    pub fn text(self) -> Result<String> {
        match self.children().next() {
            Some(child) => {
                Err(self.refusal(format!("it holds {}, where text belongs; write `<` as `&lt;`", child.shown())))
            }
            None => Ok(self.own_text()),
        }
    }

    /// An element that is empty says no.
    pub fn flag(self) -> Result<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" | "" => Ok(false),
            _ => Err(self.refusal("give `true` or `false`")),
        }
    }

    /// A time, in UTC unless it has a zone, or a duration from now. An element that is empty or nil gives none.
    pub fn time(self) -> Result<Option<Timestamp>> {
        let text = self.text()?;
        if text.is_empty() {
            return Ok(None);
        }
        let read = |text: &str| parse_expiry(text, now());
        let refusal = match read(&text).or_else(|error| read(&format!("{text}Z")).or(Err(error))) {
            // Clients write the last day of 9999 for "never".
            Ok(time) => return Ok((time.as_second() < Timestamp::MAX.as_second()).then_some(time)),
            Err(error) => error.in_field(self.name()),
        };
        let in_utc = |time: DateTime| time.adjust(Some(TimezoneOffset::UTC));
        // XML Schema has more times than that.
        match text.parse::<DateTime>().ok().and_then(in_utc).map(|time| (timestamp(&time), time.year())) {
            // Such as 24:00:00.
            Some((Some(time), _)) => Ok(Some(time)),
            Some((None, 9999..)) => Ok(None),
            _ => Err(refusal),
        }
    }

    pub fn dialect(self) -> Option<&'a str> {
        self.0.attributes().find(|it| it.name() == "Dialect").map(|it| it.value().trim()).filter(|it| !it.is_empty())
    }

    /// What a prefix in its text stands for.
    pub fn namespace_of(self, prefix: &str) -> Result<&'a str> {
        let found = self.0.lookup_namespace_uri(Some(prefix));
        found.ok_or_else(|| self.refusal(format!("the prefix `{}` is not declared", excerpt(prefix, 60))))
    }

    pub fn refusal(self, why: impl std::fmt::Display) -> Error {
        Error::invalid(why).in_field(&excerpt(self.name(), 80))
    }
}

fn usual(name: &str) -> &str {
    SYNONYMS.iter().find(|(synonym, _)| *synonym == name).map_or(name, |(_, usual)| usual)
}

impl<'a> Fields<'a> {
    pub fn all(&mut self, name: &str) -> Vec<Part<'a>> {
        self.known.push(name.to_owned());
        self.left.extract_if(.., |child| usual(child.name()) == usual(name)).collect()
    }

    pub fn optional(&mut self, name: &str) -> Result<Option<Part<'a>>> {
        match self.all(name)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(self.parent.refusal(format!("it has `{name}` more than once"))),
        }
    }

    pub fn required(&mut self, name: &str) -> Result<Part<'a>> {
        self.optional(name)?.ok_or_else(|| self.parent.refusal(format!("it lacks `{name}`")))
    }

    /// An element that is empty counts as absent.
    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self.optional(name)?.map(Part::text).transpose()?.filter(|text| !text.is_empty()))
    }

    pub fn flag(&mut self, name: &str) -> Result<bool> {
        self.optional(name)?.map_or(Ok(false), Part::flag)
    }

    /// Refuses what has not been taken, and gives the extensions: the standards let other namespaces add elements.
    pub fn finish(self) -> Result<Vec<Part<'a>>> {
        let Self { parent, left, known } = self;
        let is_extension = |child: &Part<'_>| match child.namespace() {
            namespace if parent.namespace() == INFOD => is_of_a_label(namespace),
            namespace => !["", parent.namespace(), INFOD].contains(&namespace),
        };
        match left.iter().find(|child| !is_extension(child)) {
            Some(child) => {
                let hint = suggestion(child.name(), known.iter().map(String::as_str));
                Err(parent.refusal(format!("the element `{}` is unknown; {hint}", excerpt(child.name(), 80))))
            }
            None if !parent.own_text().is_empty() => Err(parent.refusal("it holds text, where elements belong")),
            None => Ok(left),
        }
    }
}

/// A label of STANAG 4774, or its binding by STANAG 4778.
pub fn is_of_a_label(namespace: &str) -> bool {
    ["urn:nato:stanag:4774", "urn:nato:stanag:4778"].iter().any(|family| namespace.starts_with(family))
}
