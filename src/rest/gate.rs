//! What every request passes before its handler: the token, and the names of its query parameters.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use hashbrown::HashMap;
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::{OpenApi, RefOr};

use super::extract::{Parameters, unknown_name};
use super::{Services, openapi};
use crate::access::{Principal, Role};
use crate::model::{Error, ErrorKind, Result};

/// Parameters of the API that this version does not have.
const UNSUPPORTED: [&str; 8] = [
    "classification",
    "releasable_to",
    "compartments",
    "roles",
    "topic",
    "announce",
    "default-graph-uri",
    "named-graph-uri",
];

pub struct Gate {
    services: Arc<Services>,
    /// By route, and then by method.
    parameters: HashMap<String, HashMap<Method, Vec<String>>>,
}

impl Gate {
    pub fn new(document: &OpenApi, services: Arc<Services>) -> Self {
        let parameters = document.paths.paths.clone().into_iter().map(|(route, mut item)| {
            let operations = openapi::operations(&mut item).map(|(method, operation)| {
                let names = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
                    RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => Some(parameter.name.clone()),
                    _ => None,
                });
                (method, names.collect())
            });
            (route, operations.collect())
        });
        Self { services, parameters: parameters.collect() }
    }

    fn authenticate(&self, request: &Request) -> Result<Principal> {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
        match header {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => self.services.tokens.verify(token.trim()),
            _ => Err(Error::new(
                ErrorKind::Unauthenticated,
                "the request has no `Authorization: Bearer TOKEN` header; `infod token --sub NAME --role ROLE` prints a token",
            )),
        }
    }
}

pub async fn check(
    State(gate): State<Arc<Gate>>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    if !openapi::is_open(route.as_str()) {
        let caller = gate.authenticate(&request)?;
        tracing::Span::current().record("caller", caller.name().as_str());
        if route.as_str().starts_with("/v1/admin/") && !caller.has(Role::Admin) {
            return Err(Error::forbidden("all under /v1/admin needs the role `admin`, which the token lacks"));
        }
        request.extensions_mut().insert(caller);
    }
    let parameters = Parameters::parse(request.uri().query().unwrap_or_default().as_bytes())?;
    let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    if let Some(known) = gate.parameters.get(route.as_str()).and_then(|methods| methods.get(method)) {
        let known: Vec<_> = known.iter().map(String::as_str).collect();
        check_names(&parameters, &known)?;
    }
    request.extensions_mut().insert(parameters);
    Ok(next.run(request).await)
}

pub fn check_names(parameters: &Parameters, known: &[&str]) -> Result<()> {
    match parameters.names().find(|name| !known.contains(name)) {
        Some(name) => Err(unknown_name("query parameter", name, known, &UNSUPPORTED)),
        None => Ok(()),
    }
}
