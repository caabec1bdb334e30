//! The read-only endpoints of the [SPARQL 1.1 Protocol](https://www.w3.org/TR/sparql11-protocol/).

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use utoipa_axum::routes;

use super::extract::{Caller, Query, QueryParameters};
use super::{App, Routes, guard};
use crate::api::http::UnreadBody;
use crate::engine::formats::{Format, text};
use crate::model::{Content, Error, ErrorKind, Result, excerpt};

fn accept_header(headers: &HeaderMap) -> String {
    headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(",")
}

fn query_in_parameters(parameters: &QueryParameters) -> Result<String> {
    parameters.text("query").map(str::to_owned).ok_or_else(|| Error::unreadable("the parameter `query` is missing"))
}

/// Reads the query of a POST, which is either the whole body or the field `query` of a form.
fn query_in_body(content: &Content) -> Result<String> {
    match Format::of(&content.media_type)? {
        Format::Sparql => Ok(text::decode(content)?.into_owned()),
        Format::Form => {
            let form = QueryParameters::parse(&content.bytes)?;
            guard::check_parameter_names(&form, &["query"])
                .map_err(|error| error.within("the body is a form, as it is not application/sparql-query"))?;
            query_in_parameters(&form)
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

/// Declares the GET and the POST of one endpoint. `$answer` is the method of `QueryService` that runs the query.
macro_rules! endpoint {
    ($answer:ident, $tag:literal, $path:literal, $over:literal, [$get:ident, $post:ident]) => {{
        /// Query with SPARQL in the URL
        #[utoipa::path(get, path = $path, tag = $tag, params(("query" = String, Query, description = "SPARQL 1.1")),
            responses((status = OK,
                description = "The result, as for POST",
                content(("application/sparql-results+json"), ("text/turtle")))))]
        async fn $get(app: App, caller: Caller, query: Query, headers: HeaderMap) -> Result<Content> {
            app.queries.$answer(&caller, query_in_parameters(&query)?, accept_header(&headers)).await
        }

        /// Query with SPARQL
        #[utoipa::path(post, path = $path, tag = $tag, description = $over,
            request_body(content((String = "application/sparql-query", example = "SELECT * { ?s ?p ?o } LIMIT 10"), ("application/x-www-form-urlencoded"))),
            responses((status = OK, description = "The result, in the format that `Accept` asks for", content(
                ("application/sparql-results+json"), ("application/sparql-results+xml"), ("text/csv"), ("text/tab-separated-values"),
                ("text/turtle"), ("application/n-triples"), ("application/rdf+xml"), ("application/ld+json"),
            ))))]
        async fn $post(app: App, caller: Caller, headers: HeaderMap, body: UnreadBody) -> Result<Content> {
            app.queries.$answer(&caller, query_in_body(&body.content().await?)?, accept_header(&headers)).await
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
            "Queries the knowledge and its entailments. Any token may call this.",
            [query_knowledge_by_get, query_knowledge]
        ))
        .routes(endpoint!(
            query_registry,
            "Registry",
            "/v1/registry/sparql",
            "Queries the entries whose labels the caller passes. Secrets and endpoints are left out.",
            [query_registry_by_get, query_registry]
        ))
}
