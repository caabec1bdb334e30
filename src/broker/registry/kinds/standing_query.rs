//! Standing queries: SPARQL queries over the registry, or lookups of vocabularies, whose changing results are sent to a
//! consumer. `tasks::standing_queries` evaluates them.

use crate::broker::registry::checks::{validate_expiry, validate_lookup};
use crate::broker::registry::entries::{BuildContext, Form, ViewContext};
use crate::engine::routing::{EntryContent, EntryTable, Snapshot};
use crate::engine::sparql;
use crate::model::forms::QueryForm;
use crate::model::{Entry, Error, Kind, Marking, Result, StandingQuery};

impl Form for QueryForm {
    const KIND: Kind = Kind::Query;
    type Spec = StandingQuery;

    fn table(snapshot: &Snapshot) -> &EntryTable<StandingQuery> {
        &snapshot.queries
    }

    fn name(query: &StandingQuery) -> Option<&str> {
        query.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        self.label.as_ref()
    }

    fn build(self, context: &BuildContext<'_, StandingQuery>) -> Result<EntryContent> {
        let check = |text| {
            sparql::parse(text, context.limits).and_then(|query| match &query {
                spargebra::Query::Select { pattern, .. } => {
                    sparql::refuse_nondeterministic(pattern, "a standing query")
                }
                _ => Err(Error::invalid("a standing query is a SELECT")),
            })
        };
        match (&self.sparql, &self.lookup) {
            (Some(text), None) => check(text).map_err(|error| error.in_field("sparql"))?,
            (None, Some(wanted)) => validate_lookup(wanted).map_err(|error| error.in_field("lookup"))?,
            _ => return Err(Error::invalid("give either `sparql` or `lookup`")),
        }
        Ok(EntryContent::Query(StandingQuery {
            name: self.name,
            description: self.description,
            sparql: self.sparql,
            lookup: self.lookup,
            expires: validate_expiry(self.expires.as_deref(), None)?,
            consumer: self.consumer,
        }))
    }

    fn show(Entry { meta, spec }: &Entry<StandingQuery>, _: &ViewContext<'_>) -> Self {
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
