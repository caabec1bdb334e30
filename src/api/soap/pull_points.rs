//! The operations on pull points. A pull point is a consumer without an endpoint, which fetches its own messages.

use std::num::IntErrorKind;

use serde_json::json;

use super::call::{Call, OperationResult, ResponseBody, form_from_json};
use super::element::Element;
use crate::broker::delivery::PulledText;
use crate::broker::registry::Target;
use crate::connectors::wsn::notification_message;
use crate::model::forms::ConsumerForm;
use crate::model::{Id, Kind, Originals, Result};

const MAX_MESSAGES: usize = 1000;

pub async fn create(call: &Call<'_>) -> OperationResult {
    call.body.fields().finish()?;
    let consumer = form_from_json::<ConsumerForm>(json!({"label": call.label()?.to_marking()}))?;
    let target = Target::new(Id::generate());
    call.app.registry.put(&call.caller, &target, consumer).await?;
    Ok(call.reference("wsnt:PullPoint", Kind::Consumer, &target.id).into())
}

/// Reads `MaximumNumber`. An empty or very large number means as many as one response may hold.
fn parse_count(element: Element<'_>) -> Result<usize> {
    match element.text()?.parse::<usize>() {
        Ok(count) => Ok(count.min(MAX_MESSAGES)),
        Err(error) if matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::Empty) => Ok(MAX_MESSAGES),
        Err(_) => Err(element.invalid("give a whole number that is not negative")),
    }
}

pub async fn get_messages(call: &Call<'_>) -> OperationResult {
    let id = call.target_id(Kind::Consumer, "pull point")?;
    let mut fields = call.body.fields();
    let max_messages = fields.optional("MaximumNumber")?.map_or(Ok(MAX_MESSAGES), parse_count)?;
    fields.finish()?;
    let PulledText { text: content, label } = call
        .app
        .delivery
        .pull_and_acknowledge(&call.caller, &id, max_messages, Originals::OfXml, notification_message)
        .await?;
    Ok(ResponseBody { content, label })
}

/// Deletes the pull point, and the subscriptions that deliver nowhere else.
pub async fn destroy(call: &Call<'_>) -> OperationResult {
    call.body.fields().finish()?;
    let target = Target { cascade: true, ..Target::new(call.target_id(Kind::Consumer, "pull point")?) };
    call.app.registry.delete::<ConsumerForm>(&call.caller, &target).await?;
    Ok(ResponseBody::default())
}
