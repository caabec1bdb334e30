//! What a subscription asks of the properties of a source and its publisher, in XPath or in SPARQL.
//!
//! Properties of a vocabulary that has a label are left out, so that whoever sees a route learns nothing of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::way::Way;
use super::{AnyMember, Snapshot};
use crate::engine::budget::OwnerBudgets;
use crate::engine::formats::markup::{attribute, element_with};
use crate::engine::formats::records::Record;
use crate::engine::formats::soap::INFOD;
use crate::engine::matching::{CompiledQuery, Eligibility, EventScope, IndexEntry, QueryIndex};
use crate::engine::schema::{Vocabulary, lift, record_as_xml};
use crate::engine::xpath::{Document, XPath};
use crate::model::{EntryMetadata, Error, Key, Limits, Owner, ProducerQuery, Result, now};

pub struct ProducerTest {
    xpath: Option<XPath>,
    selector: Option<Arc<CompiledQuery>>,
}

/// A source or a publisher, with the name of its element.
type Producer<'a> = (&'static str, &'a EntryMetadata, &'a dyn AnyMember);

fn records<'a>(snapshot: &'a Snapshot, member: &'a dyn AnyMember) -> impl Iterator<Item = (Record, &'a Vocabulary)> {
    member.profile().properties.iter().filter_map(|(id, record)| {
        let vocabulary = snapshot.vocabularies.get(id).filter(|entry| entry.meta.label.is_empty())?;
        Some((serde_json::from_str(record.text()).ok()?, &*vocabulary.spec))
    })
}

fn document(snapshot: &Snapshot, parties: &[Producer<'_>]) -> String {
    let described = parties.iter().map(|(name, meta, member)| {
        let named = member.profile().name.as_deref().map(|name| attribute("name", name)).unwrap_or_default();
        let properties =
            records(snapshot, *member).map(|(record, vocabulary)| record_as_xml(&record, Some(vocabulary)));
        element_with(name, &(attribute("id", meta.id.as_str()) + &named), &properties.collect::<String>())
    });
    element_with("infod:Producer", &attribute("xmlns:infod", INFOD), &described.collect::<String>())
}

impl ProducerTest {
    pub fn compile(query: &ProducerQuery, namespaces: &BTreeMap<String, String>, limits: &Limits) -> Result<Self> {
        let xpath = query.xpath.as_deref().map(|text| XPath::compile(text, namespaces, limits));
        let selector = query.sparql.as_deref().map(|text| CompiledQuery::compile(text, limits).map(Arc::new));
        if xpath.is_none() && selector.is_none() {
            return Err(Error::invalid("give `xpath` or `sparql`"));
        }
        Ok(Self { xpath: xpath.transpose()?, selector: selector.transpose()? })
    }

    /// The query must match one of the records, as if that were an event.
    pub(super) fn holds(&self, way: &Way<'_>, owner: &Owner, purse: &mut OwnerBudgets<'_>) -> Result<bool, String> {
        let snapshot = way.snapshot;
        let limits = purse.limits;
        let publisher = way.publisher.filter(|entry| way.recipients_pass(&entry.meta.label));
        let mut parties: Vec<Producer<'_>> = vec![("infod:DataSource", &way.source.meta, &way.source.spec)];
        parties.extend(publisher.map(|entry| ("infod:Publisher", &entry.meta, &entry.spec as &dyn AnyMember)));
        if let Some(xpath) = &self.xpath {
            let text = document(snapshot, &parties);
            let Ok(document) = Document::parse(&text) else { return Ok(false) };
            if !purse.evaluate(owner, || xpath.matches(&document))? {
                return Ok(false);
            }
        }
        let Some(selector) = &self.selector else { return Ok(true) };
        let mut index = QueryIndex::default();
        index.insert(&IndexEntry::unscoped(Key::default(), owner, Arc::clone(selector)));

        for (record, vocabulary) in parties.iter().flat_map(|(.., member)| records(snapshot, *member)) {
            let graph = lift(&record, Some(vocabulary), limits.event_triples).map_err(|error| error.detail)?;
            let entailed = snapshot.knowledge.entail(&graph, now(), limits).map_err(|error| error.detail)?;
            let audience = Eligibility { scopes: &[EventScope::ALL], admit: &|_| Some(owner) };
            if let Some((_, outcome)) = index.matches(&entailed, now(), limits, audience).pop() {
                return outcome.map(|_| true);
            }
        }
        Ok(false)
    }
}
