//! Makes the events of one request, one payload and one row at a time.

use std::sync::Arc;
use std::time::Instant;

use sha2::{Digest, Sha256};

use super::Lifted;
use crate::broker::ingest::embedded_labels::embedded_labels;
use crate::broker::ingest::parameters::Parameters;
use crate::broker::ingest::publication::Publication;
use crate::broker::ingest::record_keys::{check_empty_snapshot, key_of, replaced_by, version_of};
use crate::broker::ingest::row_cache::{self, KnownRow, KnownRows, RowDigest};
use crate::engine::budget::stop_if_unwanted;
use crate::engine::formats::records::cloud_events::EventPayload;
use crate::engine::formats::records::{
    self, Record, RowFormat, ScannedBody, ScannedRecord, check_batch_size, locate_error, row_place,
};
use crate::engine::formats::{Format, RdfSyntax, inline_contexts, max_expanded_bytes};
use crate::engine::routing::{Member, RoutedEvent, Snapshot};
use crate::engine::schema::{RecordValidator, csv_warnings};
use crate::model::{
    Attributes, Audience, Content, Entry, Error, ErrorKind, Event, EventKind, Id, Kind, Label, Limits, Result, Source,
    Topic,
};

/// What all events of a request share, and the events so far.
pub struct EventBuilder<'a> {
    pub publication: &'a Publication,
    pub audience: Audience,
    /// The label that the request states.
    pub label: Label,
    pub source: &'a Entry<Member<Source>>,
    pub snapshot: &'a Snapshot,
    pub limits: &'a Limits,
    pub known: Option<&'a KnownRows>,
    pub lifted: Lifted,
    pub notifications: usize,
    /// Those of the payload that is being read.
    pub attributes: Attributes,
    /// The topic and the vocabulary of the next payload. They differ between the messages of a SOAP request.
    pub topic: Option<Topic>,
    pub vocabulary: Option<Id>,
}

/// What one event is made of.
#[derive(Default)]
struct EventContent {
    content: Content,
    /// The record, if it has been parsed into a tree.
    record: Option<Record>,
    /// The record, if it has only been scanned.
    scanned: Option<ScannedRecord>,
    original: Option<Content>,
    row_digest: Option<RowDigest>,
}

/// Whether a payload differs from its record's JSON, so that the record cannot stand in for it.
fn differs(original: &Content, json: &[u8]) -> bool {
    original.bytes != json || original.media_type != "application/json"
}

