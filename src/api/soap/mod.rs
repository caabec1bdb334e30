//! The SOAP door: WS-Notification and the INFOD operations, in SOAP 1.1 and 1.2.
//!
//! Each operation turns its element into a call of the use case that REST calls, and the result into XML. It is chosen
//! by the Body's element, as clients send actions that are standard, wrong or empty. The WSDL comes from the same
//! [table](operations), so neither can have an operation that the other lacks.

mod address;
mod call;
mod demand;
mod entries;
mod envelope;
mod fault;
mod filters;
mod instances;
mod metadata;
mod names;
mod notify;
mod operations;
mod part;
mod properties;
mod pull_points;
mod registrations;
mod security;
mod subscriptions;
mod topics;
mod vocabularies;
mod wsdl;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
pub use demand::DemandSubscriber;

use self::call::Call;
use self::envelope::{Envelope, Manner};
use self::fault::Fault;
use self::operations::Operation;
use crate::api::rest::{SMALL, Services, Unread, audited, cloud_event};
use crate::broker::ingest::labels_in_xml;
use crate::engine::formats::records::cloud_events;
use crate::engine::formats::{stanag, xml};
use crate::model::{Error, Owner, now};

pub fn routes() -> Router<Arc<Services>> {
    Router::new()
        .route("/soap", post(serve).get(wsdl::describe))
        .route("/soap/", post(serve))
        .route("/soap/{*entry}", post(serve))
}

/// Work on a document that borrows from the request, and so cannot go to a worker.
fn in_proportion_to<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > SMALL { tokio::task::block_in_place(work) } else { work() }
}

async fn serve(State(app): State<Arc<Services>>, request: Parts, body: Unread) -> Response {
    let mut manner = Manner::guessed(&request.headers);
    let mut who = None;
    match answer(&app, &request, body, &mut manner, &mut who).await {
        Ok(response) => response,
        Err(fault) => audited(&app, who, &Method::POST, request.uri.path(), fault.response(&manner)).await,
    }
}

/// `manner` and `who` are set as soon as they are known.
async fn answer(
    app: &Services,
    request: &Parts,
    body: Unread,
    manner: &mut Manner,
    who: &mut Option<Owner>,
) -> Result<Response, Fault> {
    let addressed = address::of_path(request.uri.path())?;
    let by_key = security::by_key(app, request.uri.query(), addressed.as_ref()).await?;
    let by_header = security::by_header(app, &request.headers).await?;
    *who = by_key.as_ref().or(by_header.as_ref()).map(|caller| caller.name().clone());

    let content = body.content().await?;
    let size = content.bytes.len();
    let text = in_proportion_to(size, || envelope::text_of(&content, &app.replica.limits))?;
    let document = in_proportion_to(size, || xml::parse_without_doctype(&text))?;
    let envelope = Envelope::open(&document, manner)?;
    let token = security::read(&envelope)?;

    let has_key = by_key.is_some();
    let caller = match (by_key.or(by_header), token) {
        (Some(caller), _) => caller,
        (None, Some(token)) => app.identities.verify_password(&security::credentials(token)?, &app.replica).await?,
        (None, None) => return Err(security::anonymous().into()),
    };
    tracing::Span::current().record("caller", who.insert(caller.name().clone()).as_str());
    let operation = Operation::of(envelope.body)?;
    if !has_key {
        app.registry.record_call(&caller).await?;
    } else if !operation.is_one_way() {
        return Err(Error::forbidden("the `key` in the address is good only for Notify").into());
    }

    // Publishing admits its caller under the log's lock, and each of its messages has labels of its own.
    let (caller, labelled) = match operation.is_one_way() {
        true => (caller, envelope.header.map(|header| header.0)),
        false => (app.replica.fresh().await?.access.admit(&caller)?, Some(document.root())),
    };
    let mut labels = in_proportion_to(size, || labelled.map(labels_in_xml).transpose())?.unwrap_or_default();
    if let Some(attributes) = cloud_event(&request.headers)? {
        labels.extend(cloud_events::labels(&attributes)?);
    }
    let target = match (addressed, envelope.addressing("To")) {
        (None, Some(to)) => match address::intended(&to, &app.delivery.settings.public_url)? {
            None if operation.is_one_way() => {
                address::check_foreign(&to, &app.delivery.settings.public_url, &*app.replica.fresh().await?)?;
                None
            }
            entry => entry,
        },
        (addressed, _) => addressed,
    };
    let idempotency_key = request.headers.get("idempotency-key").map(HeaderValue::as_bytes);
    let call = Call {
        app,
        caller,
        version: manner.version,
        target,
        labels,
        body: envelope.body,
        content: &content,
        idempotency_key,
    };
    let answer = operation.run(&call).await?;
    if operation.is_one_way() {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    let policy = &app.replica.cached().access.policy;
    let label = answer.label.to_marking().map(|label| stanag::write_label(&label, policy, now())).unwrap_or_default();
    let body = names::element(&format!("{}Response", operation.name), &answer.content);
    Ok(manner.reply(&operation.action("Response"), &label, &body).into_response())
}
