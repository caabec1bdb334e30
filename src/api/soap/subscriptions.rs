//! Subscribing, and a subscription's life.

use serde_json::json;

use super::call::{Answer, Call, Outcome, form};
use super::fault::Fault;
use super::filters::{Wishes, blamed};
use super::part::Part;
use crate::broker::registry::Target;
use crate::engine::formats::markup::text_element;
use crate::model::forms::SubscriptionForm;
use crate::model::{Error, ErrorKind, Id, Kind, Result, Status, Timestamp, now};

pub const UNACCEPTABLE_START: &str = "wsnt:UnacceptableInitialTerminationTimeFault";
pub const UNACCEPTABLE_END: &str = "wsnt:UnacceptableTerminationTimeFault";
pub const UNRECOGNIZED_POLICY: &str = "wsnt:UnrecognizedPolicyRequestFault";
pub const UNSUPPORTED_POLICY: &str = "wsnt:UnsupportedPolicyRequestFault";

fn unacceptable(fault: &'static str, error: Error) -> Fault {
    Fault::with(
        fault,
        error,
        text_element("wsnt:MinimumTime", &(now() + std::time::Duration::from_secs(1)).to_string()),
    )
}

/// A time that is still to come, or `None` for no end.
pub fn termination(part: Option<Part<'_>>, fault: &'static str) -> Result<Option<Timestamp>, Fault> {
    let Some(part) = part else { return Ok(None) };
    match part.time().map_err(|error| unacceptable(fault, error))? {
        Some(end) if end <= now() => {
            Err(unacceptable(fault, part.refusal(format!("{end} is past; the time is {}", now()))))
        }
        end => Ok(end),
    }
}

/// A time may pass between the reading and the writing.
fn of_expiry(fault: &'static str, error: Error) -> Fault {
    if error.is_in_field("expires") { unacceptable(fault, error) } else { blamed(error) }
}

fn termination_time(end: Option<Timestamp>) -> String {
    end.map_or("<wsnt:TerminationTime xsi:nil=\"true\"/>".to_owned(), |end| {
        text_element("wsnt:TerminationTime", &end.to_string())
    })
}

fn current_time() -> String {
    text_element("wsnt:CurrentTime", &now().to_string())
}

/// The element that asks for raw messages, if there is one.
fn use_raw(policy: Option<Part<'_>>) -> Result<Option<Part<'_>>, Fault> {
    if let Some(policy) = policy.filter(|policy| !policy.own_text().is_empty()) {
        return Err(Fault::named(UNRECOGNIZED_POLICY, policy.refusal("it holds text, where elements belong")));
    }
    let requests: Vec<_> = policy.into_iter().flat_map(Part::children).collect();
    match requests.iter().find(|request| request.name() != "UseRaw") {
        Some(other) => {
            Err(Fault::naming(UNRECOGNIZED_POLICY, "wsnt:UnrecognizedPolicy", *other, "is no policy; there is UseRaw"))
        }
        None => Ok(requests.first().copied()),
    }
}

pub async fn subscribe(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let reference = fields.required("ConsumerReference")?;
    let wishes = Wishes::of(fields.optional("Filter")?)?;
    let end = termination(fields.optional("InitialTerminationTime")?, UNACCEPTABLE_START)?;
    let raw = use_raw(fields.optional("SubscriptionPolicy")?)?;
    fields.finish()?;

    let (consumer, companion) = call.consumer(reference, raw.is_some()).await?;
    if let (Some(raw), None) = (raw, &companion) {
        let why = "is for an endpoint's own address; a pull point or a consumer entry has its own format";
        return Err(Fault::naming(UNSUPPORTED_POLICY, "wsnt:UnsupportedPolicy", raw, why));
    }
    let mut stated = wishes.fields(&call.app.replica.limits)?;
    (stated["consumers"], stated["expires"]) = (json!([consumer]), json!(end));
    stated["label"] = json!(call.label()?.to_marking());
    stated["sources"] = match &call.target {
        None => json!(null),
        Some(_) => json!([call.addressed(Kind::Source, "data source")?]),
    };
    let mut subscription = form::<SubscriptionForm>(stated)?;
    let target = Target::new(Id::generate());
    subscription.is_transient = true;
    let written = call.app.registry.put_with_consumer(&call.caller, &target, subscription, companion).await;
    written.map_err(|error| of_expiry(UNACCEPTABLE_START, error))?;
    let reference = call.reference("wsnt:SubscriptionReference", Kind::Subscription, &target.id);
    Ok([reference, current_time(), termination_time(end)].concat().into())
}

/// One that Subscribe made is gone once it has expired, even before it is deleted.
pub fn addressed(call: &Call<'_>) -> Result<Target> {
    let id = call.addressed(Kind::Subscription, "subscription")?;
    let snapshot = call.app.replica.cached();
    match snapshot.subscriptions.table.get(&id) {
        Some(entry) if entry.spec.is_transient && entry.spec.status(now()) == Status::Expired => {
            Err(Error::new(ErrorKind::NotFound, format!("there is no subscription `{id}`")))
        }
        _ => Ok(Target::new(id)),
    }
}

pub async fn renew(call: &Call<'_>) -> Outcome {
    let target = addressed(call)?;
    let mut fields = call.body.fields();
    let end = termination(Some(fields.required("TerminationTime")?), UNACCEPTABLE_END)?;
    fields.finish()?;
    let renewed = call.app.registry.renew_subscription(&call.caller, &target, end.map(|end| end.to_string())).await;
    renewed.map_err(|error| of_expiry(UNACCEPTABLE_END, error))?;
    Ok((termination_time(end) + &current_time()).into())
}

pub async fn unsubscribe(call: &Call<'_>) -> Outcome {
    call.body.fields().finish()?;
    call.app.registry.delete::<SubscriptionForm>(&call.caller, &addressed(call)?).await?;
    Ok(Answer::default())
}

pub async fn set_paused(call: &Call<'_>, is_paused: bool) -> Outcome {
    call.body.fields().finish()?;
    call.app.registry.set_paused(&call.caller, &addressed(call)?, is_paused).await?;
    Ok(Answer::default())
}
