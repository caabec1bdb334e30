//! Evaluating a subscription's `producer` condition on the properties of a source and its publisher.
//!
//! Properties of a vocabulary that has a label are left out, so that whoever sees a route learns nothing about them.

use std::sync::Arc;

use super::candidate::CandidateRoute;
use crate::engine::budget::OwnerBudgets;
use crate::engine::formats::markup::{attribute, element_with};
use crate::engine::formats::records::Record;
use crate::engine::formats::soap::INFOD;
use crate::engine::matching::{Eligibility, EventScope, IndexEntry, QueryIndex};
use crate::engine::reasoning::Knowledge;
use crate::engine::routing::entries::{AnyMember, ProducerFilter};
use crate::engine::routing::snapshot::Snapshot;
use crate::engine::schema::{Vocabulary, lift, record_as_xml};
use crate::engine::xpath::Document;
use crate::model::{EntryMetadata, Key, Owner, Result, now};

/// A source or a publisher.
struct Producer<'a> {
    /// The name of its element in the XML form.
    element: &'static str,
    meta: &'a EntryMetadata,
    member: &'a dyn AnyMember,
}

fn unlabelled_records<'a>(
    snapshot: &'a Snapshot,
    member: &'a dyn AnyMember,
) -> impl Iterator<Item = (Record, &'a Vocabulary)> {
    member.profile().properties.iter().filter_map(|(id, record)| {
        let vocabulary = snapshot.vocabularies.get(id).filter(|entry| entry.meta.label.is_empty())?;
        Some((serde_json::from_str(record.text()).ok()?, &*vocabulary.spec))
    })
}

/// The XML document on which the XPath is evaluated.
fn producers_as_xml(snapshot: &Snapshot, parties: &[Producer<'_>]) -> String {
    let described = parties.iter().map(|Producer { element, meta, member }| {
        let named = member.profile().name.as_deref().map(|name| attribute("name", name)).unwrap_or_default();
        let properties =
            unlabelled_records(snapshot, *member).map(|(record, vocabulary)| record_as_xml(&record, Some(vocabulary)));
        element_with(element, &(attribute("id", meta.id.as_str()) + &named), &properties.collect::<String>())
    });
    element_with("infod:Producer", &attribute("xmlns:infod", INFOD), &described.collect::<String>())
}

impl ProducerFilter {
    /// Whether the condition holds on a route. A SPARQL query must match one of the property records, as if that record
    /// were an event.
    pub(in crate::engine::routing) fn holds(
        &self,
        candidate: &CandidateRoute<'_>,
        knowledge: &Arc<Knowledge>,
        owner: &Owner,
        budgets: &mut OwnerBudgets<'_>,
    ) -> Result<bool, String> {
        let snapshot = candidate.snapshot;
        let limits = budgets.limits;
        let publisher = candidate.publisher.filter(|entry| candidate.recipients_pass(&entry.meta.label));
        let source = candidate.source;
        let mut parties = vec![Producer { element: "infod:DataSource", meta: &source.meta, member: &source.spec }];
        parties.extend(publisher.map(|entry| Producer {
            element: "infod:Publisher",
            meta: &entry.meta,
            member: &entry.spec,
        }));
        if let Some(xpath) = &self.xpath {
            let text = producers_as_xml(snapshot, &parties);
            let Ok(document) = Document::parse(&text) else { return Ok(false) };
            if !budgets.evaluate(owner, || xpath.matches(&document))? {
                return Ok(false);
            }
        }
        let Some(sparql) = &self.sparql else { return Ok(true) };
        let mut index = QueryIndex::default();
        index.insert(&IndexEntry::unscoped(Key::default(), owner, Arc::clone(sparql)));

        for (record, vocabulary) in parties.iter().flat_map(|party| unlabelled_records(snapshot, party.member)) {
            let graph = lift(&record, Some(vocabulary), limits.event_triples).map_err(|error| error.detail)?;
            let entailed = knowledge.entail(&graph, now(), limits).map_err(|error| error.detail)?;
            let eligibility = Eligibility { scopes: &[EventScope::ALL], admit: &|_| Some(owner) };
            if let Some((_, outcome)) = index.matches(&entailed, now(), limits, eligibility).pop() {
                return outcome.map(|_| true);
            }
        }
        Ok(false)
    }
}
