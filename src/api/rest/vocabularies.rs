//! Routes for reading vocabularies with any token, and for proposing one from samples. Writing them is in `entries`.

use axum::Json;
use axum::response::Response;
use utoipa_axum::routes;

use super::extract::{Caller, Query};
use super::openapi::{EntryId, OwnerFilter, Paging, Search};
use super::{App, Routes, reply};
use crate::api::http::UnreadBody;
use crate::broker::registry::Listed;
use crate::model::forms::VocabularyForm;
use crate::model::{Id, Kind, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_vocabularies)).routes(routes!(get_vocabulary)).routes(routes!(propose_vocabulary))
}

/// List vocabularies with any token
#[utoipa::path(get, path = "/v1/vocabularies", tag = "Vocabularies", params(Paging, OwnerFilter, Search),
    responses((status = OK, description = "One page, in the order of the ids", body = Listed<VocabularyForm>)))]
async fn list_vocabularies(app: App, caller: Caller, query: Query) -> Result<Json<Listed<VocabularyForm>>> {
    app.registry.list(&caller, query.listing()?).await.map(Json)
}

/// Read a vocabulary with any token
#[utoipa::path(get, path = "/v1/vocabularies/{id}", tag = "Vocabularies", params(EntryId),
    responses((status = OK, description = "The vocabulary, with an `ETag`", body = VocabularyForm)))]
async fn get_vocabulary(app: App, caller: Caller, id: Id) -> Result<Response> {
    app.registry.get::<VocabularyForm>(&caller, &id).await.map(reply::versioned)
}

/// Propose a vocabulary from sample records
///
/// Nothing is stored. Edit the proposal, and then `PUT` it as a vocabulary.
#[utoipa::path(post, path = "/v1/admin/vocabulary-proposals", tag = "Vocabularies",
    request_body(content(
        (Object = "application/json"), (String = "application/x-ndjson"), (String = "application/xml"), (String = "text/csv"),
        ("application/geo+json"), ("application/cloudevents-batch+json"),
    )),
    responses((status = OK, description = "A vocabulary in JSON Schema that the samples fit", body = VocabularyForm)))]
async fn propose_vocabulary(app: App, caller: Caller, body: UnreadBody) -> Result<Json<VocabularyForm>> {
    caller.require_role_for(Kind::Vocabulary)?;
    app.queries.propose_vocabulary(&caller, body.content().await?).await.map(Json)
}
