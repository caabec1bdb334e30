//! The five routes that every kind of registry entry has: list, create, read, replace and delete.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::{Cascade, EntryId, OwnerFilter, Paging, Preconditions, Search, VocabularyCascade};
use super::{App, Routes, reply};
use crate::api::http::UnreadBody;
use crate::broker::registry::{Form, Listed, Target};
use crate::model::forms::{
    CompositionForm, ConnectionForm, ConsumerForm, PeerForm, PublisherForm, QueryForm, SourceForm, SubscriberForm,
    SubscriptionForm, VocabularyForm,
};
use crate::model::{Id, Result};

async fn write<F: Form>(app: App, caller: Caller, target: Target, body: UnreadBody) -> Result<Response> {
    caller.require_role_for(F::KIND)?;
    let form: F = body.json().await?;
    Ok(reply::resource(&app, F::KIND, app.registry.put(&caller, &target, form).await?))
}

/// Declares the five routes for one kind of entry. OpenAPI needs a separate function for each route, so the macro makes
/// five that call the registry's generic methods.
macro_rules! entry_routes {
    ($form:ident, $tag:literal, $all:literal, $one:literal, [$list:ident, $create:ident, $get:ident, $put:ident, $delete:ident] $(, $put_also:ident)?) => {{
        /// List
        #[utoipa::path(get, path = $all, tag = $tag, params(Paging, OwnerFilter, Search),
            responses((status = OK, description = "One page, in the order of the ids", body = Listed<$form>)))]
        async fn $list(app: App, caller: Caller, query: Query) -> Result<Json<Listed<$form>>> {
            app.registry.list(&caller, query.listing()?).await.map(Json)
        }

        /// Create with a generated id
        #[utoipa::path(post, path = $all, tag = $tag, request_body = $form,
            responses((status = CREATED, description = "Created", body = $form)))]
        async fn $create(app: App, caller: Caller, body: UnreadBody) -> Result<Response> {
            write::<$form>(app, caller, Target::new(Id::generate()), body).await
        }

        /// Read
        #[utoipa::path(get, path = $one, tag = $tag, params(EntryId),
            responses((status = OK, description = "The entry, with an `ETag`", body = $form)))]
        async fn $get(app: App, caller: Caller, id: Id) -> Result<Response> {
            Ok(reply::resource(&app, $form::KIND, app.registry.get::<$form>(&caller, &id).await?))
        }

        /// Create or replace
        #[utoipa::path(put, path = $one, tag = $tag, params(EntryId, Preconditions $(, $put_also)?), request_body = $form,
            responses((status = CREATED, description = "Created", body = $form), (status = OK, description = "Replaced", body = $form)))]
        async fn $put(app: App, caller: Caller, target: Target, body: UnreadBody) -> Result<Response> {
            write::<$form>(app, caller, target, body).await
        }

        /// Delete
        #[utoipa::path(delete, path = $one, tag = $tag, params(EntryId, Preconditions, Cascade),
            responses((status = NO_CONTENT, description = "Deleted. The id stays reserved for its owner")))]
        async fn $delete(app: App, caller: Caller, target: Target) -> Result<StatusCode> {
            app.registry.delete::<$form>(&caller, &target).await.map(|()| StatusCode::NO_CONTENT)
        }

        Routes::new().routes(routes!($list, $create)).routes(routes!($get, $put, $delete))
    }};
}

pub fn routes() -> Routes {
    let sources = entry_routes!(
        SourceForm,
        "Data sources",
        "/v1/data-sources",
        "/v1/data-sources/{id}",
        [list_sources, create_source, get_source, put_source, delete_source]
    );
    let consumers = entry_routes!(
        ConsumerForm,
        "Consumers",
        "/v1/consumers",
        "/v1/consumers/{id}",
        [list_consumers, create_consumer, get_consumer, put_consumer, delete_consumer]
    );
    let subscriptions = entry_routes!(
        SubscriptionForm,
        "Subscriptions",
        "/v1/subscriptions",
        "/v1/subscriptions/{id}",
        [list_subscriptions, create_subscription, get_subscription, put_subscription, delete_subscription]
    );
    let vocabularies = entry_routes!(
        VocabularyForm,
        "Vocabularies",
        "/v1/admin/vocabularies",
        "/v1/admin/vocabularies/{id}",
        [list_vocabularies_as_admin, create_vocabulary, get_vocabulary_as_admin, put_vocabulary, delete_vocabulary],
        VocabularyCascade
    );
    let publishers = entry_routes!(
        PublisherForm,
        "Publishers",
        "/v1/publishers",
        "/v1/publishers/{id}",
        [list_publishers, create_publisher, get_publisher, put_publisher, delete_publisher]
    );
    let subscribers = entry_routes!(
        SubscriberForm,
        "Subscribers",
        "/v1/subscribers",
        "/v1/subscribers/{id}",
        [list_subscribers, create_subscriber, get_subscriber, put_subscriber, delete_subscriber]
    );
    let queries = entry_routes!(
        QueryForm,
        "Registry",
        "/v1/registry/queries",
        "/v1/registry/queries/{id}",
        [list_queries, create_query, get_query, put_query, delete_query]
    );
    let compositions = entry_routes!(
        CompositionForm,
        "Compositions",
        "/v1/compositions",
        "/v1/compositions/{id}",
        [list_compositions, create_composition, get_composition, put_composition, delete_composition]
    );
    let peers = entry_routes!(
        PeerForm,
        "Peers",
        "/v1/admin/peers",
        "/v1/admin/peers/{id}",
        [list_peers, create_peer, get_peer, put_peer, delete_peer]
    );
    let connections = entry_routes!(
        ConnectionForm,
        "Connections",
        "/v1/admin/connections",
        "/v1/admin/connections/{id}",
        [list_connections, create_connection, get_connection, put_connection, delete_connection]
    );
    [
        vocabularies,
        publishers,
        sources,
        subscribers,
        consumers,
        subscriptions,
        compositions,
        queries,
        peers,
        connections,
    ]
    .into_iter()
    .fold(Routes::new(), Routes::merge)
}
