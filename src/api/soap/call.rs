//! One request, once its caller is known, with what many operations need.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::address;
use super::fault::Fault;
use super::part::Part;
use crate::api::rest::Services;
use crate::broker::registry::{Form, Precondition, Target, Versions};
use crate::engine::access::Principal;
use crate::engine::formats::soap;
use crate::model::forms::ConsumerForm;
use crate::model::{
    Content, EndpointReference, Error, ErrorKind, Id, Kind, Label, Marking, Position, Result, SoapOptions, SoapVersion,
};

pub struct Call<'a> {
    pub app: &'a Services,
    pub caller: Principal,
    pub version: SoapVersion,
    /// The entry that it is addressed to.
    pub target: Option<(Kind, Id)>,
    /// Those in the envelope. All of them hold.
    pub labels: Vec<Marking>,
    pub body: Part<'a>,
    /// The whole request.
    pub content: &'a Content,
    pub idempotency_key: Option<&'a [u8]>,
}

/// The content of a response's element, and the label of what that tells.
#[derive(Default)]
pub struct Answer {
    pub content: String,
    pub label: Label,
}

pub type Outcome = Result<Answer, Fault>;

/// A consumer that is made together with the entry that names it.
pub type Companion = Option<(Id, ConsumerForm)>;

impl From<String> for Answer {
    fn from(content: String) -> Self {
        Self { content, label: Label::default() }
    }
}

/// An entry's form, from the JSON that REST would be sent. Null stands for a field that is left out.
pub fn form<F: DeserializeOwned>(mut fields: Value) -> Result<F> {
    if let Value::Object(fields) = &mut fields {
        fields.retain(|_, value| !value.is_null());
    }
    serde_json::from_str(&fields.to_string())
        .map_err(|error| Error::invalid(crate::engine::json::message_without_position(&error)))
}

/// For an entry that must not exist yet.
pub fn new_target(id: Id) -> Target {
    Target { precondition: Precondition { if_match: None, if_none_match: Some(Versions::Any) }, ..Target::new(id) }
}

impl Call<'_> {
    pub fn public_url(&self) -> &str {
        &self.app.delivery.settings.public_url
    }

    /// An endpoint reference to where an entry takes SOAP requests.
    pub fn reference(&self, name: &str, kind: Kind, id: &Id) -> String {
        soap::reference(name, &soap::address_of(self.public_url(), kind, id))
    }

    /// The label of the envelope.
    pub fn label(&self) -> Result<Label> {
        self.app.replica.cached().access.policy.parse_label_parts(&self.labels)
    }

    /// The entry that it is addressed to, which is `what` to the caller. The snapshot is fresh since they were admitted.
    pub fn addressed(&self, kind: Kind, what: &str) -> Result<Id> {
        let detail = match &self.target {
            Some((found, id)) if *found == kind && self.app.replica.cached().meta(kind, id).is_some() => {
                return Ok(id.clone());
            }
            Some((found, id)) if *found == kind => format!("there is no {what} `{id}`"),
            _ => format!("{} goes to the address of a {what}", self.body.name()),
        };
        Err(Error::new(ErrorKind::NotFound, detail))
    }

    /// The entry at an address that may also be someone else's. Gateways that share a database may differ in their URLs.
    pub async fn entry_at(&self, address: &str) -> Result<Option<(Kind, Id)>> {
        let Some((kind, id)) = address::intended(address, self.public_url())? else { return Ok(None) };
        if address.strip_prefix(self.public_url()).is_some_and(|path| path.starts_with('/')) {
            return Ok(Some((kind, id)));
        }
        let snapshot = self.app.replica.fresh().await?;
        let is_soap = address.contains("/soap/");
        let is_here = snapshot.meta(kind, &id).is_some_and(|meta| meta.owner == *self.caller.name());
        Ok((is_here && (is_soap || kind != Kind::Consumer)).then_some((kind, id)))
    }

    /// An entry as REST shows it to the caller, with its version.
    pub async fn read<F: Form>(&self, id: &Id) -> Result<(Value, Position)> {
        let entry = self.app.registry.get::<F>(&self.caller, id).await?;
        Ok((json!(entry.value), entry.version))
    }

    /// A consumer's `endpoint`, which gets envelopes in this request's version.
    pub fn endpoint(&self, to: EndpointReference, raw: bool) -> Value {
        let reference_parameters = Some(to.parameters).filter(|parameters| !parameters.is_empty());
        let options = SoapOptions { version: self.version, raw, reference_parameters };
        json!({"url": to.address, "format": "wsn", "soap": options})
    }

    /// The consumer that a reference stands for: an entry, or else a transient one that is to be made.
    pub async fn consumer(&self, reference: Part<'_>, raw: bool) -> Result<(Id, Companion)> {
        let address = address::address(reference)?;
        match self.entry_at(&address).await? {
            Some((Kind::Consumer, id)) => Ok((id, None)),
            Some((kind, id)) => Err(reference.refusal(format!("it names the {kind} `{id}`, and not a consumer"))),
            None if let Ok(id) = address.parse() => Ok((id, None)),
            None => {
                let endpoint = self.endpoint(address::endpoint(reference)?, raw);
                let mut consumer: ConsumerForm =
                    form(json!({"endpoint": endpoint, "label": self.label()?.to_marking()}))?;
                consumer.is_transient = true;
                let id = Id::generate();
                Ok((id.clone(), Some((id, consumer))))
            }
        }
    }
}