impl EventBuilder<'_> {
    /// Adds the events of one payload: one for each record, or one for anything else.
    pub fn read(&mut self, payload: &EventPayload, validate: &RecordValidator<'_>) -> Result<()> {
        self.attributes = payload.attributes.carried_by(&self.publication.attributes);
        let mut content = &payload.content;
        let mut format = Format::of(&content.media_type)?;
        let no_body = || Error::unreadable("the request has no body; send the event as the body");
        // Protobuf writes nothing for a message of only defaults. As a snapshot, that could be a failed download.
        if content.bytes.is_empty() && (self.publication.is_snapshot || !content.media_type.contains("protobuf")) {
            return Err(no_body());
        }
        let plan = &self.source.spec.plan;
        let decoded;
        if format == Format::Opaque
            && let Some(vocabulary) = self.vocabulary.as_ref().and_then(|id| self.snapshot.vocabulary(id))
            && let Some(json) = vocabulary.decode(content, plan.records.as_deref())?
        {
            decoded = json;
            content = &decoded;
            format = Format::Json;
        }
        if content.bytes.is_empty() {
            return Err(no_body());
        }
        let needs_tree = self.vocabulary.is_some() || plan.records.is_some() || plan.key.is_some();
        let scanned = if needs_tree { None } else { records::scan_body(content, format, self.limits) };
        // The scanner declines JSON that may carry labels.
        let embedded = if scanned.is_some() { Vec::new() } else { embedded_labels(content, format, self.limits)? };
        let stated = self.snapshot.access.policy.parse_label_parts(payload.labels.iter().chain(&embedded))?;
        let label = self.snapshot.join_labels(&self.label, &stated);
        if let Some(body) = scanned {
            return self.add_scanned(payload, &label, body);
        }
        let csv = self.source.spec.csv.unwrap_or_default();
        let rows = match &self.source.spec.plan.records {
            Some(path) => records::read_at_path(content, format, path, self.limits, &mut self.lifted.warnings)?,
            None => records::read(content, format, csv, self.limits)?,
        };
        let Some(mut rows) = rows else {
            self.check_non_record(content, format)?;
            let of_readers = self.snapshot.join_labels(&label, &self.snapshot.source_event_label(self.source));
            let item = match inline_contexts(
                content,
                self.snapshot.json_ld_contexts(&of_readers, Some(&self.source.meta)),
                self.limits.nesting,
            )? {
                Some(whole) => {
                    EventContent { content: whole, original: Some(content.clone()), ..EventContent::default() }
                }
                None => EventContent { content: content.clone(), ..EventContent::default() },
            };
            return self.add(payload, &label, item);
        };
        if let Some(key) = &self.source.spec.plan.key {
            let paths = key.iter().chain(&self.source.spec.plan.replaces);
            records::keep_verbatim(&mut rows, paths.map(|path| path.join(".")));
        }
        if format == Format::Csv && self.lifted.warnings.is_empty() {
            let vocabulary = self.vocabulary.as_ref().and_then(|id| self.snapshot.vocabulary(id));
            // A warning names the vocabulary's fields, and the publisher may have lost the right to see those.
            let is_visible = self.vocabulary.iter().all(|id| {
                self.snapshot
                    .visible_to(self.snapshot.access.entry_reader(&self.source.meta))
                    .require_visible(Kind::Vocabulary, id)
                    .is_ok()
            });
            if is_visible {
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
            rows.first().filter(|row| row.place.is_some()).and_then(|_| self.request_digest(payload, format, &label));
        rows.into_iter().try_for_each(|mut row| {
            let place = row.place.take();
            let row_digest = request.as_ref().map(|request| row_cache::row_digest(request, &row)).transpose()?;
            if let Some((row_digest, known_row)) =
                row_digest.and_then(|row_digest| self.known?.get_key_value(&row_digest))
            {
                check_batch_size(self.lifted.count(), self.limits)?;
                self.lifted.repeats.push(known_row.received_now()?);
                self.lifted.known_rows.insert(*row_digest, Arc::clone(known_row));
                return Ok(());
            }
            // XML cannot be made again from its record, so it is always kept.
            let original = match (&place, &row.format) {
                (None, _) => {
                    (format == Format::Xml || self.snapshot.wants_originals()).then(|| payload.content.clone())
                }
                (Some(_), RowFormat::Xml(text)) => Some(Content::new("application/xml", text.to_string())),
                (Some(_), _) => None,
            };
            let added = validate(row).and_then(|record| {
                let mut json = Vec::with_capacity(if place.is_none() { content.bytes.len() } else { 128 });
                serde_json::to_writer(&mut json, &record).map_err(Error::internal)?;
                let original = original.filter(|original| differs(original, &json));
                self.add(
                    payload,
                    &label,
                    EventContent {
                        content: Content::new("application/json", json),
                        record: Some(record),
                        scanned: None,
                        original,
                        row_digest,
                    },
                )
            });
            added.map_err(|error| locate_error(place.as_deref(), error))
        })
    }

    /// Adds the events of JSON records that need no validation and have no key.
    fn add_scanned(&mut self, payload: &EventPayload, label: &Label, body: ScannedBody) -> Result<()> {
        let content_of = |record: ScannedRecord| EventContent {
            content: Content::new("application/json", record.json().clone()),
            scanned: Some(record),
            ..EventContent::default()
        };
        match body {
            ScannedBody::One(record) => {
                let is_kept = self.snapshot.wants_originals() && differs(&payload.content, record.json());
                let original = is_kept.then(|| payload.content.clone());
                self.add(payload, label, EventContent { original, ..content_of(record) })
            }
            ScannedBody::Batch(records) => {
                self.lifted.events.reserve(records.len());
                (1..).zip(records).try_for_each(|(number, record)| {
                    self.add(payload, label, content_of(record)).map_err(|error| error.within(row_place(number)))
                })
            }
        }
    }

    /// A digest of everything in the request that affects a row's event. `None` if equal rows may give different
    /// events.
    fn request_digest(&self, payload: &EventPayload, format: Format, label: &Label) -> Option<Sha256> {
        let Parameters { time, area, lifetime, quality, .. } = &self.publication.parameters;
        let reads_only_row =
            self.source.spec.plan.derive.iter().all(|(_, it)| !it.paths.uses_now() && !it.paths.uses_attributes());
        self.known.filter(|_| reads_only_row && self.publication.attachment.is_none())?;
        let area = area.as_ref().map(ToString::to_string);
        let topic = self.topic.as_ref().map(Topic::as_str);
        // What a source derives may depend on any fact of the knowledge.
        let facts = self.source.spec.derive.as_ref().map(|_| self.snapshot.knowledge_positions.facts);
        let all = (format, time.or(payload.time), area, lifetime, quality, topic, label.json(), facts);
        Some(Sha256::new_with_prefix(format!("{all:?}")))
    }

    /// Checks that the source takes a payload that holds no records, such as RDF or a picture.
    fn check_non_record(&self, content: &Content, format: Format) -> Result<()> {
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

    /// Reasons over one event, derives its parameters, labels it, and routes it.
    fn add(
        &mut self,
        payload: &EventPayload,
        label: &Label,
        EventContent { content, record, scanned, original, row_digest }: EventContent,
    ) -> Result<()> {
        let Self { publication, source, snapshot, limits, .. } = *self;
        stop_if_unwanted();
        check_batch_size(self.lifted.count(), limits)?;
        let mut event = Event::new(EventKind::Published, &source.meta.id, &source.meta.owner, content);
        if let Some(seed) = publication.id_seed {
            event.id = Id::derived(seed, self.lifted.events.len());
        }
        event.original = original;
        // Each record of a payload is stored with all its attributes.
        if self.attributes.bytes() * self.lifted.events.len() > max_expanded_bytes(publication.content.bytes.len()) {
            return Err(Error::over_limit("the attributes, once for each record, are out of proportion to the data"));
        }
        event.attributes = self.attributes.clone();
        event.vocabulary = self.vocabulary.clone();
        event.attachment = publication.attachment.clone();
        event.audience = self.audience.clone();
        event.quality = publication.parameters.quality.clone();
        event.mode = publication.mode;
        let mut reasoned = match scanned.and_then(|scanned| snapshot.read_in_place(&event, scanned, limits)) {
            Some(in_place) => in_place,
            None => {
                let started = Instant::now();
                let reasoned = snapshot.parse_and_reason(&event, record, limits)?;
                self.lifted.times.reasoning += started.elapsed();
                reasoned
            }
        };
        let Parameters { time, ref area, lifetime, priority, .. } = publication.parameters;
        let mut parameters = Parameters {
            time: time.or(payload.time),
            area: area.clone(),
            lifetime,
            priority,
            topic: self.topic.clone(),
            quality: event.quality.clone(),
            labels: Vec::new(),
        };
        if !source.spec.plan.derive.is_empty() {
            let [for_labels, for_others] = snapshot.labels_for_deriving(source).map(|labels| {
                (!labels.is_empty())
                    .then(|| snapshot.reason_under(&snapshot.knowledge.view(&labels), &event, limits))
                    .transpose()
            });
            let views = [for_labels?, for_others?];
            let contexts = views
                .each_ref()
                .map(|own| snapshot.eval_context_at_source(source, own.as_ref().unwrap_or(&reasoned), event.received));
            parameters.derive(&source.spec, || reasoned.record(), &contexts, limits)?;
        }
        parameters.apply(&mut event)?;
        // The quality is part of the graph.
        if parameters.quality != event.quality {
            event.quality.clone_from(&parameters.quality);
            reasoned = snapshot.parse_and_reason(&event, None, limits)?;
        }
        if publication.announcement.is_some() && event.area.is_none() {
            return Err(Error::invalid("`announce`: an announcement is for those in its `area`, and it has none"));
        }
        let policy = &snapshot.access.policy;
        let derived = policy.parse_label_parts(&parameters.labels).map_err(|error| error.in_field("derive"))?;
        event.label = policy.join(label, &derived);
        event.label = snapshot.event_label(&event, Some(&reasoned));
        policy.check_rules(&event.label).map_err(|error| error.within("the event's label"))?;
        if source.spec.key.is_some() && !policy.covers(&snapshot.source_event_label(source), &event.label) {
            return Err(Error::invalid(
                "the event's label would raise that of its source, and a keyed source has one label for all its records; label the source, or use one for each label",
            ));
        }
        let keyed = source.spec.plan.key.as_ref().and_then(|key| Some((key, reasoned.record()?)));
        event.subject = keyed.map(|(key, record)| key_of(record, key)).transpose()?;
        let digest = keyed.map(|(_, record)| version_of(record, &event)).unwrap_or_default();
        if let Some((path, (key, record))) = source.spec.plan.replaces.as_ref().zip(keyed) {
            event.replaces = replaced_by(record, path, key)?;
        }
        if let Some((row_digest, key)) = row_digest.zip(event.subject.as_ref()) {
            let known_row = KnownRow {
                key: key.clone(),
                digest: digest.clone(),
                time: parameters.time,
                lifetime: parameters.lifetime,
            };
            self.lifted.known_rows.insert(row_digest, known_row.into());
        }

        let mut routed = RoutedEvent::new(event, Some(reasoned));
        routed.is_time_stated = parameters.time.is_some();
        routed.digest = digest;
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
            let max = limits.batch_notifications;
            return Err(Error::over_limit(format!(
                "the batch makes more than {max} notifications (--max-batch-notifications); send it in parts"
            )));
        }
        self.lifted.fan_out.reserve(&mut routed);
        self.lifted.events.push(routed);
        Ok(())
    }
}
