//! A subscription's `producer` condition, compiled. It is evaluated in `routes::producer_filter`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::matching::CompiledQuery;
use crate::engine::xpath::XPath;
use crate::model::{Error, Limits, ProducerQuery, Result};

/// A condition on the properties of a source and its publisher. It has an XPath, a SPARQL query or both.
pub struct ProducerFilter {
    pub xpath: Option<XPath>,
    pub sparql: Option<Arc<CompiledQuery>>,
}

impl ProducerFilter {
    pub fn compile(query: &ProducerQuery, namespaces: &BTreeMap<String, String>, limits: &Limits) -> Result<Self> {
        let xpath = query.xpath.as_deref().map(|text| XPath::compile(text, namespaces, limits));
        let sparql = query.sparql.as_deref().map(|text| CompiledQuery::compile(text, limits).map(Arc::new));
        if xpath.is_none() && sparql.is_none() {
            return Err(Error::invalid("give `xpath` or `sparql`"));
        }
        Ok(Self { xpath: xpath.transpose()?, sparql: sparql.transpose()? })
    }
}
