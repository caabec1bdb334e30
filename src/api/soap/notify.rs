//! The operations Notify, which publishes, and GetCurrentMessage, which returns the last message on a topic.

use super::blocking::block_if_large;
use super::call::{Call, OperationResult, ResponseBody, new_target};
use super::element::Element;
use super::fault::Fault;
use super::fault_names::NO_CURRENT_MESSAGE;
use super::{address, call, topics};
use crate::api::http::load::{SMALL_BODY_BYTES, WorkReservation};
use crate::api::http::trace_context;
use crate::broker::ingest::{Admitted, Idempotency, NotifyMessage, Parameters, Publication, labels_in_xml};
use crate::engine::formats::markup::{element, standalone_xml};
use crate::engine::formats::records::cloud_events::EventPayload;
use crate::engine::formats::soap::{INFOD, RDF, WSNT};
use crate::engine::formats::{Format, footprint};
use crate::model::forms::SourceForm;
use crate::model::{Content, Error, ErrorKind, Id, Kind, Marking, Result};

/// The messages of one `Notify`, and what applies to all of them.
#[derive(Default)]
struct NotifyContents {
    messages: Vec<NotifyMessage>,
    /// The labels that are outside any one message, and so apply to all of them.
    labels: Vec<Marking>,
    /// The distinct producers that the messages name. `None` is for messages that name no producer.
    producers: indexmap::IndexSet<Option<Producer>>,
    /// The size of the messages once each has its own copy of the namespaces that it inherits.
    bytes: usize,
}

/// What a message's `ProducerReference` says.
#[derive(PartialEq, Eq, Hash)]
struct Producer {
    address: String,
    /// Whether another gateway wrote the reference. If so, the address is not a typing mistake, and the message already
    /// carries its source's label.
    is_forwarded: bool,
}

impl Producer {
    fn parse(reference: Element<'_>) -> Result<Self> {
        let mut metadata = reference.child("Metadata").into_iter().flat_map(Element::children);
        let is_forwarded = metadata.any(|element| (element.namespace(), element.name()) == (INFOD, "Delivery"));
        Ok(Self { address: address::address(reference)?, is_forwarded })
    }
}

/// All the producers of one `Notify` must resolve to one source, so a real request names only a few.
const MAX_PRODUCERS: usize = 1000;

impl NotifyContents {
    fn parse(call: &Call<'_>) -> Result<Self, Fault> {
        let mut fields = call.body.fields();
        let mut contents = Self::default();
        let limits = &call.app.replica.limits;
        let notifications = fields.all("NotificationMessage");
        for extension in fields.finish()? {
            contents.labels.extend(labels_in_xml(extension.0)?);
        }
        if notifications.is_empty() {
            return Err(call.body.invalid("it lacks a `NotificationMessage`").into());
        }
        for (index, notification) in notifications.iter().enumerate() {
            crate::engine::formats::records::check_batch_size(index, limits)?;
            contents.add(*notification, (notifications.len() > 1).then(|| format!("message {}", index + 1)))?;
            if contents.bytes > 2 * limits.request_bytes || contents.producers.len() > MAX_PRODUCERS {
                let detail = "with their namespaces, the messages are larger than --max-request-bytes allows, or they name over 1,000 producers; send them in parts";
                return Err(Error::over_limit(detail).into());
            }
        }
        Ok(contents)
    }

    /// Reads one `NotificationMessage`. `place` names it in errors, if there are several.
    fn add(&mut self, notification: Element<'_>, place: Option<String>) -> Result<(), Fault> {
        let mut fields = notification.fields();
        let topic = fields.optional("Topic")?;
        let producer = fields.optional("ProducerReference")?;
        let subscription = fields.optional("SubscriptionReference")?;
        let message = fields.required("Message")?;
        let siblings = fields.finish()?.into_iter().chain(topic).chain(producer).chain(subscription);
        let labels = siblings.map(|element| labels_in_xml(element.0)).collect::<Result<Vec<_>>>()?.concat();
        let payload = match message.children().take(2).collect::<Vec<_>>()[..] {
            [payload] if message.own_text().is_empty() => payload,
            _ => return Err(message.invalid("it must hold one XML element, and no text beside that").into()),
        };
        let is_rdf = (payload.namespace(), payload.name()) == (RDF, "RDF");
        let content =
            Content::new(if is_rdf { "application/rdf+xml" } else { "application/xml" }, standalone_xml(payload.0));
        let topic = topic.map(topics::topic).transpose()?;
        self.bytes +=
            content.bytes.len() + payload.namespace().len() + topic.as_ref().map_or(0, |it| it.as_str().len());
        self.producers.insert(
            producer
                .filter(|it| it.children().next().is_some() || !it.own_text().is_empty())
                .map(Producer::parse)
                .transpose()?,
        );
        self.messages.push(NotifyMessage {
            payload: EventPayload { content, labels, place, ..EventPayload::default() },
            topic,
            root: (payload.namespace().to_owned(), payload.name().to_owned()),
        });
        Ok(())
    }
}

