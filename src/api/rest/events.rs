//! Routes for publishing events, and for removing a record from a keyed source.

use std::collections::BTreeSet;

use axum::http::header::ALLOW;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::{Extension, Json};
use indexmap::IndexSet;
use utoipa_axum::routes;

use super::extract::{Caller, LastPathParameter, Query, QueryParameters};
use super::openapi::{EntryId, LabelParameters, PUBLISH_ROUTE, PublishParameters};
use super::{App, Routes, multipart};
use crate::api::http::{UnreadBody, cloud_event_attributes, trace_context};
use crate::broker::ingest::{Accepted, Idempotency, Lifetime, Parameters, Publication};
use crate::engine::formats::records::cloud_events;
use crate::engine::formats::{stanag, text};
use crate::engine::scalar::{Number, Place};
use crate::model::{Aspect, Choices, Content, Error, Id, Marking, Quality, Result, parse_time, words_of};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(publish, accept_webhook_handshake)).routes(routes!(remove_record))
}

/// Pairs an `Idempotency-Key` with the rest of the request, so that a retry can be told from another request with the
/// same key. The order of the parameters and of the headers does not matter.
fn idempotency(key: &HeaderValue, query: &Query, publication: &Publication) -> Result<Idempotency> {
    let attributes = publication.cloud_event.iter().flatten().map(|(name, value)| format!("ce-{name}={value}"));
    let parameters = query.names().map(|name| format!("{name}={}", query.text(name).unwrap_or_default()));
    let request_details: BTreeSet<_> =
        parameters.chain(attributes).chain([text::essence(&publication.content.media_type)]).collect();
    let attached = publication
        .attachment
        .iter()
        .flat_map(|it| [it.media_type.as_bytes(), it.bytes.as_deref().unwrap_or_default()]);
    Idempotency::new(
        key.as_bytes(),
        request_details.iter().map(String::as_bytes).chain([&publication.content.bytes[..]]).chain(attached),
    )
}

/// Reads the event's labels from `label`, and from the parameters that each state one part of a label.
pub(super) fn labels(query: &QueryParameters) -> Result<Vec<Marking>> {
    let words = |name| query.text(name).map(words_of).unwrap_or_default();
    // The label is parsed on the request's task and not on a worker, so its nesting is kept shallow.
    let mut labels = query.read("label", |text| stanag::read_label(text, 16))?.unwrap_or_default();
    labels.push(Marking {
        classification: query.text("classification").map(str::to_owned),
        releasable_to: Choices::one_of(words("releasable_to")),
        compartments: words("compartments"),
        roles: Choices::one_of(words("roles")),
        ..Marking::default()
    });
    Ok(labels)
}

fn quality(query: &QueryParameters) -> Result<Quality> {
    let number =
        |text: &str| Number::parse(text).map(|it| it.canonical()).ok_or_else(|| Error::invalid("give a number"));
    let stated = Aspect::ALL.map(|aspect| Ok(query.read(aspect.name(), number)?.map(|value| (aspect, value))));
    stated.into_iter().filter_map(Result::transpose).collect()
}

/// Returns `None` unless the event is an announcement. The inner option is the announcement's constraint.
fn announcement(query: &QueryParameters) -> Result<Option<Option<String>>> {
    match (query.flag("announce")?, query.text("constraint")) {
        (false, Some(_)) => {
            Err(Error::invalid("`constraint` narrows an announcement; add `announce=true`, or give it to the source"))
        }
        (is_announced, constraint) => Ok(is_announced.then(|| constraint.map(str::to_owned))),
    }
}

/// Builds a publication from a request. Explaining uses it too, so that both read an event in the same way.
pub fn read_publication(query: &QueryParameters, headers: &HeaderMap, body: &Content) -> Result<Publication> {
    let to = query.read("to", |ids| ids.split(',').map(|id| id.trim().parse()).collect::<Result<IndexSet<Id>>>())?;
    let mut publication = Publication {
        parameters: Parameters {
            time: query.read("time", parse_time)?,
            area: query.read("area", |text| Place::parse_strict(&text.into()))?,
            lifetime: query.get("lifetime")?.map(Lifetime::For),
            priority: query.get("priority")?,
            topic: query.get("topic")?,
            quality: quality(query)?,
            labels: labels(query)?,
        },
        to: to.map(|ids| ids.into_iter().collect()),
        announcement: announcement(query)?,
        mode: query.get("mode")?.unwrap_or_default(),
        is_snapshot: query.flag("snapshot")?,
        cloud_event: cloud_event_attributes(headers)?,
        attributes: trace_context(headers),
        content: body.clone(),
        ..Publication::default()
    };
    if let Some(attributes) = publication.cloud_event.as_ref().filter(|_| body.media_type.is_empty()) {
        publication.content.media_type = cloud_events::implied_media_type(attributes, &body.bytes);
    }
    if let Some(parts) = multipart::split_information_object(body)? {
        publication.content = parts.metadata;
        publication.attachment = Some(parts.payload.into());
    }
    Ok(publication)
}

