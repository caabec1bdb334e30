//! The INFOD operations on entries.

use serde_json::{Value, json};

use super::address;
use super::call::{Answer, Call, Companion, Outcome, form, new_target};
use super::fault::Fault;
use super::filters::{Wishes, constraint};
use super::part::{Fields, Part};
use super::subscriptions::{UNACCEPTABLE_END, termination};
use crate::broker::registry::{Form, Precondition, Target, Versions};
use crate::engine::formats::soap::{FILTER_DIALECT, reference};
use crate::model::forms::ConsumerForm;
use crate::model::{Error, Id, Kind, Result};

/// What the elements of a kind's name and description start with, and the element that refers to one.
fn words(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Publisher => ("Publisher", "PublisherEntryReference"),
        Kind::Subscriber => ("Subscriber", "SubscriberEntryReference"),
        Kind::Consumer => ("Consumer", "ConsumerEntryReference"),
        Kind::Source => ("DataSourceEntry", "DataSourceEntryReference"),
        Kind::Subscription => ("Subscription", "SubscriptionReference"),
        _ => ("Vocabulary", "VocabularyReference"),
    }
}

/// The entry that is to be replaced or dropped.
pub fn subject(call: &Call<'_>, kind: Kind, fields: &mut Fields<'_>) -> Result<Id> {
    let name = words(kind).1;
    match (fields.optional(name)?, fields.optional("EntryReference")?, &call.target) {
        (Some(reference), None, _) | (None, Some(reference), _) => address::id_of(kind, reference),
        (None, None, Some((addressed, id))) if *addressed == kind => Ok(id.clone()),
        _ => Err(call.body.refusal(format!("it needs one `{name}`"))),
    }
}

fn optional_id(kind: Kind, reference: Option<Part<'_>>) -> Result<Option<Id>> {
    reference.map(|reference| address::id_of(kind, reference)).transpose()
}

/// GeoJSON and `{"lat", "lon"}` are objects to REST, and all other notations text.
fn place(text: Option<String>, field: &str) -> Result<Value> {
    match text {
        Some(text) if text.starts_with('{') => {
            crate::engine::json::parse(&text, 16).map_err(|error| error.in_field(field))
        }
        text => Ok(json!(text)),
    }
}

/// An entry as it is being written. A replacement starts from what it was, and so keeps what SOAP cannot say.
struct Draft<'a> {
    call: &'a Call<'a>,
    id: Id,
    entry: Value,
    companion: Companion,
}

