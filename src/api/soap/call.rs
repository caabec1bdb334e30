//! What an operation is given and what it returns, with the helpers that many operations need.

use axum::http::HeaderMap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::address;
use super::element::Element;
use super::fault::Fault;
use crate::api::http::Services;
use crate::broker::registry::{Form, Precondition, Target, Versions};
use crate::engine::access::Principal;
use crate::engine::formats::soap;
use crate::model::forms::ConsumerForm;
use crate::model::{
    Content, EndpointReference, Error, ErrorKind, Id, Kind, Label, Marking, Position, Result, SoapOptions, SoapVersion,
};

/// One request whose envelope is open and whose caller is known.
pub struct Call<'a> {
    pub app: &'a Services,
    pub caller: Principal,
    pub version: SoapVersion,
    /// The entry that the request is addressed to, by its URL or by `wsa:To`.
    pub target: Option<(Kind, Id)>,
    /// The labels in the envelope. All of them apply.
    pub labels: Vec<Marking>,
    /// The operation's element, inside the SOAP Body.
    pub body: Element<'a>,
    /// The bytes of the whole request.
    pub content: &'a Content,
    pub headers: &'a HeaderMap,
}

/// What an operation answers.
#[derive(Default)]
pub struct ResponseBody {
    /// The XML inside the response's element.
    pub content: String,
    /// The label of what the content reveals. It goes in the response's header.
    pub label: Label,
}

/// What every operation returns.
pub type OperationResult = Result<ResponseBody, Fault>;

/// A consumer that is to be created in the same change as the entry that names it.
pub type NewConsumer = Option<(Id, ConsumerForm)>;

/// The consumer that an endpoint reference resolves to.
pub struct ResolvedConsumer {
    pub id: Id,
    /// The form from which it is to be created, if it does not exist yet.
    pub new_consumer: NewConsumer,
}

/// An entry in the JSON that REST shows to the caller.
pub struct EntryJson {
    pub fields: Value,
    pub version: Position,
}

impl From<String> for ResponseBody {
    fn from(content: String) -> Self {
        Self { content, label: Label::default() }
    }
}

/// Builds an entry's form from the JSON that REST would be sent. A field that is null counts as left out.
pub fn form_from_json<F: DeserializeOwned>(mut fields: Value) -> Result<F> {
    if let Value::Object(fields) = &mut fields {
        fields.retain(|_, value| !value.is_null());
    }
    serde_json::from_str(&fields.to_string())
        .map_err(|error| Error::invalid(crate::engine::json::message_without_position(&error)))
}

/// The target of a write that must create the entry, and not replace one.
pub fn new_target(id: Id) -> Target {
    Target { precondition: Precondition { if_match: None, if_none_match: Some(Versions::Any) }, ..Target::new(id) }
}

impl Call<'_> {
    pub fn public_url(&self) -> &str {
        &self.app.delivery.settings.public_url
    }

    /// Writes the element `name` as an endpoint reference to an entry's SOAP address.
    pub fn reference(&self, name: &str, kind: Kind, id: &Id) -> String {
        soap::reference(name, &soap::address_of(self.public_url(), kind, id))
    }

    /// Joins the envelope's labels into one.
    pub fn label(&self) -> Result<Label> {
        self.app.replica.cached().access.policy.parse_label_parts(&self.labels)
    }

    /// The id of the entry that the request is addressed to, which must exist and be of `kind`. Errors call the entry
    /// `what`, such as "pull point". The cached snapshot is recent enough, because admitting the caller has refreshed
    /// it.
    pub fn target_id(&self, kind: Kind, what: &str) -> Result<Id> {
        let detail = match &self.target {
            Some((found, id)) if *found == kind && self.app.replica.cached().meta(kind, id).is_some() => {
                return Ok(id.clone());
            }
            Some((found, id)) if *found == kind => format!("there is no {what} `{id}`"),
            _ => format!("{} goes to the address of a {what}", self.body.name()),
        };
        Err(Error::new(ErrorKind::NotFound, detail))
    }

    /// The entry of this gateway that an address names, or `None` if the address is someone else's. Gateways that share
    /// a database may have different URLs, so an address on another host counts if the caller owns such an entry here.
    pub async fn entry_at(&self, address: &str) -> Result<Option<(Kind, Id)>> {
        let Some((kind, id)) = address::intended_entry(address, self.public_url())? else { return Ok(None) };
        if address.strip_prefix(self.public_url()).is_some_and(|path| path.starts_with('/')) {
            return Ok(Some((kind, id)));
        }
        let snapshot = self.app.replica.fresh().await?;
        let is_soap = address.contains("/soap/");
        let is_here = snapshot.meta(kind, &id).is_some_and(|meta| meta.owner == *self.caller.name());
        Ok((is_here && (is_soap || kind != Kind::Consumer)).then_some((kind, id)))
    }

    /// Reads an entry on the caller's behalf.
    pub async fn read<F: Form>(&self, id: &Id) -> Result<EntryJson> {
        let entry = self.app.registry.get::<F>(&self.caller, id).await?;
        Ok(EntryJson { fields: json!(entry.value), version: entry.version })
    }

    /// The JSON for a consumer's `endpoint` that gets envelopes in this request's version of SOAP.
    pub fn endpoint(&self, to: EndpointReference, raw: bool) -> Value {
        let reference_parameters = Some(to.parameters).filter(|parameters| !parameters.is_empty());
        let options = SoapOptions { version: self.version, raw, reference_parameters };
        json!({"url": to.address, "format": "wsn", "soap": options})
    }

    /// Resolves a consumer reference. It names a consumer entry, or else it is an endpoint's own address, for which a
    /// transient consumer is prepared.
    pub async fn consumer(&self, reference: Element<'_>, raw: bool) -> Result<ResolvedConsumer> {
        let address = address::address(reference)?;
        match self.entry_at(&address).await? {
            Some((Kind::Consumer, id)) => Ok(ResolvedConsumer { id, new_consumer: None }),
            Some((kind, id)) => Err(reference.invalid(format!("it names the {kind} `{id}`, and not a consumer"))),
            None if let Ok(id) = address.parse() => Ok(ResolvedConsumer { id, new_consumer: None }),
            None => {
                let endpoint = self.endpoint(address::endpoint(reference)?, raw);
                let mut consumer: ConsumerForm =
                    form_from_json(json!({"endpoint": endpoint, "label": self.label()?.to_marking()}))?;
                consumer.is_transient = true;
                let id = Id::generate();
                Ok(ResolvedConsumer { id: id.clone(), new_consumer: Some((id, consumer)) })
            }
        }
    }
}
