//! The INFOD operations that create, replace and drop registry entries.
//!
//! Each translates its elements into the JSON that REST would be sent, so both interfaces share one validation.

use serde_json::{Value, json};

use super::address;
use super::call::{
    Call, EntryJson, NewConsumer, OperationResult, ResolvedConsumer, ResponseBody, form_from_json, new_target,
};
use super::element::{ChildElements, Element};
use super::fault::Fault;
use super::fault_names::UNACCEPTABLE_TERMINATION;
use super::filters::{SubscriptionFilters, constraint};
use super::subscriptions::parse_termination;
use crate::broker::registry::{Form, Precondition, Target, Versions};
use crate::engine::formats::soap::{FILTER_DIALECT, reference};
use crate::model::forms::ConsumerForm;
use crate::model::{Id, Kind, Result};

/// Gives `Publisher` for the kind whose name and description are in `PublisherName` and `PublisherDescription`.
fn element_stem(kind: Kind) -> &'static str {
    match kind {
        Kind::Publisher => "Publisher",
        Kind::Subscriber => "Subscriber",
        Kind::Consumer => "Consumer",
        Kind::Source => "DataSourceEntry",
        Kind::Subscription => "Subscription",
        _ => "Vocabulary",
    }
}

/// The name of the element that refers to an entry of this kind.
fn reference_element(kind: Kind) -> &'static str {
    match kind {
        Kind::Publisher => "PublisherEntryReference",
        Kind::Subscriber => "SubscriberEntryReference",
        Kind::Consumer => "ConsumerEntryReference",
        Kind::Source => "DataSourceEntryReference",
        Kind::Subscription => "SubscriptionReference",
        _ => "VocabularyReference",
    }
}

/// The id of the entry that is to be replaced or dropped, from a reference in the body or from the request's address.
pub fn subject_id(call: &Call<'_>, kind: Kind, fields: &mut ChildElements<'_>) -> Result<Id> {
    let name = reference_element(kind);
    match (fields.optional(name)?, fields.optional("EntryReference")?, &call.target) {
        (Some(reference), None, _) | (None, Some(reference), _) => address::id_of(kind, reference),
        (None, None, Some((addressed, id))) if *addressed == kind => Ok(id.clone()),
        _ => Err(call.body.invalid(format!("it needs one `{name}`"))),
    }
}

fn optional_id(kind: Kind, reference: Option<Element<'_>>) -> Result<Option<Id>> {
    reference.map(|reference| address::id_of(kind, reference)).transpose()
}

/// Converts a place to the JSON that REST takes: an object for GeoJSON and `{"lat", "lon"}`, and text for any other
/// notation.
fn parse_place(text: Option<String>, field: &str) -> Result<Value> {
    match text {
        Some(text) if text.starts_with('{') => {
            crate::engine::json::parse(&text, 16).map_err(|error| error.in_field(field))
        }
        text => Ok(json!(text)),
    }
}

/// An entry's JSON while it is being built. A replacement starts from the stored entry, and so keeps the fields that
/// SOAP cannot express.
struct EntryDraft<'a> {
    call: &'a Call<'a>,
    id: Id,
    entry: Value,
    new_consumer: NewConsumer,
}

