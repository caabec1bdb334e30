//! Publishing, and asking for what was last published.

use super::call::{Answer, Call, Outcome, new_target};
use super::fault::Fault;
use super::part::Part;
use super::{address, call, in_proportion_to, topics};
use crate::api::rest::{Reservation, SMALL};
use crate::broker::ingest::{Admitted, Idempotency, NotifyMessage, Parameters, Publication, labels_in_xml};
use crate::engine::formats::markup::{element, standalone_xml};
use crate::engine::formats::records::cloud_events::EventPayload;
use crate::engine::formats::soap::{INFOD, RDF, WSNT};
use crate::engine::formats::{Format, footprint};
use crate::model::forms::SourceForm;
use crate::model::{Content, Error, ErrorKind, Id, Kind, Marking, Result};

pub const NO_CURRENT_MESSAGE: &str = "wsnt:NoCurrentMessageOnTopicFault";

/// What a `Notify` holds.
#[derive(Default)]
struct Contents {
    messages: Vec<NotifyMessage>,
    /// Those beside the messages, which hold of them all.
    labels: Vec<Marking>,
    /// Without repeats.
    producers: indexmap::IndexSet<Option<Producer>>,
    bytes: usize,
}

/// What a message's `ProducerReference` says.
#[derive(PartialEq, Eq, Hash)]
struct Producer {
    address: String,
    /// A gateway has written it, so the address is spelt right, and the message has its source's label with it.
    is_forwarded: bool,
}

impl Producer {
    fn of(reference: Part<'_>) -> Result<Self> {
        let mut metadata = reference.child("Metadata").into_iter().flat_map(Part::children);
        let is_forwarded = metadata.any(|part| (part.namespace(), part.name()) == (INFOD, "Delivery"));
        Ok(Self { address: address::address(reference)?, is_forwarded })
    }
}

/// More than a few could not be of one source.
const MAX_PRODUCERS: usize = 1000;

impl Contents {
    fn of(call: &Call<'_>) -> Result<Self, Fault> {
        let mut fields = call.body.fields();
        let mut contents = Self::default();
        let limits = &call.app.replica.limits;
        let holders = fields.all("NotificationMessage");
        for extension in fields.finish()? {
            contents.labels.extend(labels_in_xml(extension.0)?);
        }
        if holders.is_empty() {
            return Err(call.body.refusal("it lacks a `NotificationMessage`").into());
        }
        for (index, holder) in holders.iter().enumerate() {
            crate::engine::formats::records::check_batch_size(index, limits)?;
            contents.add(*holder, (holders.len() > 1).then(|| format!("message {}", index + 1)))?;
            if contents.bytes > 2 * limits.request_bytes || contents.producers.len() > MAX_PRODUCERS {
                let detail = "with their namespaces, the messages are larger than --max-request-bytes allows, or they name over 1,000 producers; send them in parts";
                return Err(Error::over_limit(detail).into());
            }
        }
        Ok(contents)
    }

    fn add(&mut self, holder: Part<'_>, place: Option<String>) -> Result<(), Fault> {
        let mut fields = holder.fields();
        let topic = fields.optional("Topic")?;
        let producer = fields.optional("ProducerReference")?;
        let subscription = fields.optional("SubscriptionReference")?;
        let message = fields.required("Message")?;
        let beside = fields.finish()?.into_iter().chain(topic).chain(producer).chain(subscription);
        let labels = beside.map(|part| labels_in_xml(part.0)).collect::<Result<Vec<_>>>()?.concat();
        let payload = match message.children().take(2).collect::<Vec<_>>()[..] {
            [payload] if message.own_text().is_empty() => payload,
            _ => return Err(message.refusal("it must hold one XML element, and no text beside that").into()),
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
                .map(Producer::of)
                .transpose()?,
        );
        self.messages.push(NotifyMessage {
            payload: EventPayload { content, time: None, labels, place },
            topic,
            root: (payload.namespace().to_owned(), payload.name().to_owned()),
        });
        Ok(())
    }
}

