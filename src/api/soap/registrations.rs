//! The operations RegisterPublisher and DestroyRegistration. A registration is stored as a data source.

use serde_json::json;

use super::call::{Call, OperationResult, ResponseBody, form_from_json};
use super::fault::Fault;
use super::fault_names::{INVALID_TOPIC, REGISTRATION_REJECTED, UNACCEPTABLE_INITIAL_TERMINATION};
use super::subscriptions::parse_termination;
use super::{address, topics};
use crate::broker::registry::Target;
use crate::model::forms::SourceForm;
use crate::model::{Error, ErrorKind, Id, Kind, Registration, Topics, random_text};

const MAX_TOPICS: usize = 1000;

pub async fn register(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let publisher = fields.optional("PublisherReference")?.map(address::endpoint).transpose()?;
    let offered = fields.all("Topic");
    if offered.len() > MAX_TOPICS {
        return Err(Fault::named(INVALID_TOPIC, call.body.invalid(format!("it may have {MAX_TOPICS} topics"))));
    }
    let spelling = topics::spelling(&offered);
    let offered = offered.into_iter().map(topics::expression).collect::<Result<Vec<_>, _>>()?;
    let is_on_demand = fields.flag("Demand")?;
    let expires = parse_termination(fields.optional("InitialTerminationTime")?, UNACCEPTABLE_INITIAL_TERMINATION)?;
    fields.finish()?;
    if is_on_demand && publisher.is_none() {
        return Err(call.body.invalid("with `Demand`, it needs the `PublisherReference` to subscribe to").into());
    }
    let offered = (!offered.is_empty()).then(|| offered.join(" | "));
    offered.as_deref().map(str::parse::<Topics>).transpose().map_err(|error| Fault::named(INVALID_TOPIC, error))?;

    let mut source = form_from_json::<SourceForm>(json!({"label": call.label()?.to_marking()}))?;
    let target = Target::new(Id::generate());
    let demand_key = is_on_demand.then(random_text).transpose()?;
    source.registration =
        Some(Registration { publisher, version: call.version, topics: offered, spelling, demand_key, expires });
    call.app.registry.put(&call.caller, &target, source).await.map_err(|error: Error| match error.kind {
        ErrorKind::Forbidden => Fault::named(REGISTRATION_REJECTED, error),
        _ => error.into(),
    })?;
    let names = ["wsn-br:PublisherRegistrationReference", "wsn-br:ConsumerReference"];
    Ok(names.map(|name| call.reference(name, Kind::Source, &target.id)).concat().into())
}

/// Deletes the registration, and the subscriptions that listen to nothing else.
pub async fn destroy(call: &Call<'_>) -> OperationResult {
    call.body.fields().finish()?;
    let target = Target { cascade: true, ..Target::new(call.target_id(Kind::Source, "registration")?) };
    call.app.registry.delete::<SourceForm>(&call.caller, &target).await?;
    Ok(ResponseBody::default())
}
