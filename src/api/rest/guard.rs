//! The middleware that every REST request passes before its handler.
//!
//! It authenticates the token, has the caller admitted under their principal record, and checks the names of the query
//! parameters against the OpenAPI document. The handler finds the caller and the parameters in the request's
//! extensions. On the way out, every refusal is written to the audit log.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hashbrown::HashMap;
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::{OpenApi, RefOr};

use super::extract::QueryParameters;
use super::{audit, health, openapi};
use crate::api::auth::authorization;
use crate::api::http::problem::unknown_name;
use crate::api::http::{Services, audit_refusal};
use crate::engine::access::{Principal, Role};
use crate::model::{Error, ErrorKind, Owner, Result};

/// The parameters with which the SPARQL protocol picks a dataset. They are refused with a message of their own.
const SPARQL_DATASET_PARAMETERS: [&str; 2] = ["default-graph-uri", "named-graph-uri"];
const MAX_WAIT_BEFORE_METRICS: Duration = Duration::from_secs(1);

/// The middleware's state, which is read-only once it is built.
pub struct RequestGuard {
    services: Arc<Services>,
    /// The names of the allowed query parameters, by route and then by method.
    parameters: HashMap<String, HashMap<Method, Vec<String>>>,
}

impl RequestGuard {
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

    async fn authenticate(&self, headers: &HeaderMap) -> Result<Principal> {
        match authorization(headers) {
            Some((scheme, token)) if scheme == "bearer" => self.services.authenticator.verify(token).await,
            _ => Err(Error::new(
                ErrorKind::Unauthenticated,
                "the request has no `Authorization: Bearer TOKEN` header; `infod token --sub NAME --role ROLE` prints a token",
            )),
        }
    }

    /// Applies the caller's principal record, which may suspend them or cap their claims.
    async fn admit(&self, caller: Principal, route: &str) -> Result<Principal> {
        let Services { replica, registry, .. } = &*self.services;
        // The metrics are needed most when the database is away. The record is then taken as this gateway last knew it.
        if route == health::METRICS_ROUTE {
            let refresh = async { registry.record_call(&caller).await.and(replica.fresh().await.map(drop)) };
            let _ = tokio::time::timeout(MAX_WAIT_BEFORE_METRICS, Box::pin(refresh)).await;
            return replica.cached().access.admit(&caller);
        }
        registry.record_call(&caller).await?;
        // Publishing admits its caller later, under the log's lock, which saves a read of the database.
        if route == openapi::PUBLISH_ROUTE {
            return Ok(caller);
        }
        let caller = replica.fresh().await?.access.admit(&caller)?;
        if route.starts_with("/v1/admin/") && route != audit::AUDIT_ROUTE && !caller.has_role(Role::Admin) {
            return Err(Error::forbidden("all under /v1/admin needs the role `admin`, which the caller lacks"));
        }
        Ok(caller)
    }

    /// Attaches the caller and the parameters to the request. `caller_name` is set as soon as it is known, so
    /// that a later refusal can be audited under it.
    async fn check(&self, route: &str, request: &mut Request, caller_name: &mut Option<Owner>) -> Result<()> {
        if !openapi::is_public(request.method(), route) {
            let caller = self.authenticate(request.headers()).await?;
            tracing::Span::current().record("caller", caller_name.insert(caller.name().clone()).as_str());
            let caller = self.admit(caller, route).await?;
            request.extensions_mut().insert(caller);
        }
        let parameters = QueryParameters::parse(request.uri().query().unwrap_or_default().as_bytes())?;
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        if parameters.names().next().is_some()
            && let Some(known) = self.parameters.get(route).and_then(|methods| methods.get(method))
        {
            let known: Vec<_> = known.iter().map(String::as_str).collect();
            check_parameter_names(&parameters, &known)?;
        }
        request.extensions_mut().insert(parameters);
        Ok(())
    }
}

/// The middleware function: it checks the request, runs the handler, and audits a refusal by either.
pub async fn check_request(
    State(guard): State<Arc<RequestGuard>>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Response {
    let method = request.method().clone();
    let uri = request.uri().clone();
    let mut caller_name = None;
    let response = match guard.check(route.as_str(), &mut request, &mut caller_name).await {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    audit_refusal(&guard.services, caller_name, &method, uri.path(), response).await
}

/// Refuses the first parameter that is not among `known`.
pub fn check_parameter_names(parameters: &QueryParameters, known: &[&str]) -> Result<()> {
    match parameters.names().find(|name| !known.contains(name)) {
        Some(name) if SPARQL_DATASET_PARAMETERS.contains(&name) => Err(Error::invalid(format!(
            "the query parameter `{name}` is not supported: there is only the default graph"
        ))),
        Some(name) => Err(unknown_name("query parameter", name, known)),
        None => Ok(()),
    }
}