/// The one that the request is posted to, or that its messages name. They commit together, so there can be only one.
async fn named_source(call: &Call<'_>, contents: &Contents) -> Result<Option<Id>> {
    let posted_to = call.target.clone().filter(|(kind, _)| *kind == Kind::Source).map(|(_, id)| id);
    let mut sources = indexmap::IndexSet::<Option<Id>>::from_iter(posted_to.clone().map(Some));
    for producer in &contents.producers {
        let entry = match producer {
            // It is no URI, so it is meant as an id, even if it is misspelt.
            Some(Producer { address, .. }) if let Ok(id) = address.parse() => {
                let is_known = call.app.replica.fresh().await?.meta(Kind::Source, &id).is_some();
                (is_known || posted_to.is_none()).then_some((Kind::Source, id))
            }
            Some(Producer { address, is_forwarded }) => {
                let entry = call.entry_at(address).await?;
                if entry.is_none() && posted_to.is_none() && !is_forwarded {
                    address::check_foreign(address, call.public_url(), &*call.app.replica.fresh().await?)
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

async fn admit_to_implicit_source(Call { app, caller, .. }: &Call<'_>) -> Result<Admitted> {
    let id = caller.name().implicit_source(caller.is_vouched);
    match app.ingest.admit(caller.clone(), &id).await {
        Err(error) if error.kind == ErrorKind::NotFound => {}
        outcome => return outcome,
    }
    let description = "What its owner sends by Notify, naming no data source";
    let source: SourceForm = call::form(serde_json::json!({"description": description}))?;
    match app.registry.put(&app.replica.fresh().await?.access.admit(caller)?, &new_target(id.clone()), source).await {
        Err(error) if error.kind != ErrorKind::PreconditionFailed => Err(error),
        // Another request may have made it meanwhile.
        _ => app.ingest.admit(caller.clone(), &id).await,
    }
}

/// A client may sign in anew and number its envelope anew for each try, so of the header only the labels count.
fn idempotency(key: &[u8], call: &Call<'_>) -> Result<Idempotency> {
    let beside = serde_json::json!([call.target.as_ref().map(|(_, id)| id), call.labels]).to_string();
    Idempotency::new(key, [beside.as_bytes(), standalone_xml(call.body.0).as_bytes()])
}

pub async fn notify(call: &Call<'_>) -> Outcome {
    let to = match &call.target {
        None | Some((Kind::Source, _)) => None,
        Some((Kind::Consumer, id)) => {
            call.app.replica.fresh().await?;
            call.addressed(Kind::Consumer, "pull point")?;
            Some([id.clone()].into())
        }
        Some((kind, _)) => return Err(Error::invalid(format!("a {kind} takes no Notify; post it to /soap")).into()),
    };
    let contents = in_proportion_to(call.content.bytes.len(), || Contents::of(call))?;
    let mut share = call.app.load.share(Reservation::default());
    share.grow_to(contents.bytes.max(SMALL))?;
    // A larger envelope has waited for its memory already.
    if call.content.bytes.len() <= SMALL {
        let estimate = footprint::of_document(&call.content.bytes, Some(Format::Xml), contents.messages.len());
        share.reserve(estimate.max(SMALL)).await?;
    }
    let admitted = match named_source(call, &contents).await? {
        Some(id) => call.app.ingest.admit(call.caller.clone(), &id).await?,
        None => admit_to_implicit_source(call).await?,
    };
    let publication = Publication {
        content: call.content.clone(),
        parameters: Parameters { labels: [&call.labels[..], &contents.labels].concat(), ..Parameters::default() },
        idempotency: call.idempotency_key.map(|key| idempotency(key, call)).transpose()?,
        to,
        messages: contents.messages.into(),
        ..Publication::default()
    };
    call.app.ingest.publish(admitted, publication).await?;
    Ok(Answer::default())
}

pub async fn get_current_message(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let topic = topics::topic(fields.required("Topic")?)?;
    fields.finish()?;
    let source = call.target.as_ref().map(|_| call.addressed(Kind::Source, "data source")).transpose()?;
    let Some((content, label)) = call.app.queries.current_message(&call.caller, &topic, source.as_ref()).await? else {
        let error = Error::new(ErrorKind::NotFound, format!("the topic `{topic}` has no message for the caller"));
        return Err(Fault::named(NO_CURRENT_MESSAGE, error));
    };
    // The response's schema takes only elements that have a namespace, and not its own.
    let is_foreign = in_proportion_to(content.len(), || {
        crate::engine::formats::xml::parse(&content)
            .is_ok_and(|it| !["", WSNT].contains(&Part(it.root_element()).namespace()))
    });
    Ok(Answer { content: if is_foreign { content } else { element("infod:Payload", &content) }, label })
}
