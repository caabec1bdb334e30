//! The form of a standing query.

use super::common::entry_form;
use crate::model::{Id, Lookup, Marking};

entry_form! {
    /// A query of the registry. Its consumer gets `infod.registry.changed` with the first result, and then with each
    /// difference.
    #[schema(as = StandingQuery)]
    QueryForm {
        /// Only readers who pass this label see the query. Its results carry the label too.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub label: Option<Marking>,
        /// A SPARQL SELECT over the registry.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("SELECT ?consumer { ?consumer a <urn:infod:Consumer> }"))]
        pub sparql: Option<String>,
        /// A vocabulary lookup, instead of `sparql`. The consumer then gets `infod.vocabulary.found` for each new
        /// vocabulary that fits.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub lookup: Option<Lookup>,
        /// The consumer that gets the results. It must belong to the query's owner.
        pub consumer: Id,
        /// When the query is deleted: an RFC 3339 time, or an ISO 8601 duration from now. It is read back as a time.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub expires: Option<String>,
    }
}

impl QueryForm {
    /// A standing lookup without a name or a label.
    pub fn for_lookup(lookup: Lookup, consumer: Id, expires: Option<String>) -> Self {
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
