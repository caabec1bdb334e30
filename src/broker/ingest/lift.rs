//! From what a publisher sent to routed events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use sha2::{Digest, Sha256};

use super::Idempotency;
use super::echoes::{self, KnownRow, KnownRows, RowDigest};
use super::embedded::{attached_labels, embedded_labels};
use super::identity::{check_empty_snapshot, key_of, replaced_by, version_of};
use super::parameters::Parameters;
use crate::engine::filter::PathRoot;
use crate::engine::formats::records::cloud_events::{self, EventPayload};
use crate::engine::formats::records::{self, Record, RowFormat, check_batch_size, locate_error};
use crate::engine::formats::{Format, RdfSyntax, inline_contexts, text};
use crate::engine::routing::{FanOutBudget, IncomingRecord, Member, RoutedEvent, Snapshot};
use crate::engine::schema::{RecordValidator, Vocabulary, csv_warnings, with_validator};
use crate::model::{
    Attachment, Audience, Content, Entry, Error, ErrorKind, Event, EventKind, Id, Kind, Label, Limits, Mode, Result,
    Source, Topic, VocabularyKind,
};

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
    pub mode: Mode,
    pub idempotency: Option<Idempotency>,
    /// The events, where `content` is a SOAP envelope.
    pub messages: Arc<[NotifyMessage]>,
    /// The payload of an information object, whose metadata is `content`.
    pub attachment: Option<Box<Attachment>>,
}

/// One XML payload of a `Notify`.
pub struct NotifyMessage {
    pub payload: EventPayload,
    pub topic: Option<Topic>,
    /// The namespace and the name of its root.
    pub root: (String, String),
}

/// How long a request's events took in two of the stages.
#[derive(Clone, Copy, Default)]
pub struct StageTimes {
    pub reasoning: Duration,
    pub matching: Duration,
}

/// What a request comes to.
#[derive(Default)]
pub struct Lifted {
    pub events: Vec<RoutedEvent>,
    /// The records that the source's last batch had too, in place of their events.
    pub repeats: Vec<IncomingRecord>,
    /// For the next batch.
    pub known_rows: KnownRows,
    pub warnings: Vec<String>,
    pub times: StageTimes,
    pub fan_out: FanOutBudget,
}

impl Lifted {
    pub fn count(&self) -> usize {
        self.events.len() + self.repeats.len()
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.events
            .iter()
            .filter_map(|routed| routed.event.subject.as_ref())
            .chain(self.repeats.iter().map(|it| &it.key))
    }

    /// At most one of the records with a key can be current, so the others would always be guessed wrong.
    fn forget_shared_keys(&mut self) {
        let mut keys = HashSet::new();
        let shared: HashSet<_> = self.keys().filter(|key| !keys.insert(*key)).cloned().collect();
        drop(keys);
        self.known_rows.retain(|_, echo| !shared.contains(&echo.key));
    }
}

