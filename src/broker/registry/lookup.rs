//! Finding vocabularies by their likeness, once or for as long as a standing query lasts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{QueryForm, Registry, Target};
use crate::engine::access::Principal;
use crate::engine::routing::{Likeness, Snapshot};
use crate::model::{Content, Entry, EntryMetadata, Error, Event, EventKind, Id, Lookup, Result, StandingQuery};

/// What a standing lookup asks for, unless it says.
const USUAL_FIT: f64 = 0.3;
const MAX_FIELDS: usize = 100;
const MAX_FOUND: usize = 100;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LookupRequest {
    #[schema(examples("traffic speed"))]
    name: Option<String>,
    #[serde(default)]
    fields: Vec<String>,
    /// From 0 to 1. For a standing lookup it is 0.3 by default.
    min_score: Option<f64>,
    /// One of the caller's consumers. With it the lookup stands, and that gets `infod.vocabulary.found` for each new one that fits.
    notify: Option<Id>,
    /// When the standing lookup ends: an RFC 3339 time, or an ISO 8601 duration from now.
    expires: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Found)]
pub struct LookupResult {
    /// Up to a hundred, the best first.
    items: Vec<Likeness>,
    /// The id of the standing lookup, under `/v1/registry/queries`.
    #[serde(skip_serializing_if = "Option::is_none")]
    standing: Option<Id>,
}

pub(super) fn check(Lookup { name, fields, min_score }: &Lookup) -> Result<()> {
    if !name.iter().chain(fields).any(|text| text.contains(char::is_alphanumeric)) {
        return Err(Error::invalid("give a `name`, some `fields`, or both"));
    }
    if fields.len() > MAX_FIELDS {
        return Err(Error::over_limit(format!("`fields`: a lookup takes up to {MAX_FIELDS}")));
    }
    match min_score.filter(|score| !(0.0..=1.0).contains(score)) {
        Some(score) => Err(Error::invalid(format!("`min_score`: {score} is not from 0 to 1"))),
        None => Ok(()),
    }
}

/// A notice for each of the vocabularies that a standing lookup finds, as the text of its likeness, and has not `told` of.
pub(super) fn notices(
    query: &Entry<StandingQuery>,
    found: &[String],
    told: &[String],
    snapshot: &Snapshot,
) -> Vec<Event> {
    let vocabulary = |text: &String| {
        let id = serde_json::from_str::<serde_json::Value>(text).ok()?["id"].as_str()?.parse().ok()?;
        Some(&snapshot.vocabularies.get(&id)?.meta)
    };
    let told: Vec<_> = told.iter().filter_map(vocabulary).map(|meta| meta.key).collect();
    let new = found.iter().filter_map(|text| {
        Some((text, vocabulary(text).filter(|it| !told.contains(&it.key) && it.position.0 > query.meta.key.0)?))
    });
    let notice = |(text, vocabulary): (&String, &EntryMetadata)| Event {
        label: snapshot.join_labels(&query.meta.label, &vocabulary.label),
        ..Event::new(
            EventKind::VocabularyFound,
            &query.meta.id,
            &query.meta.owner,
            Content::new("application/json", text.clone()),
        )
    };
    new.map(notice).collect()
}

impl Lookup {
    pub(super) fn standing(&self) -> Self {
        Self { min_score: self.min_score.or(Some(USUAL_FIT)), ..self.clone() }
    }
}

impl Registry {
    pub async fn look_up_vocabularies(&self, caller: &Principal, request: LookupRequest) -> Result<LookupResult> {
        let LookupRequest { name, fields, min_score, notify, expires } = request;
        let lookup = Lookup { name, fields, min_score };
        check(&lookup)?;
        // It stands first, so that no vocabulary falls between the answer and the notices.
        let standing = match (notify, expires) {
            (Some(consumer), expires) => {
                let form = QueryForm::of_lookup(lookup.clone(), consumer, expires);
                Some(self.put(caller, &Target::new(Id::generate()), form).await?.id)
            }
            (None, Some(_)) => {
                return Err(Error::invalid("`expires` ends a standing lookup; name the consumer to tell as `notify`"));
            }
            (None, None) => None,
        };
        let snapshot = self.replica.fresh().await?;
        let caller = caller.clone();
        let limits = self.replica.limits;
        let mut items = self
            .workers
            .run(move || {
                snapshot.visible_to(snapshot.access.caller_reader(&caller)).rank_vocabularies(&lookup, &limits)
            })
            .await?;
        items.truncate(MAX_FOUND);
        Ok(LookupResult { items, standing })
    }
}
