//! [XPath 1.0](https://www.w3.org/TR/xpath-10/) expressions as conditions on an XML document.
//!
//! [`XPath::compile`] checks an expression such as `//w:Speed > 20`, and [`XPath::matches`] evaluates it to a boolean.
//! The evaluator is that of the `xsd_schema` crate. It walks the document through a navigator that charges each step to
//! the caller's budget, so an expression that runs away is stopped.
//!
//! An [`XPath`] may be shared between threads. Its mutex is held only to take or put back the compiled form, and never
//! during an evaluation.

mod metered;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use xsd_schema::RoXmlNavigator;
use xsd_schema::namespace::{NameTable, NamespaceContextSnapshot};
use xsd_schema::xpath::functions::{XPath10Catalog, XPath10Evaluator, effective_boolean_value_10};
use xsd_schema::xpath::{XPathContext, XPathExpr, XPathMode};

use self::metered::Metered;
use crate::engine::formats::markup::encode_name;
use crate::model::{Error, Limits, Result, excerpt, line_and_column};

/// The parser and the evaluator recurse once for each level of an expression, so they get a stack of this size if the
/// thread's own is running low.
const STACK_BYTES: usize = 8 << 20;

/// A parsed document. The evaluator needs the tree of an earlier version of `roxmltree` than the rest of the gateway
/// uses.
pub type Document<'a> = roxmltree_for_xpath::Document<'a>;

/// An expression that is known to compile, with the prefixes that it may use.
pub struct XPath {
    text: String,
    namespaces: BTreeMap<String, String>,
    /// The compiled form from the last evaluation. Only one thread at a time can use it, so a thread that finds it
    /// taken compiles its own.
    spare: Mutex<Option<Box<Compiled>>>,
}

/// A parsed expression, with the table that its names are interned in.
struct Compiled {
    names: NameTable,
    expression: XPathExpr,
}

impl XPath {
    /// Checks an expression and its `namespaces`, which map prefixes to URIs.
    pub fn compile(text: &str, namespaces: &BTreeMap<String, String>, limits: &Limits) -> Result<Self> {
        if text.len() > limits.query_bytes {
            return Err(Error::over_limit(format!(
                "it is longer than {} bytes (--max-query-bytes)",
                limits.query_bytes
            )));
        }
        let is_reserved = |prefix: &str, uri: &str| {
            prefix.starts_with("xml") || [roxmltree::NS_XML_URI, roxmltree::NS_XMLNS_URI, ""].contains(&uri)
        };
        if let Some((prefix, _)) =
            namespaces.iter().find(|(prefix, uri)| encode_name(prefix) != **prefix || is_reserved(prefix, uri))
        {
            return Err(Error::invalid(format!(
                "`{}` in `namespaces` cannot be a prefix of that namespace",
                excerpt(prefix, 60)
            )));
        }
        let xpath = Self { text: text.to_owned(), namespaces: namespaces.clone(), spare: Mutex::default() };
        stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, || xpath.compiled().map(drop))?;
        Ok(xpath)
    }

    fn context<'a>(&self, names: &'a NameTable) -> XPathContext<'a> {
        let bindings = self.namespaces.iter().map(|(prefix, uri)| (names.add(prefix), names.add(uri))).collect();
        XPathContext::new(names)
            .with_mode(XPathMode::XPath10)
            .with_function_catalog(&XPath10Catalog)
            .with_namespaces(NamespaceContextSnapshot { default_ns: None, bindings })
    }

    fn compiled(&self) -> Result<Box<Compiled>> {
        let names = NameTable::new();
        let expression = XPathExpr::compile(&self.text, &self.context(&names)).map_err(|error| {
            Error::invalid(format!("not valid XPath 1.0: {}", cause(&error.to_string(), &self.text)))
        })?;
        Ok(Box::new(Compiled { names, expression }))
    }

    /// Evaluates the expression at the document's root. An expression whose evaluation fails does not match.
    pub fn matches(&self, document: &Document<'_>) -> bool {
        crate::engine::budget::charge_bytes(self.text.len());
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        stacker::maybe_grow(STACK_BYTES / 8, STACK_BYTES, || {
            let taken = spare().take();
            let Some(compiled) = taken.or_else(|| self.compiled().ok()) else { return false };
            let holds = {
                let context = self.context(&compiled.names);
                let root = Metered(RoXmlNavigator::new(document));
                let value = compiled.expression.evaluator(&context).run_with_node_and_setup(Some(root), |evaluator| {
                    evaluator.context().set_function_evaluator(Some(&XPath10Evaluator));
                });
                value.is_ok_and(|value| effective_boolean_value_10(&value).unwrap_or(false))
            };
            *spare() = Some(compiled);
            holds
        })
    }
}

/// Rewords the crate's message about `text`. That starts with an error code, and gives the byte offset of a syntax error
/// only in its words. The tokens that it says it expected are those of XPath 2, and would mislead.
fn cause(message: &str, text: &str) -> String {
    let offset = message.split_once(" error at position ").and_then(|(_, rest)| rest.split_once(':')?.0.parse().ok());
    match offset.and_then(|offset| Some((offset, text.get(offset..)?.trim()))) {
        Some((_, "")) => "it ends too early; a bracket or an operand is missing".to_owned(),
        Some((offset, rest)) => {
            format!("{}: `{}` is not expected here", line_and_column(text, offset), excerpt(rest, 20))
        }
        None => excerpt(message.split_once("] ").map_or(message, |(_, words)| words), 300),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::budget;

    fn compile(text: &str) -> Result<XPath> {
        XPath::compile(text, &[("w".to_owned(), "urn:w".to_owned())].into(), &Limits::DEFAULT)
    }

    #[test]
    fn it_has_the_meaning_of_version_one() {
        let document =
            Document::parse("<Wind xmlns='urn:w' at='N 1'><Speed>9</Speed><Speed>30</Speed></Wind>").unwrap();
        for (text, expected) in [
            ("//w:Speed > 20", true),
            ("//Speed", false),
            ("/w:Wind/w:Speed[1] > '10'", false),
            ("w:Wind[starts-with(@at, 'N')]", true),
            ("string(//w:Speed) = '9' and sum(//w:Speed) = 39", true),
            ("//@at > 0", false),
            ("count(/*/*) - 2", false),
            ("boolean(//*[local-name() = 'Speed'])", true),
        ] {
            assert_eq!(compile(text).unwrap().matches(&document), expected, "{text}");
        }
    }

    #[test]
    fn what_is_not_version_one_is_refused_and_what_runs_away_is_stopped() {
        let deep = "(".repeat(20_000) + "1" + &")".repeat(20_000);
        assert!(compile(&deep).is_err() || compile(&deep).unwrap().matches(&Document::parse("<a/>").unwrap()));
        for bad in
            ["", "//[", "//x:a", "$v", "doc('a')", "for $a in 1 return $a", "1 to 9", &vec!["1"; 30_000].join("+")]
        {
            assert!(compile(bad).is_err(), "{}", excerpt(bad, 40));
        }
        let text = format!("<a>{}</a>", "<b/>".repeat(300));
        let document = Document::parse(&text).unwrap();
        let xpath = compile("//*[//*[//*[//*[//c]]]]").unwrap();
        assert!(budget::run(&mut 100_000, || xpath.matches(&document)).is_err());
    }
}
