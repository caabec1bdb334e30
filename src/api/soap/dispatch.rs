//! The path of every SOAP request: parse the envelope, authenticate, collect the labels, run the operation, and answer.

use std::sync::Arc;

use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};

use super::blocking::block_if_large;
use super::call::Call;
use super::envelope::{self, Envelope};
use super::fault::Fault;
use super::operations::Operation;
use super::reply::ReplyContext;
use super::{address, names, security};
use crate::api::http::{Services, UnreadBody, audit_refusal, cloud_event_attributes};
use crate::broker::ingest::labels_in_xml;
use crate::engine::formats::records::cloud_events;
use crate::engine::formats::{stanag, xml};
use crate::model::{Error, Id, Kind, Owner, now};

/// The handler for all SOAP posts. It turns an error into a fault, and audits it if it is a refusal.
pub async fn serve(State(app): State<Arc<Services>>, request: Parts, body: UnreadBody) -> Response {
    let mut reply_context = ReplyContext::from_content_type(&request.headers);
    let mut caller_name = None;
    match dispatch(&app, &request, body, &mut reply_context, &mut caller_name).await {
        Ok(response) => response,
        Err(fault) => {
            audit_refusal(&app, caller_name, &Method::POST, request.uri.path(), fault.response(&reply_context)).await
        }
    }
}

/// Serves one request. `reply_context` and `caller_name` are updated as soon as more is known, so that a fault can be
/// written in the right version of SOAP and audited under the right name.
async fn dispatch(
    app: &Services,
    request: &Parts,
    body: UnreadBody,
    reply_context: &mut ReplyContext,
    caller_name: &mut Option<Owner>,
) -> Result<Response, Fault> {
    let addressed = address::entry_at_path(request.uri.path())?;
    let caller_by_key = security::caller_by_key(app, request.uri.query(), addressed.as_ref()).await?;
    let caller_by_header = security::caller_by_header(app, &request.headers).await?;
    *caller_name = caller_by_key.as_ref().or(caller_by_header.as_ref()).map(|caller| caller.name().clone());

    let content = body.content().await?;
    let size = content.bytes.len();
    let text = block_if_large(size, || envelope::decode_checked(&content, &app.replica.limits))?;
    let document = block_if_large(size, || xml::parse_without_doctype(&text))?;
    let envelope = Envelope::open(&document, reply_context)?;
    let token = security::username_token(&envelope)?;

    let has_key = caller_by_key.is_some();
    let caller = match (caller_by_key.or(caller_by_header), token) {
        (Some(caller), _) => caller,
        (None, Some(token)) => app.authenticator.verify_password(&security::credentials(token)?, &app.replica).await?,
        (None, None) => return Err(security::no_credentials().into()),
    };
    tracing::Span::current().record("caller", caller_name.insert(caller.name().clone()).as_str());
    let operation = Operation::for_element(envelope.body)?;
    if !has_key {
        app.registry.record_call(&caller).await?;
    } else if !operation.is_one_way() {
        return Err(Error::forbidden("the `key` in the address is good only for Notify").into());
    }

    // Notify is the one-way operation. It admits its caller later, under the log's lock. Each of its messages has
    // labels of its own, so only those in the header apply to the whole request.
    let caller = if operation.is_one_way() { caller } else { app.replica.fresh().await?.access.admit(&caller)? };
    let label_scope =
        if operation.is_one_way() { envelope.header.map(|header| header.0) } else { Some(document.root()) };
    let mut labels = block_if_large(size, || label_scope.map(labels_in_xml).transpose())?.unwrap_or_default();
    if let Some(attributes) = cloud_event_attributes(&request.headers)? {
        labels.extend(cloud_events::labels(&attributes)?);
    }
    let target = match (addressed, envelope.addressing("To")) {
        (None, Some(to)) => entry_in_to_header(app, &to, operation).await?,
        (addressed, _) => addressed,
    };
    let call = Call {
        app,
        caller,
        version: reply_context.version,
        target,
        labels,
        body: envelope.body,
        content: &content,
        headers: &request.headers,
    };
    let answer = operation.run(&call).await?;
    if operation.is_one_way() {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    let policy = &app.replica.cached().access.policy;
    let label = answer.label.to_marking().map(|label| stanag::write_label(&label, policy, now())).unwrap_or_default();
    let body = names::element(&format!("{}Response", operation.name), &answer.content);
    Ok(reply_context.reply(&operation.action("Response"), &label, &body).into_response())
}

/// The entry that `wsa:To` names, for a request that is posted to `/soap` itself.
async fn entry_in_to_header(app: &Services, to: &str, operation: &Operation) -> Result<Option<(Kind, Id)>, Error> {
    let public_url = &app.delivery.settings.public_url;
    let entry = address::intended_entry(to, public_url)?;
    if entry.is_none() && operation.is_one_way() {
        address::check_not_a_misspelt_source(to, public_url, &*app.replica.fresh().await?)?;
    }
    Ok(entry)
}