/// With `earlier`, the records that are among them are not read again.
pub fn lift(
    publication: &Publication,
    source: &Entry<Member<Source>>,
    snapshot: &Snapshot,
    earlier: Option<&KnownRows>,
    limits: &Limits,
) -> Result<Lifted> {
    let content = text::with_source_charset(publication.content.clone(), source.spec.charset.as_deref())?;
    let carried = match &publication.cloud_event {
        _ if !publication.messages.is_empty() => Vec::new(),
        headers if !content.bytes.is_empty() && Format::of(&content.media_type)? == Format::CloudEvents => {
            cloud_events::read_structured(&content, headers.as_ref(), limits)?
        }
        Some(attributes) => vec![cloud_events::read_binary(attributes, content)?],
        None => vec![EventPayload { content, time: None, labels: Vec::new(), place: None }],
    };
    check_sight(source, snapshot)?;
    let stated = [publication.parameters.labels.clone(), attached_labels(publication, limits)?].concat();
    let label = snapshot.access.policy.parse_label_parts(&stated)?;
    let readership = match (&publication.announcement, &publication.to) {
        (Some(constraint), _) => snapshot
            .visible_to(snapshot.access.entry_reader(&source.meta))
            .announcement_readership(source, constraint.clone(), limits)?,
        (None, to) => to.clone().map_or(Audience::All, Audience::Consumers),
    };
    let mut batch = Batch {
        publication,
        readership,
        label: label.clone(),
        source,
        snapshot,
        limits,
        earlier: earlier.filter(|_| !snapshot.has_pattern_on(source)),
        lifted: Lifted::default(),
        notifications: 0,
        topic: publication.parameters.topic.clone(),
        vocabulary: source.spec.vocabulary.clone(),
    };
    with_validator(source.spec.vocabulary.as_ref().and_then(|id| snapshot.vocabulary(id)), |accept| {
        carried.iter().try_for_each(|carried| {
            batch.read(carried, accept).map_err(|error| locate_error(carried.place.as_deref(), error))
        })
    })?;
    for NotifyMessage { payload: carried, topic, root } in &*publication.messages {
        let (vocabulary, of_root) = vocabulary_of((&root.0, &root.1), source, snapshot);
        batch.label = snapshot.join_labels(&label, &of_root);
        (batch.topic, batch.vocabulary) = (topic.clone(), vocabulary.map(|vocabulary| vocabulary.id.clone()));
        with_validator(vocabulary, |accept| batch.read(carried, accept))
            .map_err(|error| locate_error(carried.place.as_deref(), error))?;
    }
    if publication.attachment.is_some()
        && !matches!(&batch.lifted.events[..], [only] if matches!(Format::of(&only.event.content.media_type), Ok(Format::Json | Format::Rdf(_))))
    {
        return Err(Error::invalid(
            "the part `metadata` must be one record or one RDF document; give it a Content-Type such as application/json",
        ));
    }
    if !batch.lifted.known_rows.is_empty() {
        batch.lifted.forget_shared_keys();
    }
    Ok(batch.lifted)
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
    let having: Vec<_> = snapshot.vocabularies.iter_after(None).filter(|entry| is_its_own(&entry.spec)).collect();
    let label = snapshot.join_vocabulary_labels(&Label::default(), having.iter().map(|entry| &entry.meta.id));
    // A keyed source reads all its records alike, and a wrapper's vocabulary is not that of what it holds.
    let is_free = source.spec.key.is_none() && source.spec.records.is_none();
    let seen = having
        .into_iter()
        .filter(|entry| is_free && snapshot.access.entry_reader(&source.meta).passes(&entry.meta.label));
    (seen.min_by_key(|entry| entry.meta.key).map(|entry| &*entry.spec), label)
}

/// What is derived from a party gives it away. Leaving it out instead could leave out a label.
fn check_sight(source: &Entry<Member<Source>>, snapshot: &Snapshot) -> Result<()> {
    let seen = snapshot.visible_to(snapshot.access.entry_reader(&source.meta));
    for (parameter, expression) in &source.spec.plan.derive {
        let publisher = source.spec.publisher.iter().filter(|_| expression.paths.mentions(PathRoot::Publisher));
        let vocabularies = expression.paths.property_vocabularies().map(|id| (Kind::Vocabulary, id));
        let itself = (expression.paths.mentions(PathRoot::Source) && snapshot.reads_attested_properties(&source.spec))
            .then(|| (Kind::Source, source.meta.id.clone()));
        for (kind, id) in publisher.map(|id| (Kind::Publisher, id.clone())).chain(vocabularies).chain(itself) {
            seen.require_visible(kind, &id).map_err(|error| error.in_field(parameter.field()))?;
        }
    }
    Ok(())
}

struct Batch<'a> {
    publication: &'a Publication,
    readership: Audience,
    /// That of the request.
    label: Label,
    source: &'a Entry<Member<Source>>,
    snapshot: &'a Snapshot,
    limits: &'a Limits,
    earlier: Option<&'a KnownRows>,
    lifted: Lifted,
    notifications: usize,
    /// This and the next are those of what is read next.
    topic: Option<Topic>,
    vocabulary: Option<Id>,
}

/// What one event is made of.
#[derive(Default)]
struct Item {
    content: Content,
    record: Option<Record>,
    original: Option<Content>,
    print: Option<RowDigest>,
}

