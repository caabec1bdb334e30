//! Topics, and the expressions of [WS-Topics](https://docs.oasis-open.org/wsn/wsn-ws_topics-1.3-spec-os.htm) that
//! choose them.
//!
//! Their text is that of the Full dialect, with a namespace in braces where XML has a prefix: `{urn:x}weather/*`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Error, Result, excerpt};

const MAX_TOPIC_BYTES: usize = 1024;
const MAX_EXPRESSION_BYTES: usize = 8192;
const MAX_STEPS: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Step {
    /// A namespace and a name. The namespace is given only if it differs from the root's.
    Name(Option<Box<str>>, Box<str>),
    Any,
    /// Any number of levels, or none.
    Descent,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicPath {
    /// It is empty for no namespace, and `None` for any.
    pub namespace: Option<Box<str>>,
    pub steps: Box<[Step]>,
}

/// A path without wildcards. Its spelling has no bearing on what it equals or matches.
#[derive(Debug, Clone)]
pub struct Topic(Arc<TopicParts>);

#[derive(Debug, Clone)]
struct TopicParts {
    path: TopicPath,
    text: String,
    spelling: Option<TopicSpelling>,
}

/// An expression as a SOAP publisher wrote it. Devices compare that text, and do not resolve its prefixes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TopicSpelling {
    pub text: String,
    /// The namespace of each of its prefixes. That of the empty prefix is the default.
    pub namespaces: BTreeMap<String, String>,
}

/// A topic expression: a conjunction (`&`) of unions (`|`) of paths.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topics(pub Box<[Box<[TopicPath]>]>);

/// Whether the text could be a URI. XML parsers refuse a whole document that has a namespace which could not.
pub fn may_be_a_namespace(text: &str) -> bool {
    !text.contains([' ', '\t', '\n', '\r', '"', '<', '>', '{', '}', '|', '\\', '^', '`'])
}

/// Splits `text` at each `mark` that is outside braces.
fn parts(text: &str, mark: char) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let split = text.split(move |c: char| {
        is_inside = c == '{' || (is_inside && c != '}');
        c == mark && !is_inside
    });
    split.map(str::trim)
}

fn split_namespace(text: &str) -> (Option<&str>, &str) {
    text.strip_prefix('{').and_then(|rest| rest.split_once('}')).map_or((None, text), |(name, rest)| (Some(name), rest))
}

impl FromStr for TopicPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why: &str| Error::invalid(format!("the topic `{}` {why}", excerpt(text, 100)));
        let (namespace, rest) = split_namespace(text);
        let tokens: Vec<_> = parts(rest, '/').collect();
        if tokens.len() > MAX_STEPS || text.contains(char::is_control) {
            return Err(refuse("has more than 32 levels, or a control character"));
        }
        if namespace.into_iter().chain(tokens.iter().filter_map(|token| split_namespace(token).0)).any(|it| {
            !may_be_a_namespace(it)
                || it.starts_with("http://www.w3.org/XML/1998/")
                || it.starts_with("http://www.w3.org/2000/xmlns")
        }) {
            return Err(refuse("has a namespace that is no URI, or is XML's own"));
        }
        let mut steps = Vec::new();
        let mut tokens = tokens.iter().skip(usize::from(rest.starts_with("//"))).peekable();
        while let Some(token) = tokens.next() {
            let is_descending = steps.last() == Some(&Step::Descent);
            match split_namespace(token) {
                (None, "")
                    if tokens.peek().is_some() && !is_descending && (!steps.is_empty() || rest.starts_with("//")) =>
                {
                    steps.push(Step::Descent);
                }
                (_, "") => return Err(refuse("has an empty name")),
                (None, ".") if !steps.is_empty() => {}
                (None, "*") => steps.push(Step::Any),
                (_, name) if name.contains(':') => {
                    return Err(refuse("has a prefix; write its namespace in braces, as in {urn:x}a/b"));
                }
                (_, name) if name == "." || name.contains(['*', '|', '&', '{', '}']) => {
                    return Err(refuse("has a name that is `.`, or has one of `*|&{}` in it"));
                }
                (own, name) => {
                    let own = own.filter(|own| *own != namespace.unwrap_or_default());
                    steps.push(Step::Name(own.map(Box::from), name.into()));
                }
            }
        }
        let namespace = match namespace {
            Some("*") => None,
            None if !matches!(steps.first(), Some(Step::Name(..))) => None,
            stated => Some(stated.unwrap_or_default().into()),
        };
        Ok(Self { namespace, steps: steps.into() })
    }
}

impl TopicPath {
    pub fn is_concrete(&self) -> bool {
        self.namespace.is_some() && self.steps.iter().all(|step| matches!(step, Step::Name(..)))
    }

    /// Its text, with namespaces and names as the two functions spell them.
    pub fn format_with(&self, namespace: &mut dyn FnMut(&str) -> String, name: fn(&str) -> String) -> String {
        let steps = self.steps.iter().enumerate().map(|(index, step)| match step {
            Step::Name(own, text) => own.as_deref().map(&mut *namespace).unwrap_or_default() + &name(text),
            Step::Any => "*".to_owned(),
            // A descent is written as an empty step between two slashes. At either end of the path, the missing part is
            // added.
            Step::Descent => {
                let before = if index == 0 { "/" } else { "" };
                let after = if index + 1 == self.steps.len() { "/." } else { "" };
                format!("{before}{after}")
            }
        });
        let steps = steps.collect::<Vec<_>>().join("/");
        self.namespace.as_deref().filter(|root| !root.is_empty()).map(namespace).unwrap_or_default() + &steps
    }

