//! Routes that explain why an event matches a subscription, or why it does not, and what a release makes of it.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::events::read_publication;
use super::extract::{Caller, Query, QueryParameters};
use super::guard::check_parameter_names;
use super::openapi::{EntryId, LabelParameters, PublishParameters, parameter_names};
use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::api::http::json::from_json;
use crate::broker::ingest::Publication;
use crate::broker::query::{ExplainedEvent, ExplainedSource, ExplainedSubscription, ReleasePreview};
use crate::engine::formats::text;
use crate::model::{Content, Error, Explanation, Id, Kind, Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(explain_event, explain_past_event))
        .routes(routes!(explain_draft))
        .routes(routes!(explain_release))
}

/// Explain an event
///
/// Says whether an event would match the subscription, and why. The body and the parameters are the same as for
/// publishing, but nothing is published. Only the subscription's owner and `admin` may call this.
#[utoipa::path(post, path = "/v1/subscriptions/{id}/explain", tag = "Subscriptions",
    params(
        EntryId,
        ("source" = Option<Id>, Query,
            description = "The data source that the event would come through; by default one with no settings"),
        ("event" = Option<Id>, Query,
            description = "The id of a past event to explain. Give no body and no other parameter with it"),
        ("attributes" = Option<String>, Query, example = json!(r#"{"topic": "rooms/1"}"#),
            description = "What `attribute` is to read, as if the event came from a message broker: a JSON object of texts"),
        LabelParameters, PublishParameters,
    ),
    request_body(content(
        (Object = "application/json"), (String = "application/xml"), (String = "text/csv"), (String = "text/turtle"), ("application/octet-stream"),
    )),
    responses((status = OK, description = "The verdict, with its proof or its reasons", body = Explanation)))]
async fn explain_event(
    app: App,
    caller: Caller,
    id: Id,
    query: Query,
    headers: HeaderMap,
    body: UnreadBody,
) -> Result<Json<Explanation>> {
    caller.require_role_for(Kind::Subscription)?;
    let content = body.content().await?;
    let sample = match query.get("event")? {
        Some(_) if query.names().count() > 1 || !content.bytes.is_empty() => return Err(past_event_with_extras()),
        Some(event) => ExplainedEvent::Past(event),
        None => {
            let explained_source =
                query.get("source")?.map_or(ExplainedSource::Temporary(None), ExplainedSource::Source);
            let attributes = query.read("attributes", from_json)?.unwrap_or_default();
            new_event(explained_source, read_publication(&query, &headers, &content)?, attributes)
        }
    };
    explain(&app, &caller, id, sample).await
}

async fn explain(app: &App, caller: &Caller, id: Id, sample: ExplainedEvent) -> Result<Json<Explanation>> {
    let mut explanation = app.queries.explain(caller, ExplainedSubscription::Registered(id.clone()), sample).await?;
    explanation.warnings.extend(app.federation.explain_links(&id).await?);
    Ok(Json(explanation))
}

fn new_event(
    source: ExplainedSource,
    publication: Publication,
    attributes: BTreeMap<String, String>,
) -> ExplainedEvent {
    let attributes = attributes.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    ExplainedEvent::New(source, Publication { attributes, ..publication }.into())
}

fn past_event_with_extras() -> Error {
    Error::invalid("`event`: a past event has its own content, source and parameters; give none of them")
}

/// Explain a past event
///
/// The event is checked against the current subscription, knowledge and labels. `warnings` says what has changed since
/// it was published.
#[utoipa::path(get, path = "/v1/subscriptions/{id}/explain", tag = "Subscriptions",
    params(EntryId, ("event" = Id, Query,
        description = "The event's id, from the response to publishing or a notification's `eventid`")),
    responses((status = OK, description = "The verdict, with its proof or its reasons", body = Explanation)))]
async fn explain_past_event(app: App, caller: Caller, id: Id, query: Query) -> Result<Json<Explanation>> {
    caller.require_role_for(Kind::Subscription)?;
    let event =
        query.get("event")?.ok_or_else(|| Error::invalid("give a past event's id as ?event=, or POST an event"))?;
    explain(&app, &caller, id, ExplainedEvent::Past(event)).await
}

