//! Knowledge documents, and the SPARQL endpoint.

use axum::Json;
use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use utoipa_axum::routes;

use super::body::Unread;
use super::extract::{Caller, Parameters, Query};
use super::openapi::{Conditions, EntryId, OfOwner, Paging};
use super::{App, Routes, gate, reply};
use crate::formats::{Format, text};
use crate::model::{Content, Error, ErrorKind, Id, Kind, Result, excerpt};
use crate::registry::{KnowledgeReport, Page, Precondition, Target, Versioned};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_knowledge, create_knowledge))
        .routes(routes!(get_knowledge, put_knowledge, delete_knowledge))
        .routes(routes!(query_knowledge_by_get, query_knowledge))
}

/// List the documents
#[utoipa::path(get, path = "/v1/admin/knowledge", tag = "Knowledge", params(Paging, OfOwner),
    responses((status = OK, description = "One page, in the order of the ids", body = Page<KnowledgeReport>)))]
async fn list_knowledge(app: App, caller: Caller, query: Query) -> Result<Json<Page<KnowledgeReport>>> {
    app.registry.list_knowledge(&caller, query.listing()?).await.map(Json)
}

/// Add a document, under an id that the gateway picks
#[utoipa::path(post, path = "/v1/admin/knowledge", tag = "Knowledge",
    request_body(content(
        (String = "text/turtle"), (String = "application/n-triples"), (String = "application/rdf+xml"),
        (Object = "application/ld+json"), (String = "application/sparql-query"),
    )),
    responses((status = CREATED, description = "Added", body = KnowledgeReport)))]
async fn create_knowledge(app: App, caller: Caller, body: Unread) -> Result<Response> {
    put_knowledge(app, caller, Target { id: Id::generate(), precondition: Precondition::default() }, body).await
}

/// Read a document
#[utoipa::path(get, path = "/v1/admin/knowledge/{id}", tag = "Knowledge", params(EntryId),
    responses((status = OK, description = "The document as it was written, with an `ETag`", content(("*/*")))))]
async fn get_knowledge(app: App, caller: Caller, id: Id) -> Result<Versioned<Content>> {
    app.registry.knowledge_document(&caller, &id).await
}

/// Add or replace a document
///
/// RDF holds ontologies, background facts and SWRL rules. `application/sparql-query` is one rule: a CONSTRUCT of
/// triple patterns, FILTER and BIND.
#[utoipa::path(put, path = "/v1/admin/knowledge/{id}", tag = "Knowledge", params(EntryId, Conditions),
    request_body(content(
        (String = "text/turtle"), (String = "application/n-triples"), (String = "application/rdf+xml"),
        (Object = "application/ld+json"), (String = "application/sparql-query"),
    )),
    responses((status = CREATED, description = "Added", body = KnowledgeReport), (status = OK, description = "Replaced", body = KnowledgeReport)))]
async fn put_knowledge(app: App, caller: Caller, target: Target, body: Unread) -> Result<Response> {
    caller.may_handle(Kind::Knowledge)?;
    Ok(reply::resource(
        &app,
        Kind::Knowledge,
        app.registry.put_knowledge(&caller, &target, body.knowledge().await?).await?,
    ))
}

/// Remove a document, with all that followed from it
#[utoipa::path(delete, path = "/v1/admin/knowledge/{id}", tag = "Knowledge",
    params(EntryId, Conditions, ("cascade" = Option<bool>, Query, description = "Makes no difference, as no entry names a document")),
    responses((status = NO_CONTENT, description = "Removed")))]
async fn delete_knowledge(app: App, caller: Caller, target: Target, query: Query) -> Result<StatusCode> {
    query.flag("cascade")?;
    app.registry.delete_knowledge(&caller, &target).await.map(|()| StatusCode::NO_CONTENT)
}

fn accept(headers: &HeaderMap) -> String {
    headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(",")
}

fn query_in(parameters: &Parameters) -> Result<String> {
    parameters.text("query").map(str::to_owned).ok_or_else(|| Error::unreadable("the parameter `query` is missing"))
}

/// Query the knowledge, from a URL
#[utoipa::path(get, path = "/v1/knowledge/sparql", tag = "Knowledge", params(("query" = String, Query, description = "SPARQL 1.1")),
    responses((status = OK, description = "As for POST", content(("application/sparql-results+json"), ("text/turtle")))))]
async fn query_knowledge_by_get(app: App, caller: Caller, query: Query, headers: HeaderMap) -> Result<Content> {
    app.registry.query_knowledge(&caller, query_in(&query)?, accept(&headers)).await
}

/// Query the knowledge
///
/// A read-only SPARQL 1.1 Protocol endpoint over the knowledge and its entailments, open to every token.
#[utoipa::path(post, path = "/v1/knowledge/sparql", tag = "Knowledge",
    request_body(content((String = "application/sparql-query", example = "SELECT * { ?s ?p ?o } LIMIT 10"), ("application/x-www-form-urlencoded"))),
    responses((status = OK, description = "In the format that `Accept` asks for", content(
        ("application/sparql-results+json"), ("application/sparql-results+xml"), ("text/csv"), ("text/tab-separated-values"),
        ("text/turtle"), ("application/n-triples"), ("application/rdf+xml"), ("application/ld+json"),
    ))))]
async fn query_knowledge(app: App, caller: Caller, headers: HeaderMap, body: Unread) -> Result<Content> {
    let content = body.content().await?;
    let query = match Format::of(&content.media_type)? {
        Format::Sparql => text::decode(&content)?.into_owned(),
        Format::Form => {
            let form = Parameters::parse(&content.bytes)?;
            gate::check_names(&form, &["query"])
                .map_err(|error| error.within("the body is a form, as it is not application/sparql-query"))?;
            query_in(&form)?
        }
        _ => {
            let media_type = excerpt(&content.media_type, 80);
            let detail = format!(
                "the endpoint is read-only, and takes application/sparql-query or a form with `query`, not `{media_type}`"
            );
            return Err(Error::new(ErrorKind::UnsupportedMedia, detail));
        }
    };
    app.registry.query_knowledge(&caller, query, accept(&headers)).await
}