impl EntryDraft<'_> {
    /// Overwrites the entry's fields with those of the object `stated`.
    fn set(&mut self, stated: Value) {
        for (name, value) in stated.as_object().into_iter().flatten() {
            self.entry[name] = value.clone();
        }
    }

    /// Resolves a consumer reference. At most one of an entry's references may create a new consumer.
    async fn consumer(&mut self, reference: Element<'_>) -> Result<Id> {
        let ResolvedConsumer { id, new_consumer } = self.call.consumer(reference, false).await?;
        if new_consumer.is_some() {
            if self.new_consumer.is_some() {
                return Err(reference
                    .invalid("only one address may be an endpoint's own; create consumer entries for the others"));
            }
            self.new_consumer = new_consumer;
        }
        Ok(id)
    }

    /// The consumer in the entry's `notify`, if `reference` would only create another with the same endpoint.
    async fn unchanged_notify_consumer(&self, reference: Element<'_>) -> Result<Option<Id>> {
        let Some(id) = self.entry["notify"].as_str().map(str::parse).transpose()? else { return Ok(None) };
        let endpoint = self.call.endpoint(address::endpoint(reference)?, false);
        let is_same_endpoint =
            self.call.read::<ConsumerForm>(&id).await.is_ok_and(|consumer| consumer.fields["endpoint"] == endpoint);
        Ok(is_same_endpoint.then_some(id))
    }

    /// Sets `notify`, the consumer that gets notices about the entry. Without a `NotificationReference`, they go to the
    /// entry's own address.
    async fn read_notification(
        &mut self,
        kind: Kind,
        fields: &mut ChildElements<'_>,
        own_address: Option<Element<'_>>,
    ) -> Result<()> {
        let notification_flag = fields.optional("Notification")?;
        let notification_reference = fields.optional("NotificationReference")?;
        let notified = match (notification_reference, own_address) {
            _ if !notification_flag.map_or(Ok(notification_reference.is_some()), Element::flag)? => None,
            (None, _) if kind == Kind::Consumer => Some(self.id.clone()),
            (Some(reference), _) | (None, Some(reference)) => match self.unchanged_notify_consumer(reference).await? {
                Some(id) => Some(id),
                None => Some(self.consumer(reference).await?),
            },
            (None, None) => {
                return Err(self.call.body.invalid("`Notification` needs a `NotificationReference` to go to"));
            }
        };
        self.set(json!({"notify": notified}));
        Ok(())
    }

    fn read_consumer(&mut self, fields: &mut ChildElements<'_>, own_address: Option<Element<'_>>) -> Result<()> {
        let endpoint = own_address.map(address::endpoint).transpose()?;
        // An endpoint that was written over REST keeps its format and its headers while its URL stays the same.
        if endpoint
            .as_ref()
            .is_none_or(|to| self.entry["endpoint"]["url"] != to.address || self.entry["endpoint"]["format"] == "wsn")
        {
            let raw = self.entry["endpoint"]["soap"]["raw"] == true;
            let endpoint = endpoint.map(|to| {
                // A reference is stated whole, so the stored parameters are not kept for one that has none.
                let parameters = json!(to.parameters);
                let mut endpoint = self.call.endpoint(to, raw);
                endpoint["soap"]["reference_parameters"] = parameters;
                endpoint
            });
            self.set(json!({"endpoint": endpoint}));
        }
        self.set(json!({"shared": fields.flag("Shared")?, "direct": fields.flag("Direct")?}));
        Ok(())
    }

    fn read_source(&mut self, fields: &mut ChildElements<'_>) -> Result<()> {
        // The INFOD use cases name the publisher in a `DataSourceEntryReference`.
        let publisher = match fields.optional("PublisherEntryReference")? {
            None => fields.optional("DataSourceEntryReference")?,
            publisher => publisher,
        };
        let mut key = fields.all("Key").into_iter().map(Element::text).collect::<Result<Vec<_>>>()?;
        key.retain(|path| !path.is_empty());
        self.set(json!({
            "publisher": optional_id(Kind::Publisher, publisher)?,
            "vocabulary": optional_id(Kind::Vocabulary, fields.optional("VocabularyReference")?)?,
            "key": if key.len() > 1 { json!(key) } else { json!(key.first()) },
        }));
        Ok(())
    }

    async fn read_subscription(
        &mut self,
        fields: &mut ChildElements<'_>,
        constraints: Vec<Element<'_>>,
    ) -> Result<(), Fault> {
        let mut filters = SubscriptionFilters::default();
        fields.all("TopicExpression").into_iter().try_for_each(|element| filters.add_topic(element))?;
        fields
            .all("DataConstraint")
            .into_iter()
            .try_for_each(|element| filters.add_content(element, FILTER_DIALECT))?;
        let constraints = constraints.into_iter().chain(fields.all("DynamicConsumerConstraint"));
        constraints.into_iter().try_for_each(|element| filters.add_producer(element, FILTER_DIALECT))?;
        self.set(filters.fields(&self.call.app.replica.limits)?);

        let mut consumers = Vec::new();
        for holder in [fields.all("StaticConsumers"), fields.all("ConsumerEntryReference")].concat() {
            // The INFOD use cases put several addresses in one reference.
            let addresses: Vec<_> = holder.children().filter(|child| child.name() == "Address").collect();
            for reference in if addresses.len() > 1 { addresses } else { vec![holder] } {
                consumers.push(self.consumer(reference).await?);
            }
        }
        let sources = fields.all("DataSourceEntryReference").into_iter().map(|it| address::id_of(Kind::Source, it));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let select = fields.all("Selection");
        let select = select.into_iter().map(Element::text).collect::<Result<Vec<_>>>()?;
        self.set(json!({
            "consumers": if consumers.is_empty() { json!("*") } else { json!(consumers) },
            "subscriber": optional_id(Kind::Subscriber, fields.optional("SubscriberEntryReference")?)?,
            "vocabulary": optional_id(Kind::Vocabulary, fields.optional("VocabularyReference")?)?,
            "sources": (!sources.is_empty()).then_some(sources),
            "select": (!select.is_empty()).then_some(select),
            "area": parse_place(fields.text("Area")?, "Area")?,
            "expires": parse_termination(fields.optional("TerminationTime")?, UNACCEPTABLE_TERMINATION)?,
            "compiled": null,
        }));
        Ok(())
    }

    /// Reads the elements for this kind of entry, stores the entry, and answers with references to it.
    async fn write<F: Form>(mut self, mut fields: ChildElements<'_>, target: Target) -> OperationResult {
        let call = self.call;
        let stem = element_stem(F::KIND);
        self.set(json!({
            "name": fields.text(&format!("{stem}Name"))?,
            "description": fields.text(&format!("{stem}Description"))?,
            "location": parse_place(fields.text("Location")?, "Location")?,
        }));
        if !call.labels.is_empty() {
            self.set(json!({"label": call.label()?.to_marking()}));
        }
        let constraints = fields.all("PropertyConstraint");
        let has_an_address = matches!(F::KIND, Kind::Publisher | Kind::Subscriber | Kind::Consumer);
        let own_address = if has_an_address { fields.optional("WSEntityIdentifier")? } else { None };
        match F::KIND {
            Kind::Subscription => self.read_subscription(&mut fields, constraints).await?,
            kind => {
                self.set(json!({"constraint": constraint(constraints, &call.app.replica.limits)?}));
                match kind {
                    Kind::Consumer => self.read_consumer(&mut fields, own_address)?,
                    Kind::Source => self.read_source(&mut fields)?,
                    _ => self.set(json!({"address": own_address.map(address::address).transpose()?})),
                }
            }
        }
        self.read_notification(F::KIND, &mut fields, own_address).await?;
        fields.finish()?;
        call.app
            .registry
            .put_with_consumer(&call.caller, &target, form_from_json::<F>(self.entry)?, self.new_consumer)
            .await?;

        let name = reference_element(F::KIND);
        let mut content = reference(&format!("infod:{name}"), &F::KIND.url(call.public_url(), &self.id));
        if matches!(F::KIND, Kind::Source | Kind::Consumer | Kind::Subscription) {
            content += &call.reference("infod:ServiceReference", F::KIND, &self.id);
        }
        Ok(content.into())
    }
}

