//! Queries of the registry: asking once, and the form of one that [stands](super::standing).

use super::form::{Draft, Reading, entry_form};
use super::lifetime::expiry;
use super::{Form, Registry, lookup};
use crate::engine::access::{Principal, Role};
use crate::engine::routing::{EntryContent, EntryTable, Snapshot};
use crate::engine::sparql;
use crate::model::{Content, Entry, Error, Id, Kind, Label, Lookup, Marking, Result, StandingQuery};

entry_form! {
    /// A query of the registry. Its consumer gets `infod.registry.changed` with the first result, and then with each difference.
    #[schema(as = StandingQuery)]
    QueryForm {
        /// It is shown only to those who pass this, which its results carry too.
        #[serde(skip_serializing_if = "Option::is_none")]
        label: Option<Marking>,
        /// A SELECT.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("SELECT ?consumer { ?consumer a <urn:infod:Consumer> }"))]
        sparql: Option<String>,
        /// In place of `sparql`. The consumer then gets `infod.vocabulary.found` for each new vocabulary that fits.
        #[serde(skip_serializing_if = "Option::is_none")]
        lookup: Option<Lookup>,
        /// One of the owner's.
        consumer: Id,
        /// When it is deleted: an RFC 3339 time, or an ISO 8601 duration from now. Read back as a time.
        #[serde(skip_serializing_if = "Option::is_none")]
        expires: Option<String>,
    }
}

impl QueryForm {
    pub(super) fn of_lookup(lookup: Lookup, consumer: Id, expires: Option<String>) -> Self {
        Self {
            id: None,
            owner: None,
            name: None,
            description: None,
            label: None,
            sparql: None,
            lookup: Some(lookup),
            consumer,
            expires,
        }
    }
}

impl Form for QueryForm {
    const KIND: Kind = Kind::Query;
    type Spec = StandingQuery;

    fn shelf(snapshot: &Snapshot) -> &EntryTable<StandingQuery> {
        &snapshot.queries
    }

    fn name(query: &StandingQuery) -> Option<&str> {
        query.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        self.label.as_ref()
    }

    fn build(self, draft: &Draft<'_, StandingQuery>) -> Result<EntryContent> {
        let check = |text| {
            sparql::parse(text, draft.limits).and_then(|query| match &query {
                spargebra::Query::Select { pattern, .. } => {
                    sparql::refuse_nondeterministic(pattern, "a standing query")
                }
                _ => Err(Error::invalid("a standing query is a SELECT")),
            })
        };
        match (&self.sparql, &self.lookup) {
            (Some(text), None) => check(text).map_err(|error| error.in_field("sparql"))?,
            (None, Some(wanted)) => lookup::check(wanted).map_err(|error| error.in_field("lookup"))?,
            _ => return Err(Error::invalid("give either `sparql` or `lookup`")),
        }
        Ok(EntryContent::Query(StandingQuery {
            name: self.name,
            description: self.description,
            sparql: self.sparql,
            lookup: self.lookup,
            expires: expiry(self.expires.as_deref(), None)?,
            consumer: self.consumer,
        }))
    }

    fn show(Entry { meta, spec }: &Entry<StandingQuery>, _: &Reading<'_>) -> Self {
        let StandingQuery { name, description, sparql, lookup, consumer, expires } = spec.clone();
        Self {
            id: Some(meta.id.clone()),
            owner: Some(meta.owner.clone()),
            name,
            description,
            label: meta.label.to_marking(),
            sparql,
            lookup,
            consumer,
            expires: expires.map(|end| end.to_string()),
        }
    }
}

impl Registry {
    /// Over the entries that the caller sees. `accept` is an `Accept` header.
    pub async fn query_registry(&self, caller: &Principal, query: String, accept: String) -> Result<Content> {
        Ok(self.query_registry_with_label(caller, query, accept).await?.0)
    }

    /// With the label of all that the query could read.
    pub async fn query_registry_with_label(
        &self,
        caller: &Principal,
        query: String,
        accept: String,
    ) -> Result<(Content, Label)> {
        let snapshot = self.replica.fresh().await?;
        let caller = caller.clone();
        let base = self.delivery.settings.public_url.clone();
        let limits = self.replica.limits;
        let answer = move || {
            snapshot.visible_to(snapshot.access.caller_reader(&caller)).answer_sparql(
                &query,
                &accept,
                &base,
                caller.has_role(Role::Admin),
                &limits,
            )
        };
        self.workers.run(answer).await
    }
}