/// A binary payload, with metadata to match on.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "it only describes the parts")]
struct InformationObject {
    /// One record or one RDF document. It is read as JSON unless the part's type or file name says otherwise.
    #[schema(value_type = Object)]
    metadata: (),
    #[schema(value_type = String, format = Binary)]
    payload: (),
}

/// Publish events
///
/// One RDF document is one event, and so is each record. A batch is accepted or refused as a whole. A body of any other
/// type is an opaque payload. JSON may also be a list of records. With `ce-` headers, the body is the data of a CloudEvent.
#[utoipa::path(post, path = PUBLISH_ROUTE, tag = "Data sources",
    params(
        EntryId,
        LabelParameters, PublishParameters,
        ("Idempotency-Key" = Option<String>, Header,
            description = "A retry with the same key gets the first response again, and publishes nothing"),
        ("traceparent" = Option<String>, Header, description = "A trace of W3C Trace Context, which notifications pass on"),
    ),
    request_body(content(
        (Object = "application/json", example = json!({"Make": "Ferrari", "Price": 150000})),
        (String = "application/x-ndjson"), (String = "application/xml"), (String = "text/csv"), (Object = "application/geo+json"),
        (Object = "application/cloudevents+json"), ("application/cloudevents-batch+json"),
        (String = "text/turtle", example = "<urn:example:convoy1> a <http://example.org/Convoy> ."),
        (String = "application/n-triples"), (String = "application/rdf+xml"), (Object = "application/ld+json"),
        (InformationObject = "multipart/form-data"),
        ("application/octet-stream"),
    )),
    responses((status = ACCEPTED, description = "The events and all their notifications are durably committed", body = Accepted)))]
async fn publish(
    app: App,
    Extension(caller): Caller,
    id: Id,
    query: Query,
    headers: HeaderMap,
    body: UnreadBody,
) -> Result<(StatusCode, Json<Accepted>)> {
    let admitted = app.ingest.admit(caller, &id).await?;
    // `body` must live to the end, as it holds the request's share of the load. The parts of an information object are
    // copies, and hold none.
    let body = body.events().await?;
    let mut publication = read_publication(&query, &headers, &body)?;
    publication.idempotency =
        headers.get("idempotency-key").map(|key| idempotency(key, &query, &publication)).transpose()?;
    Ok((StatusCode::ACCEPTED, Json(app.ingest.publish(admitted, publication).await?)))
}

/// Answer a sender's webhook handshake
///
/// A sender of CloudEvents may ask whether an address expects its requests. The answer is yes for any id, so it needs no
/// token and reveals no source. Publishing needs a token all the same.
#[utoipa::path(options, path = PUBLISH_ROUTE, tag = "Data sources",
    params(EntryId, LabelParameters, PublishParameters, ("WebHook-Request-Origin" = Option<String>, Header, description = "The sender's name")),
    responses((status = OK, description = "`WebHook-Allowed-Origin` repeats the sender's name")))]
async fn accept_webhook_handshake(request: HeaderMap) -> HeaderMap {
    let mut response = HeaderMap::from_iter([(ALLOW, HeaderValue::from_static("POST, OPTIONS"))]);
    if let Some(origin) = request.get("webhook-request-origin") {
        response.insert("webhook-allowed-origin", origin.clone());
        response.insert("webhook-allowed-rate", HeaderValue::from_static("*"));
    }
    response
}

/// Remove a record from a keyed source
///
/// Each consumer that was sent the record gets a notification that it is `removed`.
#[utoipa::path(delete, path = "/v1/data-sources/{id}/records/{key}", tag = "Data sources",
    params(EntryId, ("key" = String, Path, description = "The record's key, as in the `subject` of its notifications")),
    responses((status = NO_CONTENT, description = "Removed")))]
async fn remove_record(
    app: App,
    Extension(caller): Caller,
    id: Id,
    LastPathParameter(key): LastPathParameter,
) -> Result<StatusCode> {
    app.ingest.remove_record(caller, &id, key).await.map(|()| StatusCode::NO_CONTENT)
}