/// A subscription that is not registered, and an event to try it on. Give the event as either `payload` or `event`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Draft {
    /// The subscription to try. It needs no `consumers`.
    #[schema(value_type = Object, example = json!({"filter": "speed > 80"}))]
    subscription: Map<String, Value>,
    /// The event, as it would be published.
    #[schema(examples(r#"{"speed": 60}"#))]
    payload: Option<String>,
    /// The media type of `payload`; by default `application/json`.
    media_type: Option<String>,
    /// The data source that the event would come through.
    source: Option<Id>,
    /// The event's vocabulary. Give it only if there is no `source`.
    vocabulary: Option<Id>,
    /// The query parameters that the event would be published with.
    #[serde(default)]
    parameters: BTreeMap<String, String>,
    /// What `attribute` is to read, as if the event came from a message broker.
    #[serde(default)]
    attributes: BTreeMap<String, String>,
    /// The id of a past event.
    event: Option<Id>,
}

impl Draft {
    fn sample(self) -> Result<ExplainedEvent> {
        let Self { payload, media_type, source, vocabulary, parameters, attributes, event, .. } = self;
        let explained_source = match (source, vocabulary) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("`vocabulary`: the `source` says which it is; give one of the two"));
            }
            (Some(source), None) => ExplainedSource::Source(source),
            (None, vocabulary) => ExplainedSource::Temporary(vocabulary),
        };
        match (event, payload) {
            (Some(event), None)
                if media_type.is_none()
                    && parameters.is_empty()
                    && attributes.is_empty()
                    && matches!(explained_source, ExplainedSource::Temporary(None)) =>
            {
                Ok(ExplainedEvent::Past(event))
            }
            (Some(_), _) => Err(past_event_with_extras()),
            (None, None) => Err(Error::invalid("give the event as `payload`, or a past one's id as `event`")),
            (None, Some(payload)) => {
                let parameters = QueryParameters::from_iter(parameters);
                let known = [parameter_names::<LabelParameters>(), parameter_names::<PublishParameters>()].concat();
                check_parameter_names(&parameters, &known.iter().map(String::as_str).collect::<Vec<_>>())?;
                // The payload came as a JSON string, so it is decoded already, whatever charset its XML declaration or
                // its source names.
                let media_type = text::with_charset(media_type.as_deref().unwrap_or("application/json"), "utf-8");
                let content = Content::new(media_type, payload);
                Ok(new_event(explained_source, read_publication(&parameters, &HeaderMap::new(), &content)?, attributes))
            }
        }
    }
}

/// Explain a draft of a subscription
#[utoipa::path(post, path = "/v1/explain", tag = "Subscriptions", request_body = Draft,
    responses((status = OK, description = "The verdict, with its proof or its reasons", body = Explanation)))]
async fn explain_draft(app: App, caller: Caller, body: UnreadBody) -> Result<Json<Explanation>> {
    caller.require_role_for(Kind::Subscription)?;
    let mut draft: Draft = body.json().await?;
    let mut subscription = std::mem::take(&mut draft.subscription);
    subscription.entry("consumers").or_insert(Value::Array(Vec::new()));
    let form = from_json(&Value::Object(subscription).to_string());
    let explained_subscription =
        ExplainedSubscription::Temporary(form.map_err(|error| error.in_field("subscription"))?);
    app.queries.explain(&caller, explained_subscription, draft.sample()?).await.map(Json)
}

/// Preview a release
///
/// Says what a source with a `release` would make of records that were published through its original. The body and the
/// parameters are the same as for publishing, but nothing is published. Only the release's owner and `admin` may call this.
#[utoipa::path(post, path = "/v1/data-sources/{id}/explain", tag = "Data sources",
    params(EntryId, LabelParameters, PublishParameters),
    request_body(content((Object = "application/json"), (String = "application/xml"), (String = "text/csv"))),
    responses((status = OK, description = "The copy of each record, or why there is none", body = ReleasePreview)))]
async fn explain_release(
    app: App,
    caller: Caller,
    id: Id,
    query: Query,
    headers: HeaderMap,
    body: UnreadBody,
) -> Result<Json<ReleasePreview>> {
    caller.require_role_for(Kind::Source)?;
    let publication = read_publication(&query, &headers, &body.content().await?)?;
    app.queries.preview_release(&caller, &id, publication).await.map(Json)
}
