//! Routes for knowledge documents: ontologies, background facts and rules.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use utoipa_axum::routes;

use super::events::labels;
use super::extract::{Caller, Query, QueryParameters};
use super::openapi::{EntryId, KnowledgeCascade, LabelParameters, OwnerFilter, Paging, Preconditions, Search};
use super::{App, Routes, guard, reply};
use crate::api::http::UnreadBody;
use crate::broker::registry::{KnowledgeReport, LabelledDocument, Listed, Target, Versioned};
use crate::engine::formats::Format;
use crate::model::{Content, Error, Id, Kind, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_knowledge, create_knowledge)).routes(routes!(
        get_knowledge,
        put_knowledge,
        patch_knowledge,
        delete_knowledge
    ))
}

/// List knowledge documents
#[utoipa::path(get, path = "/v1/admin/knowledge", tag = "Knowledge", params(Paging, OwnerFilter, Search),
    responses((status = OK, description = "One page, in the order of the ids", body = Listed<KnowledgeReport>)))]
async fn list_knowledge(app: App, caller: Caller, query: Query) -> Result<Json<Listed<KnowledgeReport>>> {
    app.registry.list_knowledge(&caller, query.listing()?).await.map(Json)
}

/// Add a document with a generated id
#[utoipa::path(post, path = "/v1/admin/knowledge", tag = "Knowledge", params(KnowledgeCascade, LabelParameters),
    request_body(content(
        (String = "text/turtle"), (String = "application/n-triples"), (String = "application/rdf+xml"),
        (String = "application/owl+xml"), (Object = "application/ld+json"), (String = "application/sparql-query"),
    )),
    responses((status = CREATED, description = "Added", body = KnowledgeReport)))]
async fn create_knowledge(app: App, caller: Caller, query: Query, body: UnreadBody) -> Result<Response> {
    let target = Target { cascade: query.flag("cascade")?, ..Target::new(Id::generate()) };
    put_knowledge(app, caller, target, query, body).await
}

/// Read a document
#[utoipa::path(get, path = "/v1/admin/knowledge/{id}", tag = "Knowledge", params(EntryId),
    responses((status = OK, description = "The document as it was written, or as Turtle if it has been patched since, with an `ETag`", content(("*/*")),
        headers(("Infod-Label" = String, description = "Its label as percent-encoded JSON, if it has one. It can be sent back as `label`")))))]
async fn get_knowledge(app: App, caller: Caller, id: Id) -> Result<Response> {
    let Versioned { value: LabelledDocument { content, label }, id, version, is_new } =
        app.registry.knowledge_document(&caller, &id).await?;
    let label = label
        .to_marking()
        .map(|it| [("infod-label", utf8_percent_encode(&json!(it).to_string(), NON_ALPHANUMERIC).to_string())]);
    Ok((label, Versioned { value: content, id, version, is_new }).into_response())
}

/// Add or replace a document
///
/// An RDF document holds ontologies, background facts and SWRL rules. A body of type `application/sparql-query` is one
/// rule: a CONSTRUCT that uses triple patterns, FILTER and BIND.
///
/// With a label, it serves only the readers who pass that. The label is that of this request, so without one it has none.
#[utoipa::path(put, path = "/v1/admin/knowledge/{id}", tag = "Knowledge", params(EntryId, Preconditions, KnowledgeCascade, LabelParameters),
    request_body(content(
        (String = "text/turtle"), (String = "application/n-triples"), (String = "application/rdf+xml"),
        (String = "application/owl+xml"), (Object = "application/ld+json"), (String = "application/sparql-query"),
    )),
    responses((status = CREATED, description = "Added", body = KnowledgeReport), (status = OK, description = "Replaced", body = KnowledgeReport)))]
async fn put_knowledge(app: App, caller: Caller, target: Target, query: Query, body: UnreadBody) -> Result<Response> {
    caller.require_role_for(Kind::Knowledge)?;
    let label = labels(&query)?;
    Ok(reply::resource(
        &app,
        Kind::Knowledge,
        app.registry.put_knowledge(&caller, &target, body.knowledge().await?, &label).await?,
    ))
}

/// Change a document's triples
///
/// The body is a SPARQL Update with `INSERT DATA`, `DELETE DATA` and `DELETE`/`INSERT` `WHERE`. It reads and changes only
/// what this document states, and is applied whole or not at all. The document keeps its label.
#[utoipa::path(patch, path = "/v1/admin/knowledge/{id}", tag = "Knowledge", params(EntryId, Preconditions, KnowledgeCascade),
    request_body(content((String = "application/sparql-update"), (UpdateForm = "application/x-www-form-urlencoded"))),
    responses((status = OK, description = "Changed", body = KnowledgeReport)))]
async fn patch_knowledge(app: App, caller: Caller, target: Target, body: UnreadBody) -> Result<Response> {
    caller.require_role_for(Kind::Knowledge)?;
    let update = update_in(body.knowledge().await?)?;
    Ok(reply::versioned(app.registry.patch_knowledge(&caller, &target, update).await?))
}

#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "it only describes the form")]
struct UpdateForm {
    update: String,
}

/// The update in a body, which the SPARQL Protocol lets a client send alone or in a form.
fn update_in(body: Content) -> Result<Content> {
    if !matches!(Format::of(&body.media_type), Ok(Format::Form)) {
        return Ok(body);
    }
    let context = "the body is a form, as it is not application/sparql-update";
    let form = QueryParameters::parse(&body.bytes)?;
    guard::check_parameter_names(&form, &["update"]).map_err(|error| error.within(context))?;
    let update = form.text("update").ok_or_else(|| Error::unreadable("the parameter `update` is missing"))?;
    Ok(Content::new("application/sparql-update", update.to_owned()))
}

/// Remove a document and its entailments
#[utoipa::path(delete, path = "/v1/admin/knowledge/{id}", tag = "Knowledge",
    params(EntryId, Preconditions, ("cascade" = Option<bool>, Query,
        description = "Has no effect, because no entry refers to a document")),
    responses((status = NO_CONTENT, description = "Removed")))]
async fn delete_knowledge(app: App, caller: Caller, target: Target) -> Result<StatusCode> {
    app.registry.delete_knowledge(&caller, &target).await.map(|()| StatusCode::NO_CONTENT)
}
