//! Pull points, which are consumers without an endpoint.

use std::num::IntErrorKind;

use serde_json::json;

use super::call::{Answer, Call, Outcome, form};
use super::part::Part;
use crate::broker::registry::Target;
use crate::model::forms::ConsumerForm;
use crate::model::{Id, Kind, Result};

const MAX_MESSAGES: usize = 1000;

pub async fn create(call: &Call<'_>) -> Outcome {
    call.body.fields().finish()?;
    let consumer = form::<ConsumerForm>(json!({"label": call.label()?.to_marking()}))?;
    let target = Target::new(Id::generate());
    call.app.registry.put(&call.caller, &target, consumer).await?;
    Ok(call.reference("wsnt:PullPoint", Kind::Consumer, &target.id).into())
}

fn count(part: Part<'_>) -> Result<usize> {
    match part.text()?.parse::<usize>() {
        Ok(count) => Ok(count.min(MAX_MESSAGES)),
        Err(error) if matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::Empty) => Ok(MAX_MESSAGES),
        Err(_) => Err(part.refusal("give a whole number that is not negative")),
    }
}

pub async fn get_messages(call: &Call<'_>) -> Outcome {
    let id = call.addressed(Kind::Consumer, "pull point")?;
    let mut fields = call.body.fields();
    let most = fields.optional("MaximumNumber")?.map_or(Ok(MAX_MESSAGES), count)?;
    fields.finish()?;
    let (content, label) = call.app.delivery.take_messages(&call.caller, &id, most).await?;
    Ok(Answer { content, label })
}

/// The subscriptions that deliver nowhere else go with it.
pub async fn destroy(call: &Call<'_>) -> Outcome {
    call.body.fields().finish()?;
    let target = Target { cascade: true, ..Target::new(call.addressed(Kind::Consumer, "pull point")?) };
    call.app.registry.delete::<ConsumerForm>(&call.caller, &target).await?;
    Ok(Answer::default())
}
