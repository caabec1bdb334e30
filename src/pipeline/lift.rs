//! From what a publisher sent to routed events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::Idempotency;
use super::parameters::{Parameters, key_of};
use crate::filter::Root;
use crate::formats::records::cloud_events::{self, Carried};
use crate::formats::records::{self, Record, blame, check_count};
use crate::formats::{Format, RdfSyntax, stanag, text, xml};
use crate::model::{
    Attachment, Content, Entry, Error, ErrorKind, Event, EventKind, Id, Kind, Label, Limits, Marking, Readership,
    Result, Source, Topic, VocabularyKind,
};
use crate::routing::{Member, Routed, Snapshot};
use crate::vocabulary::{Acceptor, Vocabulary, accepting};

#[derive(Clone, Default)]
pub struct Publication {
    pub content: Content,
    /// The attributes of a CloudEvent in binary mode.
    pub cloud_event: Option<Record>,
    pub parameters: Parameters,
    /// The consumers that get it, in place of those of subscriptions.
    pub to: Option<Arc<[Id]>>,
    /// It goes to all in its area instead, as far as this constraint allows.
    pub announcement: Option<Option<String>>,
    /// The batch is all that the keyed source now holds.
    pub is_snapshot: bool,
    pub idempotency: Option<Idempotency>,
    /// The events, where `content` is a SOAP envelope.
    pub messages: Arc<[Message]>,
    /// The payload of an information object, whose metadata is `content`.
    pub attachment: Option<Box<Attachment>>,
}

/// One XML payload of a `Notify`.
pub struct Message {
    pub carried: Carried,
    pub topic: Option<Topic>,
    /// The namespace and the name of its root.
    pub root: (String, String),
}

/// How long a request's events took in two of the stages.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub reasoning: Duration,
    pub matching: Duration,
}

pub fn lift(
    publication: &Publication,
    source: &Entry<Member<Source>>,
    snapshot: &Snapshot,
    limits: &Limits,
) -> Result<(Vec<Routed>, Effort)> {
    let content = publication.content.clone();
    let carried = match &publication.cloud_event {
        _ if !publication.messages.is_empty() => Vec::new(),
        _ if !content.bytes.is_empty() && Format::of(&content.media_type)? == Format::CloudEvents => {
            cloud_events::structured(&content, limits)?
        }
        Some(attributes) => vec![cloud_events::binary(attributes, content)?],
        None => vec![Carried { content, time: None, labels: Vec::new(), place: None }],
    };
    check_sight(source, snapshot)?;
    let label = snapshot.access.policy.understand_all(&publication.parameters.labels)?;
    let readership = match (&publication.announcement, &publication.to) {
        (Some(constraint), _) => {
            snapshot.seen_by(snapshot.access.behind(&source.stamp)).announcement(source, constraint.clone(), limits)?
        }
        (None, to) => to.clone().map_or(Readership::All, Readership::Consumers),
    };
    let mut batch = Batch {
        publication,
        readership,
        label: label.clone(),
        source,
        snapshot,
        limits,
        events: Vec::new(),
        notifications: 0,
        effort: Effort::default(),
        topic: publication.parameters.topic.clone(),
        vocabulary: source.spec.vocabulary.clone(),
    };
    accepting(source.spec.vocabulary.as_ref().and_then(|id| snapshot.vocabulary(id)), |accept| {
        carried
            .iter()
            .try_for_each(|carried| batch.read(carried, accept).map_err(|error| blame(carried.place.as_deref(), error)))
    })?;
    for Message { carried, topic, root } in &*publication.messages {
        let (vocabulary, of_root) = vocabulary_of((&root.0, &root.1), source, snapshot);
        batch.label = snapshot.join(&label, &of_root);
        (batch.topic, batch.vocabulary) = (topic.clone(), vocabulary.map(|vocabulary| vocabulary.id.clone()));
        accepting(vocabulary, |accept| batch.read(carried, accept))
            .map_err(|error| blame(carried.place.as_deref(), error))?;
    }
    if publication.attachment.is_some()
        && !matches!(&batch.events[..], [only] if matches!(Format::of(&only.event.content.media_type), Ok(Format::Json | Format::Rdf(_))))
    {
        return Err(Error::invalid(
            "the part `metadata` must be one record or one RDF document; give it a Content-Type such as application/json",
        ));
    }
    Ok((batch.events, batch.effort))
}

