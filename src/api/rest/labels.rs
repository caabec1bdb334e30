//! The route that checks a label, and converts it between JSON and the XML of STANAG 4774.

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use utoipa_axum::routes;

use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::engine::formats::{stanag, text};
use crate::model::{Content, Marking, Result, now};
use crate::runtime::workers;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(convert_label))
}

/// Check and convert a label
///
/// Takes a label in JSON or in the XML of STANAG 4774, and returns it as the security policy interprets it. Nothing is
/// stored.
#[utoipa::path(post, path = "/v1/labels", tag = "Access",
    request_body(content((Marking = "application/json"), (String = "application/xml"))),
    responses((status = OK,
        description = "The label, in JSON, or in XML if `Accept` asks for that",
        content((Marking = "application/json"), (String = "application/xml")))))]
async fn convert_label(app: App, headers: HeaderMap, body: UnreadBody) -> Result<Content> {
    let content = body.query().await?;
    let snapshot = app.replica.cached();
    let limits = app.replica.limits;
    let accept = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let wants_xml = accept.contains("xml") && !accept.contains("json");
    let convert = move || {
        let policy = &snapshot.access.policy;
        let label = policy.parse_whole_label(&stanag::read_label(&text::decode(&content)?, limits.nesting)?)?;
        Ok(match wants_xml {
            true => Content::new("application/xml", stanag::write_label(&label, policy, now())),
            false => Content::new("application/json", label.json().to_owned()),
        })
    };
    workers::run_unqueued(convert).await
}
