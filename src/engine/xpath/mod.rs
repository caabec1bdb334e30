//! [XPath 1.0](https://www.w3.org/TR/xpath-10/) as a condition on a document, under a budget.

mod metered;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use xsd_schema::RoXmlNavigator;
use xsd_schema::namespace::{NameTable, NamespaceContextSnapshot};
use xsd_schema::xpath::functions::{XPath10Catalog, XPath10Evaluator, effective_boolean_value_10};
use xsd_schema::xpath::{XPathContext, XPathExpr, XPathMode};

use self::metered::Metered;
use crate::engine::formats::markup::encode_name;
use crate::model::{Error, Limits, Result, excerpt};

/// The parser and the evaluator recurse once for each level of an expression.
const STACK: usize = 8 << 20;

/// The evaluator reads the tree of an earlier version of the parser.
pub type Document<'a> = roxmltree_for_xpath::Document<'a>;

pub struct XPath {
    text: String,
    namespaces: BTreeMap<String, String>,
    /// One thread at a time can use a compiled expression. Another compiles its own meanwhile.
    spare: Mutex<Option<Box<(NameTable, XPathExpr)>>>,
}

impl XPath {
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
        stacker::maybe_grow(STACK / 2, STACK, || xpath.compiled().map(drop))?;
        Ok(xpath)
    }

    fn context<'a>(&self, names: &'a NameTable) -> XPathContext<'a> {
        let bindings = self.namespaces.iter().map(|(prefix, uri)| (names.add(prefix), names.add(uri))).collect();
        XPathContext::new(names)
            .with_mode(XPathMode::XPath10)
            .with_function_catalog(&XPath10Catalog)
            .with_namespaces(NamespaceContextSnapshot { default_ns: None, bindings })
    }

    fn compiled(&self) -> Result<Box<(NameTable, XPathExpr)>> {
        let names = NameTable::new();
        let expression = XPathExpr::compile(&self.text, &self.context(&names)).map_err(|error| {
            // The parser goes on to list the tokens of XPath 2.
            let message = error.to_string();
            Error::invalid(format!(
                "not valid XPath 1.0: {}",
                excerpt(message.split(", expected one of").next().unwrap_or_default(), 300)
            ))
        })?;
        Ok(Box::new((names, expression)))
    }

    /// From the document's root. An expression that fails does not hold.
    pub fn matches(&self, document: &Document<'_>) -> bool {
        crate::engine::budget::charge_bytes(self.text.len());
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        stacker::maybe_grow(STACK / 8, STACK, || {
            let taken = spare().take();
            let Some(compiled) = taken.or_else(|| self.compiled().ok()) else { return false };
            let holds = {
                let context = self.context(&compiled.0);
                let root = Metered(RoXmlNavigator::new(document));
                let value = compiled.1.evaluator(&context).run_with_node_and_setup(Some(root), |evaluator| {
                    evaluator.context().set_function_evaluator(Some(&XPath10Evaluator));
                });
                value.is_ok_and(|value| effective_boolean_value_10(&value).unwrap_or(false))
            };
            *spare() = Some(compiled);
            holds
        })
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
