//! Routes for principal records and passwords, and for the caller's own claims.

use axum::Json;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::extract::{Caller, LastPathParameter, Query, precondition};
use super::openapi::{Paging, Preconditions, PrincipalName};
use super::{App, Routes, reply};
use crate::api::http::UnreadBody;
use crate::broker::registry::{Page, PasswordChange, Target, Whoami};
use crate::model::forms::{PasswordForm, PrincipalForm};
use crate::model::{Owner, Result};

pub fn routes() -> Routes {
    let one = routes!(get_principal, put_principal, delete_principal);
    Routes::new()
        .routes(routes!(whoami))
        .routes(routes!(list_principals))
        .routes(one)
        .routes(routes!(put_password, delete_password))
}

/// Read the caller's claims and quota
#[utoipa::path(get, path = "/v1/whoami", tag = "Access", responses((status = OK,
    description = "The claims and the quota that are in force", body = Whoami)))]
async fn whoami(app: App, caller: Caller) -> Json<Whoami> {
    Json(app.registry.whoami(&caller))
}

/// List principal records
#[utoipa::path(get, path = "/v1/admin/principals", tag = "Access", params(Paging),
    responses((status = OK, description = "One page, in the order of the names", body = Page<PrincipalForm>)))]
async fn list_principals(app: App, caller: Caller, query: Query) -> Result<Json<Page<PrincipalForm>>> {
    app.registry.principals(&caller, query.cursor()?, query.limit()?).await.map(Json)
}

/// Read a principal record
#[utoipa::path(get, path = "/v1/admin/principals/{sub}", tag = "Access", params(PrincipalName),
    responses((status = OK, description = "The record, with an `ETag`", body = PrincipalForm)))]
async fn get_principal(app: App, caller: Caller, LastPathParameter(name): LastPathParameter) -> Result<Response> {
    app.registry.principal(&caller, &name.parse()?).await.map(reply::versioned)
}

/// Writes a principal record, or deletes it if there is no `form`.
async fn write(app: App, caller: Caller, name: Owner, parts: Parts, form: Option<PrincipalForm>) -> Result<Response> {
    let target = Target { precondition: precondition(&parts.headers), ..Target::new(name.record_id()) };
    let written = app.registry.set_principal(&caller, &name, &target, form).await?;
    Ok(written.map_or(StatusCode::NO_CONTENT.into_response(), reply::versioned))
}

/// Suspend a principal, cap their claims, or set their quota
///
/// The change takes effect at once, and also applies to notifications that are already queued.
#[utoipa::path(put, path = "/v1/admin/principals/{sub}", tag = "Access", params(PrincipalName, Preconditions), request_body = PrincipalForm,
    responses((status = CREATED, description = "Created", body = PrincipalForm), (status = OK, description = "Replaced", body = PrincipalForm)))]
async fn put_principal(
    app: App,
    caller: Caller,
    LastPathParameter(name): LastPathParameter,
    parts: Parts,
    body: UnreadBody,
) -> Result<Response> {
    write(app, caller, name.parse()?, parts, Some(body.json().await?)).await
}

/// Delete a principal record
///
/// Deleting the record lifts its caps. To block a principal, suspend them instead.
#[utoipa::path(delete, path = "/v1/admin/principals/{sub}", tag = "Access", params(PrincipalName, Preconditions),
    responses((status = NO_CONTENT, description = "Deleted")))]
async fn delete_principal(
    app: App,
    caller: Caller,
    LastPathParameter(name): LastPathParameter,
    parts: Parts,
) -> Result<Response> {
    write(app, caller, name.parse()?, parts, None).await
}

/// Give a principal a password for SOAP
///
/// The password carries the claims that the principal's record has when it is set, and no more than the caller's own.
/// It can act only through entries that no token has written.
#[utoipa::path(put, path = "/v1/admin/principals/{sub}/password", tag = "Access", params(PrincipalName), request_body = PasswordForm,
    responses((status = CREATED, description = "Set", body = PasswordForm), (status = OK, description = "Replaced", body = PasswordForm)))]
async fn put_password(
    app: App,
    caller: Caller,
    LastPathParameter(name): LastPathParameter,
    body: UnreadBody,
) -> Result<(StatusCode, Json<PasswordForm>)> {
    let PasswordChange { password, is_new } =
        app.registry.set_password(&caller, &name.parse()?, body.json().await?).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(password)))
}

/// Withdraw a principal's password
#[utoipa::path(delete, path = "/v1/admin/principals/{sub}/password", tag = "Access", params(PrincipalName),
    responses((status = NO_CONTENT, description = "Withdrawn")))]
async fn delete_password(app: App, caller: Caller, LastPathParameter(name): LastPathParameter) -> Result<StatusCode> {
    app.registry.delete_password(&caller, &name.parse()?).await.map(|()| StatusCode::NO_CONTENT)
}