/// That of the source, or else the oldest that its owner sees which has this root; and the label of all that have it.
fn vocabulary_of<'a>(
    root: (&str, &str),
    source: &'a Entry<Member<Source>>,
    snapshot: &'a Snapshot,
) -> (Option<&'a Vocabulary>, Label) {
    if let Some(id) = &source.spec.vocabulary {
        return (snapshot.vocabulary(id), Label::default());
    }
    let has_it = |vocabulary: &Vocabulary| vocabulary.spec.kind == VocabularyKind::Data && vocabulary.has_root(root);
    // One that imports another has its roots too.
    let is_its_own = |vocabulary: &Vocabulary| {
        has_it(vocabulary) && !vocabulary.spec.imports.keys().filter_map(|id| snapshot.vocabulary(id)).any(has_it)
    };
    let having: Vec<_> = snapshot.vocabularies.after(None).filter(|entry| is_its_own(&entry.spec)).collect();
    let label = snapshot.with_vocabularies(&Label::default(), having.iter().map(|entry| &entry.stamp.id));
    // A keyed source reads all its records alike.
    let seen = having
        .into_iter()
        .filter(|entry| source.spec.key.is_none() && snapshot.access.behind(&source.stamp).passes(&entry.stamp.label));
    (seen.min_by_key(|entry| entry.stamp.key).map(|entry| &*entry.spec), label)
}

/// What is derived from a party gives it away. Leaving it out instead could leave out a label.
fn check_sight(source: &Entry<Member<Source>>, snapshot: &Snapshot) -> Result<()> {
    let seen = snapshot.seen_by(snapshot.access.behind(&source.stamp));
    for (parameter, expression) in &source.spec.plan.derive {
        let publisher = source.spec.publisher.iter().filter(|_| expression.paths.mentions(Root::Publisher));
        let vocabularies = expression.paths.property_vocabularies().map(|id| (Kind::Vocabulary, id));
        let itself = (expression.paths.mentions(Root::Source) && snapshot.reads_attested(&source.spec))
            .then(|| (Kind::Source, source.stamp.id.clone()));
        for (kind, id) in publisher.map(|id| (Kind::Publisher, id.clone())).chain(vocabularies).chain(itself) {
            seen.require(kind, &id).map_err(|error| error.in_field(parameter.field()))?;
        }
    }
    Ok(())
}

/// The STANAG 4774 labels that an XML document holds.
fn embedded_labels(content: &Content, format: Format, limits: &Limits) -> Result<Vec<Marking>> {
    if !matches!(format, Format::Xml | Format::Rdf(RdfSyntax::RdfXml)) {
        return Ok(Vec::new());
    }
    let text = text::decode(content)?;
    // A namespace may also be spelt with references.
    if !["4774", "4778", "onfidentialityLabel", "&#", "<!ENTITY"].iter().any(|mark| text.contains(mark)) {
        return Ok(Vec::new());
    }
    stanag::labels_in(xml::parse(&xml::checked(&text, limits.nesting)?)?.root())
}

struct Batch<'a> {
    publication: &'a Publication,
    readership: Readership,
    /// That of the request.
    label: Label,
    source: &'a Entry<Member<Source>>,
    snapshot: &'a Snapshot,
    limits: &'a Limits,
    events: Vec<Routed>,
    notifications: usize,
    effort: Effort,
    /// This and the next are those of what is read next.
    topic: Option<Topic>,
    vocabulary: Option<Id>,
}