    /// Whether the path matches a `topic` without wildcards.
    fn matches(&self, topic: &Self) -> bool {
        // Bit n says that the steps so far can take the first n levels.
        let reached = self.steps.iter().fold(1_u64, |reached, step| match step {
            // Every bit from the lowest that is set, upwards.
            Step::Descent => reached | reached.wrapping_neg(),
            _ => {
                let fitting = topic.steps.iter().enumerate().filter(|(_, level)| *step == Step::Any || step == *level);
                (reached & fitting.fold(0, |bits, (index, _)| bits | 1 << index)) << 1
            }
        });
        (self.namespace.is_none() || self.namespace == topic.namespace) && reached >> topic.steps.len() & 1 == 1
    }

    /// Whether some topic matches both. It is exact if either has no wildcard, and otherwise may say yes wrongly.
    fn may_overlap(&self, other: &Self) -> bool {
        match (self.is_concrete(), other.is_concrete()) {
            (_, true) => self.matches(other),
            (true, _) => other.matches(self),
            _ => {
                let mut names = self
                    .steps
                    .iter()
                    .zip(&other.steps)
                    .take_while(|pair| matches!(pair, (Step::Name(..), Step::Name(..))));
                self.namespace.is_none()
                    || other.namespace.is_none()
                    || (self.namespace == other.namespace && names.all(|(one, other)| one == other))
            }
        }
    }
}

impl Topic {
    pub fn path(&self) -> &TopicPath {
        &self.0.path
    }

    pub fn spelling(&self) -> Option<&TopicSpelling> {
        self.0.spelling.as_ref()
    }

    pub fn spelt(mut self, spelling: Option<TopicSpelling>) -> Self {
        if spelling.is_some() {
            Arc::make_mut(&mut self.0).spelling = spelling;
        }
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0.text
    }
}

impl PartialEq for Topic {
    fn eq(&self, other: &Self) -> bool {
        self.path() == other.path()
    }
}

impl Eq for Topic {}

impl FromStr for Topic {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let path: TopicPath = text.trim().parse()?;
        if !path.is_concrete() || text.len() > MAX_TOPIC_BYTES {
            return Err(Error::invalid(format!(
                "`{}` is not one topic: it has a wildcard, or more than {MAX_TOPIC_BYTES} bytes",
                excerpt(text, 100)
            )));
        }
        let text = path.format_with(&mut |namespace| format!("{{{namespace}}}"), str::to_owned);
        Ok(Self(Arc::new(TopicParts { path, text, spelling: None })))
    }
}

impl Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Topics {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_EXPRESSION_BYTES {
            return Err(Error::invalid(format!("a topic expression has at most {MAX_EXPRESSION_BYTES} bytes")));
        }
        parts(text, '&').map(|union| parts(union, '|').map(str::parse).collect()).collect::<Result<_>>().map(Self)
    }
}

impl Topics {
    pub fn matches(&self, topic: &Topic) -> bool {
        self.0.iter().all(|union| union.iter().any(|path| path.matches(topic.path())))
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let meets = |path: &TopicPath| other.0.iter().all(|union| union.iter().any(|theirs| path.may_overlap(theirs)));
        self.0.iter().all(|union| union.iter().any(meets))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_match_as_the_full_dialect_says() {
        let topics = ["a", "a/b", "a/b/c", "a/x/c", "b", "{urn:x/y}a", "{urn:x/y}a/b", "{urn:x/y}a/{urn:z}b"];
        for (expression, expected) in [
            ("a", "10000000"),
            ("a/*", "01000000"),
            ("a/*/c", "00110000"),
            ("a//.", "11110000"),
            ("a//*", "01110000"),
            ("a//c", "00110000"),
            ("a/b | b", "01001000"),
            ("a//. & //c", "00110000"),
            ("*", "10001100"),
            ("//.", "11111111"),
            ("{*}a/b", "01000010"),
            ("{urn:x/y}//b", "00000010"),
            ("{urn:x/y}a/{urn:x/y}b", "00000010"),
            ("{urn:x/y}a/{urn:z}b", "00000001"),
        ] {
            let parsed: Topics = expression.parse().unwrap();
            for (topic, expected) in topics.map(|text| text.parse::<Topic>().unwrap()).iter().zip(expected.chars()) {
                assert_eq!(parsed.matches(topic), expected == '1', "{expression} on {topic}");
            }
            for path in parsed.0.concat().into_iter().filter(|_| !expression.contains("{*}")) {
                assert_eq!(
                    path.format_with(&mut |name| format!("{{{name}}}"), str::to_owned).parse::<TopicPath>().unwrap(),
                    path
                );
            }
        }
    }

    #[test]
    fn what_is_no_expression_or_no_topic_is_refused() {
        for bad in ["", "/a", "a/", "a///b", "a|", "a*", "t:a", "{urn:x", "{urn:x}", ".", "//", &"a/".repeat(40)] {
            assert!(bad.parse::<Topics>().is_err(), "{bad}");
        }
        for bad in ["a/*", "a|b", "a//b", "{*}a"] {
            assert!(bad.parse::<Topic>().is_err(), "{bad}");
        }
    }
}
