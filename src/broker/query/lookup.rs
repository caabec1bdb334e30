//! Finding the vocabularies that resemble a name and some fields.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::QueryService;
use crate::broker::registry::{Target, validate_lookup};
use crate::engine::access::Principal;
use crate::engine::routing::Likeness;
use crate::model::forms::QueryForm;
use crate::model::{Error, Id, Lookup, Result};

const MAX_RESULTS: usize = 100;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LookupRequest {
    #[schema(examples("traffic speed"))]
    name: Option<String>,
    #[serde(default)]
    fields: Vec<String>,
    /// The lowest score to return, from 0 to 1. For a standing lookup, the default is 0.3.
    min_score: Option<f64>,
    /// One of the caller's consumers. If it is given, the lookup becomes a standing lookup, and this consumer gets
    /// `infod.vocabulary.found` for each new vocabulary that fits.
    notify: Option<Id>,
    /// When the standing lookup ends: an RFC 3339 time, or an ISO 8601 duration from now.
    expires: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Found)]
pub struct LookupResult {
    /// Up to 100 vocabularies, with the best match first.
    items: Vec<Likeness>,
    /// The id of the standing lookup, under `/v1/registry/queries`.
    #[serde(skip_serializing_if = "Option::is_none")]
    standing: Option<Id>,
}

impl QueryService {
    /// Ranks the visible data vocabularies. With `notify`, it also creates a standing query that reports later ones.
    pub async fn look_up_vocabularies(&self, caller: &Principal, request: LookupRequest) -> Result<LookupResult> {
        let LookupRequest { name, fields, min_score, notify, expires } = request;
        let lookup = Lookup { name, fields, min_score };
        validate_lookup(&lookup)?;
        // The standing query is created first, so that no vocabulary falls between the answer and the notices.
        let standing = match (notify, expires) {
            (Some(consumer), expires) => {
                let form = QueryForm::for_lookup(lookup.clone(), consumer, expires);
                Some(self.registry.put(caller, &Target::new(Id::generate()), form).await?.id)
            }
            (None, Some(_)) => {
                return Err(Error::invalid("`expires` ends a standing lookup; name the consumer to tell as `notify`"));
            }
            (None, None) => None,
        };
        let snapshot = self.replica.fresh().await?;
        let name = caller.name();
        let caller = caller.clone();
        let limits = self.replica.limits;
        let mut items = self
            .workers
            .run(name, move || {
                snapshot.visible_to(snapshot.access.caller_reader(&caller)).rank_vocabularies(&lookup, None, &limits)
            })
            .await?;
        items.truncate(MAX_RESULTS);
        Ok(LookupResult { items, standing })
    }
}