/// The id that the caller asks for in `Identifier`, if any.
pub fn identifier(fields: &mut ChildElements<'_>) -> Result<Option<Id>> {
    fields.text("Identifier")?.map(Id::try_from).transpose().map_err(|error| error.in_field("Identifier"))
}

pub async fn create<F: Form>(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let id = identifier(&mut fields)?.unwrap_or_else(Id::generate);
    let draft = EntryDraft { call, id: id.clone(), entry: json!({}), new_consumer: None };
    draft.write::<F>(fields, new_target(id)).await.map_err(Fault::without_name)
}

pub async fn replace<F: Form>(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let id = subject_id(call, F::KIND, &mut fields)?;
    let EntryJson { fields: entry, version } = call.read::<F>(&id).await?;
    let precondition = Precondition { if_match: Some(Versions::Listed(vec![version])), if_none_match: None };
    let target = Target { precondition, ..Target::new(id.clone()) };
    EntryDraft { call, id, entry, new_consumer: None }.write::<F>(fields, target).await.map_err(Fault::without_name)
}

pub async fn drop<F: Form>(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let target = Target { cascade: fields.flag("Cascade")?, ..Target::new(subject_id(call, F::KIND, &mut fields)?) };
    fields.finish()?;
    call.app
        .registry
        .delete::<F>(&call.caller, &target)
        .await
        .map_err(|error| error.with_cascade_spelled("Cascade"))?;
    Ok(ResponseBody::default())
}
