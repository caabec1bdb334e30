//! Routes for one part of an entry: its record in a property vocabulary, or a consumer's location.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::extract::{Caller, LastPathParameter};
use super::openapi::{EntryId, Preconditions, PropertiesPath};
use super::{App, Routes, reply};
use crate::api::http::UnreadBody;
use crate::broker::registry::Target;
use crate::model::{Id, Kind, Result};

/// Writes an entry's record in one vocabulary, or removes it if there is no `body`.
async fn write(
    app: App,
    caller: Caller,
    kind: Kind,
    target: Target,
    LastPathParameter(vocabulary): LastPathParameter,
    body: Option<UnreadBody>,
) -> Result<Response> {
    caller.require_role_for(kind)?;
    let content = match body {
        Some(body) => Some(body.content().await?),
        None => None,
    };
    let written = app.registry.set_properties(&caller, kind, &target, &vocabulary.parse()?, content).await?;
    Ok(written.map_or(StatusCode::NO_CONTENT.into_response(), reply::versioned))
}

/// Declares the routes that read, write and remove the properties of one kind of entry.
macro_rules! property_routes {
    ($kind:ident, $tag:literal, $path:literal, [$get:ident, $put:ident, $delete:ident]) => {{
        /// Read the properties in one vocabulary
        #[utoipa::path(get, path = $path, tag = $tag, params(PropertiesPath),
            responses((status = OK, description = "The record, with the entry's `ETag`", body = Object)))]
        async fn $get(app: App, caller: Caller, id: Id, LastPathParameter(vocabulary): LastPathParameter) -> Result<Response> {
            app.registry.properties(&caller, Kind::$kind, &id, &vocabulary.parse()?).await.map(reply::versioned)
        }

        /// Write the properties in one vocabulary
        ///
        /// If the vocabulary is attested, only `admin` may write them.
        #[utoipa::path(put, path = $path, tag = $tag, params(PropertiesPath, Preconditions),
            request_body(content((Object = "application/json"), (String = "application/xml"))),
            responses((status = CREATED, description = "Added", body = Object), (status = OK, description = "Replaced", body = Object)))]
        async fn $put(app: App, caller: Caller, target: Target, vocabulary: LastPathParameter, body: UnreadBody) -> Result<Response> {
            write(app, caller, Kind::$kind, target, vocabulary, Some(body)).await
        }

        /// Remove the properties in one vocabulary
        #[utoipa::path(delete, path = $path, tag = $tag, params(PropertiesPath, Preconditions),
            responses((status = NO_CONTENT, description = "Removed")))]
        async fn $delete(app: App, caller: Caller, target: Target, vocabulary: LastPathParameter) -> Result<Response> {
            write(app, caller, Kind::$kind, target, vocabulary, None).await
        }

        routes!($get, $put, $delete)
    }};
}

/// Set a consumer's location
///
/// The consumer's other fields do not change. Constraints and announcements use the new location at once.
#[utoipa::path(put, path = "/v1/consumers/{id}/location", tag = "Consumers", params(EntryId, Preconditions),
    request_body(content = Object, example = json!({"lat": 59.91, "lon": 10.75})),
    responses((status = OK, description = "The location, with the entry's `ETag`", body = Object)))]
async fn put_location(app: App, caller: Caller, target: Target, body: UnreadBody) -> Result<Response> {
    caller.require_role_for(Kind::Consumer)?;
    app.registry.set_location(&caller, &target, body.json().await?).await.map(reply::versioned)
}

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(put_location))
        .routes(property_routes!(
            Publisher,
            "Publishers",
            "/v1/publishers/{id}/properties/{vocabulary}",
            [get_publisher_properties, put_publisher_properties, delete_publisher_properties]
        ))
        .routes(property_routes!(
            Source,
            "Data sources",
            "/v1/data-sources/{id}/properties/{vocabulary}",
            [get_source_properties, put_source_properties, delete_source_properties]
        ))
        .routes(property_routes!(
            Subscriber,
            "Subscribers",
            "/v1/subscribers/{id}/properties/{vocabulary}",
            [get_subscriber_properties, put_subscriber_properties, delete_subscriber_properties]
        ))
        .routes(property_routes!(
            Consumer,
            "Consumers",
            "/v1/consumers/{id}/properties/{vocabulary}",
            [get_consumer_properties, put_consumer_properties, delete_consumer_properties]
        ))
        .routes(property_routes!(
            Subscription,
            "Subscriptions",
            "/v1/subscriptions/{id}/properties/{vocabulary}",
            [get_subscription_properties, put_subscription_properties, delete_subscription_properties]
        ))
}
