//! The read-only endpoints of the [SPARQL 1.1 Protocol](https://www.w3.org/TR/sparql11-protocol/).

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use utoipa_axum::routes;

use super::body::Unread;
use super::extract::{Caller, Parameters, Query};
use super::{App, Routes, gate};
use crate::engine::formats::{Format, text};
use crate::model::{Content, Error, ErrorKind, Result, excerpt};

fn accept(headers: &HeaderMap) -> String {
    headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(",")
}

fn query_in(parameters: &Parameters) -> Result<String> {
    parameters.text("query").map(str::to_owned).ok_or_else(|| Error::unreadable("the parameter `query` is missing"))
}

fn posted(content: &Content) -> Result<String> {
    match Format::of(&content.media_type)? {
        Format::Sparql => Ok(text::decode(content)?.into_owned()),
        Format::Form => {
            let form = Parameters::parse(&content.bytes)?;
            gate::check_names(&form, &["query"])
                .map_err(|error| error.within("the body is a form, as it is not application/sparql-query"))?;
            query_in(&form)
        }
        _ => {
            let media_type = excerpt(&content.media_type, 80);
            let detail = format!(
                "the endpoint is read-only, and takes application/sparql-query or a form with `query`, not `{media_type}`"
            );
            Err(Error::new(ErrorKind::UnsupportedMedia, detail))
        }
    }
}

macro_rules! endpoint {
    ($answer:ident, $tag:literal, $path:literal, $over:literal, [$get:ident, $post:ident]) => {{
        /// Query with SPARQL, from a URL
        #[utoipa::path(get, path = $path, tag = $tag, params(("query" = String, Query, description = "SPARQL 1.1")),
            responses((status = OK, description = "As for POST", content(("application/sparql-results+json"), ("text/turtle")))))]
        async fn $get(app: App, caller: Caller, query: Query, headers: HeaderMap) -> Result<Content> {
            app.queries.$answer(&caller, query_in(&query)?, accept(&headers)).await
        }

        /// Query with SPARQL
        #[utoipa::path(post, path = $path, tag = $tag, description = $over,
            request_body(content((String = "application/sparql-query", example = "SELECT * { ?s ?p ?o } LIMIT 10"), ("application/x-www-form-urlencoded"))),
            responses((status = OK, description = "In the format that `Accept` asks for", content(
                ("application/sparql-results+json"), ("application/sparql-results+xml"), ("text/csv"), ("text/tab-separated-values"),
                ("text/turtle"), ("application/n-triples"), ("application/rdf+xml"), ("application/ld+json"),
            ))))]
        async fn $post(app: App, caller: Caller, headers: HeaderMap, body: Unread) -> Result<Content> {
            app.queries.$answer(&caller, posted(&body.content().await?)?, accept(&headers)).await
        }

        routes!($get, $post)
    }};
}

pub fn routes() -> Routes {
    Routes::new()
        .routes(endpoint!(
            query_knowledge,
            "Knowledge",
            "/v1/knowledge/sparql",
            "Over the knowledge and its entailments; open to every token.",
            [query_knowledge_by_get, query_knowledge]
        ))
        .routes(endpoint!(
            query_registry,
            "Registry",
            "/v1/registry/sparql",
            "Over the entries whose labels the caller passes, without secrets and endpoints.",
            [query_registry_by_get, query_registry]
        ))
}