impl Batch<'_> {
    fn read(&mut self, carried: &EventPayload, accept: &RecordValidator<'_>) -> Result<()> {
        let content = &carried.content;
        let format = Format::of(&content.media_type)?;
        if content.bytes.is_empty() {
            return Err(Error::unreadable("the request has no body; send the event as the body"));
        }
        let stated = [carried.labels.clone(), embedded_labels(content, format, self.limits)?].concat();
        let label = self.snapshot.join_labels(&self.label, &self.snapshot.access.policy.parse_label_parts(&stated)?);
        let csv = self.source.spec.csv.unwrap_or_default();
        let rows = match &self.source.spec.plan.records {
            Some(path) => records::read_at_path(content, format, path, self.limits, &mut self.lifted.warnings)?,
            None => records::read(content, format, csv, self.limits)?,
        };
        let Some(mut rows) = rows else {
            self.check_other(content, format)?;
            let item = match inline_contexts(content, self.snapshot.json_ld_contexts(), self.limits.nesting)? {
                Some(whole) => Item { content: whole, original: Some(content.clone()), ..Item::default() },
                None => Item { content: content.clone(), ..Item::default() },
            };
            return self.add(carried, &label, item);
        };
        if let Some(key) = &self.source.spec.plan.key {
            let paths = key.iter().chain(&self.source.spec.plan.replaces);
            records::keep_verbatim(&mut rows, paths.map(|path| path.join(".")));
        }
        if format == Format::Csv && self.lifted.warnings.is_empty() {
            let vocabulary = self.vocabulary.as_ref().and_then(|id| self.snapshot.vocabulary(id));
            // A remark tells of the vocabulary's fields, which its publisher may no longer see.
            let is_seen = self.vocabulary.iter().all(|id| {
                self.snapshot
                    .visible_to(self.snapshot.access.entry_reader(&self.source.meta))
                    .require_visible(Kind::Vocabulary, id)
                    .is_ok()
            });
            if is_seen {
                self.lifted.warnings = csv_warnings(&rows, vocabulary.map(|vocabulary| &vocabulary.outline));
            }
            if vocabulary.is_none() {
                self.lifted.warnings.extend(self.snapshot.miscased_columns(&rows, &self.source.spec.plan));
            }
        }
        let is_emptying = rows.is_empty() && self.publication.is_snapshot;
        if let Some(key) = self.source.spec.plan.key.as_ref().filter(|_| is_emptying) {
            check_empty_snapshot(content, format, csv, key)?;
        }
        let request =
            rows.first().filter(|row| row.place.is_some()).and_then(|_| self.request_print(carried, format, &label));
        rows.into_iter().try_for_each(|mut row| {
            let place = row.place.take();
            let print = request.as_ref().map(|request| echoes::row_digest(request, &row)).transpose()?;
            if let Some((print, echo)) = print.and_then(|print| self.earlier?.get_key_value(&print)) {
                check_batch_size(self.lifted.count(), self.limits)?;
                self.lifted.repeats.push(echo.received_now()?);
                self.lifted.known_rows.insert(*print, Arc::clone(echo));
                return Ok(());
            }
            // XML cannot be made again from its record, so it is always kept.
            let original = match (&place, &row.format) {
                (None, _) => (format == Format::Xml || self.snapshot.wants_originals()).then(|| content.clone()),
                (Some(_), RowFormat::Xml(text)) => Some(Content::new("application/xml", text.to_string())),
                (Some(_), _) => None,
            };
            let added = accept(row).and_then(|record| {
                let mut json = Vec::with_capacity(if place.is_none() { content.bytes.len() } else { 128 });
                serde_json::to_writer(&mut json, &record).map_err(Error::internal)?;
                let original =
                    original.filter(|original| original.bytes != json || original.media_type != "application/json");
                self.add(
                    carried,
                    &label,
                    Item { content: Content::new("application/json", json), record: Some(record), original, print },
                )
            });
            added.map_err(|error| locate_error(place.as_deref(), error))
        })
    }

    /// All beside a row that bears on its event, if the same of both always come to the same.
    fn request_print(&self, carried: &EventPayload, format: Format, label: &Label) -> Option<Sha256> {
        let Parameters { time, area, lifetime, quality, .. } = &self.publication.parameters;
        let is_timeless = self.source.spec.plan.derive.iter().all(|(_, expression)| !expression.paths.uses_now());
        self.earlier.filter(|_| is_timeless && self.publication.attachment.is_none())?;
        let area = area.as_ref().map(ToString::to_string);
        let topic = self.topic.as_ref().map(Topic::as_str);
        let all = (format, time.or(carried.time), area, lifetime, quality, topic, label.json());
        Some(Sha256::new_with_prefix(format!("{all:?}")))
    }

    /// Whether what is no record may go through the source.
    fn check_other(&self, content: &Content, format: Format) -> Result<()> {
        let records = "application/json, application/xml or text/csv";
        let problem = match (format, &self.source.spec.details) {
            (Format::Form, _) => format!(
                "is what curl sends when it is not told what the body is; set the Content-Type, such as to {records}, or to text/turtle"
            ),
            (Format::CloudEvents, _) => "cannot be a CloudEvent's data".to_owned(),
            (_, Source { vocabulary: Some(_), .. } | Source { key: Some(_), .. } | Source { records: Some(_), .. }) => {
                format!(
                    "is no record, and a source with a vocabulary, a key or `records` takes only those; send {records}"
                )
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
        carried: &EventPayload,
        label: &Label,
        Item { content, record, original, print }: Item,
    ) -> Result<()> {
        let Self { publication, source, snapshot, limits, .. } = *self;
        check_batch_size(self.lifted.count(), limits)?;
        let mut event = Event::new(EventKind::Published, &source.meta.id, &source.meta.owner, content);
        (event.original, event.vocabulary, event.attachment) =
            (original, self.vocabulary.clone(), publication.attachment.clone());
        (event.audience, event.quality) = (self.readership.clone(), publication.parameters.quality.clone());
        event.mode = publication.mode;
        let started = Instant::now();
        let mut understood = snapshot.parse_and_reason(&event, record, limits)?;
        self.lifted.times.reasoning += started.elapsed();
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
        parameters.derive(
            &source.spec,
            understood.record.as_ref(),
            &snapshot.situation_at_source(source, &understood, event.received),
            limits,
        )?;
        parameters.apply(&mut event)?;
        // The quality is part of the graph.
        if parameters.quality != event.quality {
            event.quality.clone_from(&parameters.quality);
            understood = snapshot.parse_and_reason(&event, None, limits)?;
        }
        if publication.announcement.is_some() && event.area.is_none() {
            return Err(Error::invalid("`announce`: an announcement is for those in its `area`, and it has none"));
        }
        let policy = &snapshot.access.policy;
        let derived = policy.parse_label_parts(&parameters.labels).map_err(|error| error.in_field("derive"))?;
        event.label = policy.join(label, &derived);
        event.label = snapshot.event_label(&event, Some(&understood));
        policy.check_rules(&event.label).map_err(|error| error.within("the event's label"))?;
        if source.spec.key.is_some() && !policy.covers(&snapshot.source_event_label(source), &event.label) {
            return Err(Error::invalid(
                "the event's label would raise that of its source, and a keyed source has one label for all its records; label the source, or use one for each label",
            ));
        }
        let keyed = source.spec.plan.key.as_ref().zip(understood.record.as_ref());
        event.subject = keyed.map(|(key, record)| key_of(record, key)).transpose()?;
        let digest = keyed.map(|(_, record)| version_of(record, &event)).unwrap_or_default();
        if let Some((path, (key, record))) = source.spec.plan.replaces.as_ref().zip(keyed) {
            event.replaces = replaced_by(record, path, key)?;
        }
        if let Some((print, key)) = print.zip(event.subject.as_ref()) {
            let echo = KnownRow {
                key: key.clone(),
                digest: digest.clone(),
                time: parameters.time,
                lifetime: parameters.lifetime,
            };
            self.lifted.known_rows.insert(print, echo.into());
        }

        let mut routed = RoutedEvent::new(event, Some(understood));
        (routed.is_time_stated, routed.digest) = (parameters.time.is_some(), digest);
        let started = Instant::now();
        // A snapshot cannot be sent in parts, so its notifications have no limit, and are not made just to be counted.
        if !(publication.is_snapshot && self.lifted.fan_out.is_deferred()) {
            snapshot.route(&mut routed, limits)?;
        }
        self.lifted.times.matching += started.elapsed();
        if self.lifted.events.len() >= RoutedEvent::MAX_GRAPHS_KEPT {
            routed.free_graphs();
        }
        self.notifications += routed.notifications.len();
        if !self.lifted.events.is_empty() && !publication.is_snapshot && self.notifications > limits.batch_notifications
        {
            let most = limits.batch_notifications;
            return Err(Error::over_limit(format!(
                "the batch makes more than {most} notifications (--max-batch-notifications); send it in parts"
            )));
        }
        self.lifted.fan_out.reserve(&mut routed);
        self.lifted.events.push(routed);
        Ok(())
    }
}
