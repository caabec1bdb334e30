//! What every request passes before its handler: the token, its principal's record, and the names of its query
//! parameters. Every refusal is audited here, on its way out.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hashbrown::HashMap;
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::{OpenApi, RefOr};

use super::extract::{Parameters, authorization, unknown_name};
use super::logging::loggable;
use super::problem::status_of;
use super::{Services, events, openapi};
use crate::engine::access::{Principal, Role};
use crate::model::{AuditRecord, Error, ErrorKind, Owner, Result};

/// Parameters of the SPARQL protocol.
const DATASET: [&str; 2] = ["default-graph-uri", "named-graph-uri"];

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

    async fn authenticate(&self, headers: &HeaderMap) -> Result<Principal> {
        match authorization(headers) {
            Some((scheme, token)) if scheme == "bearer" => self.services.identities.verify(token).await,
            _ => Err(Error::new(
                ErrorKind::Unauthenticated,
                "the request has no `Authorization: Bearer TOKEN` header; `infod token --sub NAME --role ROLE` prints a token",
            )),
        }
    }

    async fn admit(&self, caller: Principal, route: &str) -> Result<Principal> {
        let Services { replica, registry, .. } = &*self.services;
        registry.record_call(&caller).await?;
        // Publishing admits its caller under the log's lock, which saves it a look at the database.
        if route == events::ROUTE {
            return Ok(caller);
        }
        let caller = replica.fresh().await?.access.admit(&caller)?;
        if route.starts_with("/v1/admin/") && !caller.has_role(Role::Admin) {
            return Err(Error::forbidden("all under /v1/admin needs the role `admin`, which the caller lacks"));
        }
        Ok(caller)
    }

    /// `who` is set as soon as it is known.
    async fn pass(&self, route: &str, mut request: Request, who: &mut Option<Owner>) -> Result<Request> {
        if !openapi::is_open(route) {
            let caller = self.authenticate(request.headers()).await?;
            tracing::Span::current().record("caller", who.insert(caller.name().clone()).as_str());
            let caller = self.admit(caller, route).await?;
            request.extensions_mut().insert(caller);
        }
        let parameters = Parameters::parse(request.uri().query().unwrap_or_default().as_bytes())?;
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        if let Some(known) = self.parameters.get(route).and_then(|methods| methods.get(method)) {
            let known: Vec<_> = known.iter().map(String::as_str).collect();
            check_names(&parameters, &known)?;
        }
        request.extensions_mut().insert(parameters);
        Ok(request)
    }
}

pub async fn check(State(gate): State<Arc<Gate>>, route: MatchedPath, request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let uri = request.uri().clone();
    let mut who = None;
    let response = match gate.pass(route.as_str(), request, &mut who).await {
        Ok(request) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    audited(&gate.services, who, &method, uri.path(), response).await
}

/// Writes a refusal to the audit log.
pub async fn audited(
    services: &Services,
    who: Option<Owner>,
    method: &Method,
    path: &str,
    response: Response,
) -> Response {
    let Some(error) = response.extensions().get::<Error>() else { return response };
    let status = status_of(error.kind);
    let why = match error.kind {
        ErrorKind::Unauthenticated | ErrorKind::Forbidden | ErrorKind::OverQuota(_) => error.detail.as_str(),
        // The other refusals may quote what was sent, whose label is not known.
        kind if status.is_client_error() && kind != ErrorKind::NotFound => {
            status.canonical_reason().unwrap_or_default()
        }
        _ => return response,
    };
    let target = format!("{method} {}", loggable(path));
    let label = error.label.clone();
    let refusal = AuditRecord::new(who, AuditRecord::REFUSED, target, why.to_owned());
    services.registry.record_refusal(AuditRecord { status: Some(status.as_u16()), label, ..refusal }).await;
    response
}

pub fn check_names(parameters: &Parameters, known: &[&str]) -> Result<()> {
    match parameters.names().find(|name| !known.contains(name)) {
        Some(name) if DATASET.contains(&name) => Err(Error::invalid(format!(
            "the query parameter `{name}` is not supported: there is only the default graph"
        ))),
        Some(name) => Err(unknown_name("query parameter", name, known)),
        None => Ok(()),
    }
}
