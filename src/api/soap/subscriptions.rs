//! The operations Subscribe, Renew, Unsubscribe, PauseSubscription and ResumeSubscription.

use serde_json::json;

use super::call::{Call, OperationResult, ResolvedConsumer, ResponseBody, form_from_json};
use super::element::Element;
use super::fault::Fault;
use super::fault_names::{
    UNACCEPTABLE_INITIAL_TERMINATION, UNACCEPTABLE_TERMINATION, UNRECOGNIZED_POLICY, UNSUPPORTED_POLICY,
};
use super::filters::{SubscriptionFilters, fault_for_field};
use crate::broker::registry::Target;
use crate::engine::formats::markup::text_element;
use crate::model::forms::SubscriptionForm;
use crate::model::{Error, ErrorKind, Id, Kind, Result, Status, Timestamp, now};

fn unacceptable_time(fault: &'static str, error: Error) -> Fault {
    Fault::with_elements(
        fault,
        error,
        text_element("wsnt:MinimumTime", &(now() + std::time::Duration::from_secs(1)).to_string()),
    )
}

/// Reads a termination time, which must be in the future. Returns `None` for no end. A bad time raises `fault`.
pub fn parse_termination(element: Option<Element<'_>>, fault: &'static str) -> Result<Option<Timestamp>, Fault> {
    let Some(element) = element else { return Ok(None) };
    match element.time().map_err(|error| unacceptable_time(fault, error))? {
        Some(end) if end <= now() => {
            Err(unacceptable_time(fault, element.invalid(format!("{end} is past; the time is {}", now()))))
        }
        end => Ok(end),
    }
}

/// Chooses the fault for an error of the registry. The registry may refuse a termination time that was accepted here,
/// because that time may have passed in between.
fn fault_for_refusal(fault: &'static str, error: Error) -> Fault {
    if error.is_in_field("expires") { unacceptable_time(fault, error) } else { fault_for_field(error) }
}

fn termination_time(end: Option<Timestamp>) -> String {
    end.map_or("<wsnt:TerminationTime xsi:nil=\"true\"/>".to_owned(), |end| {
        text_element("wsnt:TerminationTime", &end.to_string())
    })
}

fn current_time() -> String {
    text_element("wsnt:CurrentTime", &now().to_string())
}

/// Reads a `SubscriptionPolicy`, and returns its `UseRaw` element if it has one. Any other policy is refused.
fn use_raw(policy: Option<Element<'_>>) -> Result<Option<Element<'_>>, Fault> {
    if let Some(policy) = policy.filter(|policy| !policy.own_text().is_empty()) {
        return Err(Fault::named(UNRECOGNIZED_POLICY, policy.invalid("it holds text, where elements belong")));
    }
    let requests: Vec<_> = policy.into_iter().flat_map(Element::children).collect();
    match requests.iter().find(|request| request.name() != "UseRaw") {
        Some(other) => Err(Fault::about_element(
            UNRECOGNIZED_POLICY,
            "wsnt:UnrecognizedPolicy",
            *other,
            "is no policy; there is UseRaw",
        )),
        None => Ok(requests.first().copied()),
    }
}

pub async fn subscribe(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let reference = fields.required("ConsumerReference")?;
    let filters = SubscriptionFilters::parse(fields.optional("Filter")?)?;
    let end = parse_termination(fields.optional("InitialTerminationTime")?, UNACCEPTABLE_INITIAL_TERMINATION)?;
    let raw = use_raw(fields.optional("SubscriptionPolicy")?)?;
    fields.finish()?;

    let ResolvedConsumer { id: consumer, new_consumer } = call.consumer(reference, raw.is_some()).await?;
    if let (Some(raw), None) = (raw, &new_consumer) {
        let reason = "is for an endpoint's own address; a pull point or a consumer entry has its own format";
        return Err(Fault::about_element(UNSUPPORTED_POLICY, "wsnt:UnsupportedPolicy", raw, reason));
    }
    let mut form_fields = filters.fields(&call.app.replica.limits)?;
    form_fields["consumers"] = json!([consumer]);
    form_fields["expires"] = json!(end);
    form_fields["label"] = json!(call.label()?.to_marking());
    form_fields["sources"] = match &call.target {
        None => json!(null),
        Some(_) => json!([call.target_id(Kind::Source, "data source")?]),
    };
    let mut subscription = form_from_json::<SubscriptionForm>(form_fields)?;
    let target = Target::new(Id::generate());
    subscription.is_transient = true;
    let written = call.app.registry.put_with_consumer(&call.caller, &target, subscription, new_consumer).await;
    written.map_err(|error| fault_for_refusal(UNACCEPTABLE_INITIAL_TERMINATION, error))?;
    let reference = call.reference("wsnt:SubscriptionReference", Kind::Subscription, &target.id);
    Ok([reference, current_time(), termination_time(end)].concat().into())
}

/// The subscription that the request is addressed to. One that Subscribe created counts as gone once it has expired,
/// even before it is deleted.
pub fn target_subscription(call: &Call<'_>) -> Result<Target> {
    let id = call.target_id(Kind::Subscription, "subscription")?;
    let snapshot = call.app.replica.cached();
    match snapshot.subscriptions.table.get(&id) {
        Some(entry) if entry.spec.is_transient && entry.spec.status(now()) == Status::Expired => {
            Err(Error::new(ErrorKind::NotFound, format!("there is no subscription `{id}`")))
        }
        _ => Ok(Target::new(id)),
    }
}

pub async fn renew(call: &Call<'_>) -> OperationResult {
    let target = target_subscription(call)?;
    let mut fields = call.body.fields();
    let end = parse_termination(Some(fields.required("TerminationTime")?), UNACCEPTABLE_TERMINATION)?;
    fields.finish()?;
    let renewed = call.app.registry.renew_subscription(&call.caller, &target, end.map(|end| end.to_string())).await;
    renewed.map_err(|error| fault_for_refusal(UNACCEPTABLE_TERMINATION, error))?;
    Ok((termination_time(end) + &current_time()).into())
}

pub async fn unsubscribe(call: &Call<'_>) -> OperationResult {
    call.body.fields().finish()?;
    call.app.registry.delete::<SubscriptionForm>(&call.caller, &target_subscription(call)?).await?;
    Ok(ResponseBody::default())
}

pub async fn set_paused(call: &Call<'_>, is_paused: bool) -> OperationResult {
    call.body.fields().finish()?;
    call.app.registry.set_paused(&call.caller, &target_subscription(call)?, is_paused).await?;
    Ok(ResponseBody::default())
}