impl Batch<'_> {
    fn read(&mut self, carried: &Carried, accept: &Acceptor<'_>) -> Result<()> {
        let content = &carried.content;
        let format = Format::of(&content.media_type)?;
        if content.bytes.is_empty() {
            return Err(Error::unreadable("the request has no body; send the event as the body"));
        }
        let stated = [carried.labels.clone(), embedded_labels(content, format, self.limits)?].concat();
        let label = self.snapshot.join(&self.label, &self.snapshot.access.policy.understand_all(&stated)?);
        let Some(rows) = records::read(content, format, self.limits)? else {
            self.check_other(content, format)?;
            return self.add(carried, &label, content.clone(), None, None);
        };
        // XML cannot be made again from its record, so it is always kept.
        let is_kept = format == Format::Xml || self.snapshot.wants_originals();
        let original = Some(content).filter(|_| is_kept && matches!(&rows[..], [only] if only.place.is_none()));
        rows.into_iter().try_for_each(|mut row| {
            let place = row.place.take();
            let added = accept(row).and_then(|record| {
                let mut json = Vec::with_capacity(if place.is_none() { content.bytes.len() } else { 128 });
                serde_json::to_writer(&mut json, &record).map_err(Error::internal)?;
                let original = original
                    .filter(|original| original.bytes != json || original.media_type != "application/json")
                    .cloned();
                self.add(carried, &label, Content::new("application/json", json), Some(record), original)
            });
            added.map_err(|error| blame(place.as_deref(), error))
        })
    }

    /// Whether what is no record may go through the source.
    fn check_other(&self, content: &Content, format: Format) -> Result<()> {
        let records = "application/json, application/xml or text/csv";
        let problem = match (format, &self.source.spec.details) {
            (Format::Form, _) => format!(
                "is what curl sends when it is not told what the body is; set the Content-Type, such as to {records}, or to text/turtle"
            ),
            (Format::CloudEvents, _) => "cannot be a CloudEvent's data".to_owned(),
            (_, Source { vocabulary: Some(_), .. } | Source { key: Some(_), .. }) => {
                format!("is no record, and a source with a vocabulary or a key takes only those; send {records}")
            }
            (Format::OtherRdf, _) => {
                format!("is an RDF syntax that the gateway does not read; send {}", RdfSyntax::MEDIA_TYPES)
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::UnsupportedMedia, format!("`{}` {problem}", content.media_type)))
    }

    fn add(
        &mut self,
        carried: &Carried,
        label: &Label,
        content: Content,
        record: Option<Record>,
        original: Option<Content>,
    ) -> Result<()> {
        let Self { publication, source, snapshot, limits, .. } = *self;
        check_count(self.events.len(), limits)?;
        let mut event = Event::new(EventKind::Published, &source.stamp.id, &source.stamp.owner, content);
        (event.original, event.vocabulary, event.attachment) =
            (original, self.vocabulary.clone(), publication.attachment.clone());
        (event.readership, event.quality) = (self.readership.clone(), publication.parameters.quality.clone());
        let started = Instant::now();
        let mut understood = snapshot.understand(&event, record, limits)?;
        self.effort.reasoning += started.elapsed();
        let Parameters { time, ref area, lifetime, priority, .. } = publication.parameters;
        let mut parameters = Parameters {
            time: time.or(carried.time),
            area: area.clone(),
            lifetime,
            priority,
            topic: self.topic.clone(),
            quality: event.quality.clone(),
            labels: Vec::new(),
        };
        parameters.derive(&source.spec, &snapshot.at_source(source, &understood, event.received), limits)?;
        parameters.apply(&mut event)?;
        // The quality is part of the graph.
        if parameters.quality != event.quality {
            event.quality.clone_from(&parameters.quality);
            understood = snapshot.understand(&event, None, limits)?;
        }
        if publication.announcement.is_some() && event.area.is_none() {
            return Err(Error::invalid("`announce`: an announcement is for those in its `area`, and it has none"));
        }
        let policy = &snapshot.access.policy;
        let derived = policy.understand_all(&parameters.labels).map_err(|error| error.in_field("derive"))?;
        event.label = policy.join(label, &derived);
        event.label = snapshot.label_event(&event, Some(&understood));
        if source.spec.key.is_some() && !policy.covers(&snapshot.flow_label(source), &event.label) {
            return Err(Error::invalid(
                "the event's label would raise that of its source, and a keyed source has one label for all its records; label the source, or use one for each label",
            ));
        }
        let keyed = source.spec.plan.key.as_ref().zip(understood.record.as_ref());
        event.subject = keyed.map(|(path, record)| key_of(record, path)).transpose()?;
        let digest = keyed.map(|(_, record)| {
            let attached = event
                .attachment
                .as_ref()
                .and_then(|it| it.bytes.as_ref())
                .map(|bytes| crate::model::hex(&Sha256::digest(bytes)));
            // Under another label a record is for other readers, and so is news.
            let beside = [
                event.area.as_deref(),
                event.topic.as_ref().map(Topic::as_str),
                Some(event.label.json()).filter(|_| !event.label.is_empty()),
                attached.as_deref(),
            ];
            let quality = (!event.quality.is_empty()).then(|| serde_json::json!(event.quality).to_string());
            beside
                .into_iter()
                .chain([quality.as_deref()])
                .flatten()
                .fold(records::digest(record), |so_far, text| so_far + &records::digest(&text.into()))
        });

        let mut routed = Routed::new(event, Some(understood));
        (routed.is_time_stated, routed.digest) = (parameters.time.is_some(), digest.unwrap_or_default());
        let started = Instant::now();
        snapshot.route(&mut routed, limits)?;
        self.effort.matching += started.elapsed();
        if self.events.len() >= Routed::MOST_GRAPHS_KEPT {
            routed.let_go();
        }
        self.notifications += routed.notifications.len();
        if !self.events.is_empty() && self.notifications > limits.batch_notifications {
            let most = limits.batch_notifications;
            return Err(Error::over_limit(format!(
                "the batch makes more than {most} notifications (--max-batch-notifications); send it in parts"
            )));
        }
        self.events.push(routed);
        Ok(())
    }
}