/// The data source that the request is posted to, or that its messages name. The messages commit together, so there can
/// be only one. Returns `None` if they name no source of this gateway.
async fn named_source(call: &Call<'_>, contents: &NotifyContents) -> Result<Option<Id>> {
    let posted_to = call.target.clone().filter(|(kind, _)| *kind == Kind::Source).map(|(_, id)| id);
    let mut sources = indexmap::IndexSet::<Option<Id>>::from_iter(posted_to.clone().map(Some));
    for producer in &contents.producers {
        let entry = match producer {
            // The address is not a URI, so it is meant as an id, even if it is misspelt.
            Some(Producer { address, .. }) if let Ok(id) = address.parse() => {
                let is_known = call.app.replica.fresh().await?.meta(Kind::Source, &id).is_some();
                (is_known || posted_to.is_none()).then_some((Kind::Source, id))
            }
            Some(Producer { address, is_forwarded }) => {
                let entry = call.entry_at(address).await?;
                if entry.is_none() && posted_to.is_none() && !is_forwarded {
                    address::check_not_a_misspelt_source(address, call.public_url(), &*call.app.replica.fresh().await?)
                        .map_err(|error| error.in_field("ProducerReference"))?;
                }
                entry
            }
            None => None,
        };
        sources.insert(match entry {
            Some((Kind::Source, id)) => Some(id),
            // Going through the implicit source instead would leave out its constraint and its label.
            Some((kind, id)) => {
                return Err(Error::invalid(format!(
                    "`ProducerReference`: it names the {kind} `{id}`; name a data source"
                )));
            }
            None => posted_to.clone(),
        });
    }
    match sources.len() {
        1 => Ok(sources.pop().flatten()),
        _ => Err(Error::invalid("the messages of one Notify must all be of one data source; send one for each")),
    }
}

/// Admits the caller to their implicit source, which takes the messages that name no other. It is created on first use.
async fn admit_to_implicit_source(Call { app, caller, .. }: &Call<'_>) -> Result<Admitted> {
    let id = caller.name().implicit_source(caller.is_vouched);
    match app.ingest.admit(caller.clone(), &id).await {
        Err(error) if error.kind == ErrorKind::NotFound => {}
        outcome => return outcome,
    }
    let description = "What its owner sends by Notify, naming no data source";
    let source: SourceForm = call::form_from_json(serde_json::json!({"description": description}))?;
    match app.registry.put(&app.replica.fresh().await?.access.admit(caller)?, &new_target(id.clone()), source).await {
        Err(error) if error.kind != ErrorKind::PreconditionFailed => Err(error),
        // Another request may have made it meanwhile.
        _ => app.ingest.admit(caller.clone(), &id).await,
    }
}

/// Pairs an `Idempotency-Key` with the request's target, labels and body. The rest of the header is left out, because a
/// client may send new credentials and a new message id with each retry.
fn idempotency(key: &[u8], call: &Call<'_>) -> Result<Idempotency> {
    let request_details = serde_json::json!([call.target.as_ref().map(|(_, id)| id), call.labels]).to_string();
    Idempotency::new(key, [request_details.as_bytes(), standalone_xml(call.body.0).as_bytes()])
}

/// Publishes the messages. If they are posted to a pull point, they go to that consumer alone.
pub async fn notify(call: &Call<'_>) -> OperationResult {
    let to = match &call.target {
        None | Some((Kind::Source, _)) => None,
        Some((Kind::Consumer, id)) => {
            call.app.replica.fresh().await?;
            call.target_id(Kind::Consumer, "pull point")?;
            Some([id.clone()].into())
        }
        Some((kind, _)) => return Err(Error::invalid(format!("a {kind} takes no Notify; post it to /soap")).into()),
    };
    let contents = block_if_large(call.content.bytes.len(), || NotifyContents::parse(call))?;
    let mut share = call.app.load.share(WorkReservation::default());
    share.grow_to(contents.bytes.max(SMALL_BODY_BYTES))?;
    // A larger envelope reserved its working memory when its body was read.
    if call.content.bytes.len() <= SMALL_BODY_BYTES {
        let estimate = footprint::of_document(&call.content.bytes, Some(Format::Xml), contents.messages.len());
        share.reserve(estimate.max(SMALL_BODY_BYTES)).await?;
    }
    let admitted = match named_source(call, &contents).await? {
        Some(id) => call.app.ingest.admit(call.caller.clone(), &id).await?,
        None => admit_to_implicit_source(call).await?,
    };
    let publication = Publication {
        content: call.content.clone(),
        parameters: Parameters { labels: [&call.labels[..], &contents.labels].concat(), ..Parameters::default() },
        idempotency: call.headers.get("idempotency-key").map(|key| idempotency(key.as_bytes(), call)).transpose()?,
        to,
        attributes: trace_context(call.headers),
        messages: contents.messages.into(),
        ..Publication::default()
    };
    call.app.ingest.publish(admitted, publication).await?;
    Ok(ResponseBody::default())
}

pub async fn get_current_message(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let topic = topics::topic(fields.required("Topic")?)?;
    fields.finish()?;
    let source = call.target.as_ref().map(|_| call.target_id(Kind::Source, "data source")).transpose()?;
    let Some((content, label)) = call.app.queries.current_message(&call.caller, &topic, source.as_ref()).await? else {
        let error = Error::new(ErrorKind::NotFound, format!("the topic `{topic}` has no message for the caller"));
        return Err(Fault::named(NO_CURRENT_MESSAGE, error));
    };
    // The response's schema allows only elements of another namespace than its own, so any other payload is wrapped.
    let is_foreign = block_if_large(content.len(), || {
        crate::engine::formats::xml::parse(&content)
            .is_ok_and(|it| !["", WSNT].contains(&Element(it.root_element()).namespace()))
    });
    Ok(ResponseBody { content: if is_foreign { content } else { element("infod:Payload", &content) }, label })
}