impl Draft<'_> {
    fn set(&mut self, stated: Value) {
        for (name, value) in stated.as_object().into_iter().flatten() {
            self.entry[name] = value.clone();
        }
    }

    /// An entry is written with at most one new consumer.
    async fn consumer(&mut self, reference: Part<'_>) -> Result<Id> {
        let (id, companion) = self.call.consumer(reference, false).await?;
        if companion.is_some() {
            if self.companion.is_some() {
                return Err(reference
                    .refusal("only one address may be an endpoint's own; create consumer entries for the others"));
            }
            self.companion = companion;
        }
        Ok(id)
    }

    /// The consumer that is told now, if a reference would only make another like it.
    async fn told_already(&self, reference: Part<'_>) -> Result<Option<Id>> {
        let Some(id) = self.entry["notify"].as_str().map(str::parse).transpose()? else { return Ok(None) };
        let endpoint = self.call.endpoint(address::endpoint(reference)?, false);
        let is_alike =
            self.call.read::<ConsumerForm>(&id).await.is_ok_and(|(consumer, _)| consumer["endpoint"] == endpoint);
        Ok(is_alike.then_some(id))
    }

    /// `own` is the entry's own address.
    async fn read_notification(&mut self, kind: Kind, fields: &mut Fields<'_>, own: Option<Part<'_>>) -> Result<()> {
        let is_asked = fields.optional("Notification")?;
        let elsewhere = fields.optional("NotificationReference")?;
        let told = match (elsewhere, own) {
            _ if !is_asked.map_or(Ok(elsewhere.is_some()), Part::flag)? => None,
            (None, _) if kind == Kind::Consumer => Some(self.id.clone()),
            (Some(reference), _) | (None, Some(reference)) => match self.told_already(reference).await? {
                Some(id) => Some(id),
                None => Some(self.consumer(reference).await?),
            },
            (None, None) => {
                return Err(self.call.body.refusal("`Notification` needs a `NotificationReference` to go to"));
            }
        };
        self.set(json!({"notify": told}));
        Ok(())
    }

    fn read_consumer(&mut self, fields: &mut Fields<'_>, own: Option<Part<'_>>) -> Result<()> {
        let endpoint = own.map(address::endpoint).transpose()?;
        // One that was written over REST keeps its format and its headers.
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

    fn read_source(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        // The use cases name the publisher by the second.
        let publisher = match fields.optional("PublisherEntryReference")? {
            None => fields.optional("DataSourceEntryReference")?,
            publisher => publisher,
        };
        let mut key = fields.all("Key").into_iter().map(Part::text).collect::<Result<Vec<_>>>()?;
        key.retain(|path| !path.is_empty());
        self.set(json!({
            "publisher": optional_id(Kind::Publisher, publisher)?,
            "vocabulary": optional_id(Kind::Vocabulary, fields.optional("VocabularyReference")?)?,
            "key": if key.len() > 1 { json!(key) } else { json!(key.first()) },
        }));
        Ok(())
    }

    async fn read_subscription(&mut self, fields: &mut Fields<'_>, constraints: Vec<Part<'_>>) -> Result<(), Fault> {
        let mut wishes = Wishes::default();
        fields.all("TopicExpression").into_iter().try_for_each(|part| wishes.add_topic(part))?;
        fields.all("DataConstraint").into_iter().try_for_each(|part| wishes.add_content(part, FILTER_DIALECT))?;
        let constraints = constraints.into_iter().chain(fields.all("DynamicConsumerConstraint"));
        constraints.into_iter().try_for_each(|part| wishes.add_producer(part, FILTER_DIALECT))?;
        self.set(wishes.fields(&self.call.app.replica.limits)?);

        let mut consumers = Vec::new();
        for holder in [fields.all("StaticConsumers"), fields.all("ConsumerEntryReference")].concat() {
            // The use cases put several addresses in one.
            let addresses: Vec<_> = holder.children().filter(|child| child.name() == "Address").collect();
            for reference in if addresses.len() > 1 { addresses } else { vec![holder] } {
                consumers.push(self.consumer(reference).await?);
            }
        }
        let sources = fields.all("DataSourceEntryReference").into_iter().map(|it| address::id_of(Kind::Source, it));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let select = fields.all("Selection");
        let select = select.into_iter().map(Part::text).collect::<Result<Vec<_>>>()?;
        self.set(json!({
            "consumers": if consumers.is_empty() { json!("*") } else { json!(consumers) },
            "subscriber": optional_id(Kind::Subscriber, fields.optional("SubscriberEntryReference")?)?,
            "vocabulary": optional_id(Kind::Vocabulary, fields.optional("VocabularyReference")?)?,
            "sources": (!sources.is_empty()).then_some(sources),
            "select": (!select.is_empty()).then_some(select),
            "area": place(fields.text("Area")?, "Area")?,
            "expires": termination(fields.optional("TerminationTime")?, UNACCEPTABLE_END)?,
            "compiled": null,
        }));
        Ok(())
    }

    async fn write<F: Form>(mut self, mut fields: Fields<'_>, target: Target) -> Outcome {
        let call = self.call;
        let (stem, name) = words(F::KIND);
        self.set(json!({
            "name": fields.text(&format!("{stem}Name"))?,
            "description": fields.text(&format!("{stem}Description"))?,
            "location": place(fields.text("Location")?, "Location")?,
        }));
        if !call.labels.is_empty() {
            self.set(json!({"label": call.label()?.to_marking()}));
        }
        let constraints = fields.all("PropertyConstraint");
        let has_an_address = matches!(F::KIND, Kind::Publisher | Kind::Subscriber | Kind::Consumer);
        let own = if has_an_address { fields.optional("WSEntityIdentifier")? } else { None };
        match F::KIND {
            Kind::Subscription => self.read_subscription(&mut fields, constraints).await?,
            kind => {
                self.set(json!({"constraint": constraint(constraints, &call.app.replica.limits)?}));
                match kind {
                    Kind::Consumer => self.read_consumer(&mut fields, own)?,
                    Kind::Source => self.read_source(&mut fields)?,
                    _ => self.set(json!({"address": own.map(address::address).transpose()?})),
                }
            }
        }
        self.read_notification(F::KIND, &mut fields, own).await?;
        fields.finish()?;
        call.app.registry.put_with_consumer(&call.caller, &target, form::<F>(self.entry)?, self.companion).await?;

        let mut content = reference(&format!("infod:{name}"), &F::KIND.url(call.public_url(), &self.id));
        if matches!(F::KIND, Kind::Source | Kind::Consumer | Kind::Subscription) {
            content += &call.reference("infod:ServiceReference", F::KIND, &self.id);
        }
        Ok(content.into())
    }
}

/// The id that the caller asks for.
pub fn identifier(fields: &mut Fields<'_>) -> Result<Option<Id>> {
    fields.text("Identifier")?.map(Id::try_from).transpose().map_err(|error| error.in_field("Identifier"))
}

pub async fn create<F: Form>(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let id = identifier(&mut fields)?.unwrap_or_else(Id::generate);
    let draft = Draft { call, id: id.clone(), entry: json!({}), companion: None };
    draft.write::<F>(fields, new_target(id)).await.map_err(Fault::in_general)
}

pub async fn replace<F: Form>(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let id = subject(call, F::KIND, &mut fields)?;
    let (entry, version) = call.read::<F>(&id).await?;
    let precondition = Precondition { if_match: Some(Versions::Listed(vec![version])), if_none_match: None };
    let target = Target { precondition, ..Target::new(id.clone()) };
    Draft { call, id, entry, companion: None }.write::<F>(fields, target).await.map_err(Fault::in_general)
}

pub async fn drop<F: Form>(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let target = Target { cascade: fields.flag("Cascade")?, ..Target::new(subject(call, F::KIND, &mut fields)?) };
    fields.finish()?;
    let in_own_words = |error: Error| error.with_cascade_spelled("Cascade");
    call.app.registry.delete::<F>(&call.caller, &target).await.map_err(in_own_words)?;
    Ok(Answer::default())
}
