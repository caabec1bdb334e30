//! The read-only endpoints of the [SPARQL 1.1 Protocol](https://www.w3.org/TR/sparql11-protocol/).

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use utoipa_axum::routes;

use super::extract::{Caller, Query, QueryParameters, SPARQL_FORMAT_PARAMETERS};
use super::openapi::SparqlFormat;
use super::{App, Routes, guard};
use crate::api::http::UnreadBody;
use crate::api::http::problem::unknown_name;
use crate::engine::formats::{Format, text};
use crate::model::{Content, Error, ErrorKind, Result, excerpt};

/// The names by which clients ask for a format in a parameter, each with the media types that it stands for.
const FORMAT_NAMES: [(&[&str], &[&str]); 8] = [
    (&["json"], &["application/sparql-results+json", "application/ld+json"]),
    (&["xml"], &["application/sparql-results+xml", "application/rdf+xml"]),
    (&["csv"], &["text/csv"]),
    (&["tsv"], &["text/tab-separated-values"]),
    (&["turtle", "ttl", "n3"], &["text/turtle"]),
    (&["ntriples", "nt"], &["application/n-triples"]),
    (&["rdf", "rdf+xml", "rdfxml"], &["application/rdf+xml"]),
    (&["json-ld", "jsonld"], &["application/ld+json"]),
];

/// The media ranges that the caller accepts. A format that a parameter names outweighs all that `Accept` can say.
fn accepted(headers: &HeaderMap, parameters: &[&QueryParameters]) -> Result<String> {
    let header: Vec<_> = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).collect();
    let mut ranges = vec![if header.is_empty() { "*/*".to_owned() } else { header.join(",") }];
    for name in parameters.iter().flat_map(|all| SPARQL_FORMAT_PARAMETERS.iter().filter_map(|name| all.text(name))) {
        // A `+` that was not escaped arrives as a space.
        let name = name.to_lowercase().replace(' ', "+");
        match FORMAT_NAMES.iter().find(|(names, _)| names.contains(&name.as_str())) {
            None if name.is_empty() => {}
            Some((_, media_types)) => ranges.extend(media_types.iter().map(|media_type| format!("{media_type};q=2"))),
            None if name.contains('/') => ranges.push(format!("{};q=2", text::essence(&name))),
            None => return Err(unknown_name("format", &name, &FORMAT_NAMES.map(|(names, _)| names[0]))),
        }
    }
    Ok(ranges.join(","))
}

fn query_in_parameters(parameters: &QueryParameters) -> Result<String> {
    parameters.text("query").map(str::to_owned).ok_or_else(|| Error::unreadable("the parameter `query` is missing"))
}

/// Reads the body of a POST, which is either a form or the query alone.
fn parameters_in_body(content: &Content) -> Result<QueryParameters> {
    match Format::of(&content.media_type)? {
        Format::Sparql => Ok([("query".to_owned(), text::decode(content)?.into_owned())].into_iter().collect()),
        Format::Form => {
            let form = QueryParameters::parse(&content.bytes)?;
            guard::check_parameter_names(&form, &[&["query"][..], &SPARQL_FORMAT_PARAMETERS].concat())
                .map_err(|error| error.within("the body is a form, as it is not application/sparql-query"))?;
            Ok(form)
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

#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "it only describes the form")]
struct SparqlForm {
    query: String,
}

/// Declares the GET and the POST of one endpoint. `$answer` is the method of `QueryService` that runs the query.
macro_rules! endpoint {
    ($answer:ident, $tag:literal, $path:literal, $over:literal, [$get:ident, $post:ident]) => {{
        /// Query with SPARQL in the URL
        #[utoipa::path(get, path = $path, tag = $tag, params(("query" = String, Query, description = "SPARQL 1.1"), SparqlFormat),
            responses((status = OK,
                description = "The result, as for POST",
                content(("application/sparql-results+json"), ("text/turtle")))))]
        async fn $get(app: App, caller: Caller, query: Query, headers: HeaderMap) -> Result<Content> {
            app.queries.$answer(&caller, query_in_parameters(&query)?, accepted(&headers, &[&query])?).await
        }

        /// Query with SPARQL
        #[utoipa::path(post, path = $path, tag = $tag, description = $over, params(SparqlFormat),
            request_body(content((String = "application/sparql-query", example = "SELECT * { ?s ?p ?o } LIMIT 10"), (SparqlForm = "application/x-www-form-urlencoded"))),
            responses((status = OK, description = "The result, in the format that `Accept` asks for", content(
                ("application/sparql-results+json"), ("application/sparql-results+xml"), ("text/csv"), ("text/tab-separated-values"),
                ("text/turtle"), ("application/n-triples"), ("application/rdf+xml"), ("application/ld+json"),
            ))))]
        async fn $post(app: App, caller: Caller, query: Query, headers: HeaderMap, body: UnreadBody) -> Result<Content> {
            let form = parameters_in_body(&body.content().await?)?;
            app.queries.$answer(&caller, query_in_parameters(&form)?, accepted(&headers, &[&query, &form])?).await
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
