//! Turns a publication into routed events.
//!
//! [`lift`] unwraps any CloudEvents or SOAP messages, and works out the label and the audience that all its events
//! share. The [`builder`] then takes each payload through parsing, validation, reasoning, labelling and matching.
//!
//! It is a pure function of the publication and a snapshot, with no I/O and no lock. `explain` and the benchmarks use
//! it too.

mod builder;
mod duplicates;

use std::time::Duration;

use hashbrown::HashSet;
use smallvec::SmallVec;

use self::builder::EventBuilder;
use self::duplicates::LiftedCloudEvent;
use super::embedded_labels::attached_labels;
use super::publication::{NotifyMessage, Publication};
use super::row_cache::KnownRows;
use crate::engine::filter::PathRoot;
use crate::engine::formats::records::cloud_events::{self, EventPayload};
use crate::engine::formats::records::locate_error;
use crate::engine::formats::{Format, text};
use crate::engine::routing::{FanOutBudget, IncomingRecord, Member, RoutedEvent, Snapshot};
use crate::engine::schema::{Vocabulary, with_validator};
use crate::model::{Attributes, Audience, Entry, Error, Kind, Label, Limits, Result, Source, VocabularyKind};

/// How long a request's events took in two of the stages.
#[derive(Clone, Copy, Default)]
pub struct StageTimes {
    pub reasoning: Duration,
    pub matching: Duration,
}

/// A request's events, ready for their commit.
#[derive(Default)]
pub struct Lifted {
    pub events: Vec<RoutedEvent>,
    /// The rows that were in the source's last batch too. They were skipped, and have no events.
    pub repeats: Vec<IncomingRecord>,
    /// This batch's rows, for the row cache.
    pub known_rows: KnownRows,
    /// If the request is made of CloudEvents, which events each has made.
    pub cloud_events: Vec<LiftedCloudEvent>,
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

    /// Keeps rows that share a key out of the cache. Only one of them can be current, so a hit on the others would
    /// always be wrong.
    fn forget_shared_keys(&mut self) {
        let mut keys = HashSet::new();
        let shared: HashSet<_> = self.keys().filter(|key| !keys.insert(*key)).cloned().collect();
        drop(keys);
        self.known_rows.retain(|_, known_row| !shared.contains(&known_row.key));
    }
}

/// Parses a publication into events, and reasons over, labels and routes each. One bad event refuses them all.
///
/// Rows that are among the `known` ones are not reasoned over again, and become [`Lifted::repeats`].
pub fn lift(
    publication: &Publication,
    source: &Entry<Member<Source>>,
    snapshot: &Snapshot,
    known: Option<&KnownRows>,
    limits: &Limits,
) -> Result<Lifted> {
    let content = text::with_source_charset(publication.content.clone(), source.spec.charset.as_deref())?;
    let payload: SmallVec<[EventPayload; 1]> = match &publication.cloud_event {
        _ if !publication.messages.is_empty() => SmallVec::new(),
        headers if !content.bytes.is_empty() && Format::of(&content.media_type)? == Format::CloudEvents => {
            cloud_events::read_structured(&content, headers.as_ref(), limits)?.into()
        }
        Some(attributes) => [cloud_events::read_binary(attributes, content)?].into(),
        None => [EventPayload { content, ..EventPayload::default() }].into(),
    };
    check_derive_visibility(source, snapshot)?;
    let attached = attached_labels(publication, limits)?;
    let label = snapshot.access.policy.parse_label_parts(publication.parameters.labels.iter().chain(&attached))?;
    let audience = match (&publication.announcement, &publication.to) {
        (Some(constraint), _) => snapshot
            .visible_to(snapshot.access.entry_reader(&source.meta))
            .announcement_audience(source, constraint.clone(), limits)?,
        (None, to) => to.clone().map_or(Audience::All, Audience::Consumers),
    };
    let mut batch = EventBuilder {
        publication,
        audience,
        label: label.clone(),
        source,
        snapshot,
        limits,
        // A CloudEvent is told from its repeats by the events that it makes, so its rows are never skipped.
        known: known
            .filter(|_| !snapshot.has_reader_of_repeats(source) && payload.iter().all(|it| it.attributes.is_empty())),
        lifted: Lifted { events: Vec::with_capacity(1), ..Lifted::default() },
        notifications: 0,
        attributes: Attributes::default(),
        topic: publication.parameters.topic.clone(),
        vocabulary: source.spec.vocabulary.clone(),
    };
    with_validator(source.spec.vocabulary.as_ref().and_then(|id| snapshot.vocabulary(id)), |validate| {
        payload.iter().try_for_each(|payload| {
            let start = batch.lifted.events.len();
            batch.read(payload, validate).map_err(|error| locate_error(payload.place.as_deref(), error))?;
            batch.lifted.note_cloud_event(payload, start..batch.lifted.events.len(), publication, source.meta.key);
            Ok(())
        })
    })?;
    for NotifyMessage { payload, topic, root } in &*publication.messages {
        let (vocabulary, of_root) = vocabulary_of((&root.0, &root.1), source, snapshot);
        batch.label = snapshot.join_labels(&label, &of_root);
        batch.topic = topic.clone();
        batch.vocabulary = vocabulary.map(|vocabulary| vocabulary.id.clone());
        with_validator(vocabulary, |validate| batch.read(payload, validate))
            .map_err(|error| locate_error(payload.place.as_deref(), error))?;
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

/// The vocabulary of a SOAP message: the source's, or else the oldest with this root element that the source's owner
/// may see. The label is the join of those of all vocabularies with this root.
fn vocabulary_of<'a>(
    root: (&str, &str),
    source: &'a Entry<Member<Source>>,
    snapshot: &'a Snapshot,
) -> (Option<&'a Vocabulary>, Label) {
    if let Some(id) = &source.spec.vocabulary {
        return (snapshot.vocabulary(id), Label::default());
    }
    let has_it = |vocabulary: &Vocabulary| vocabulary.spec.kind == VocabularyKind::Data && vocabulary.has_root(root);
    // A vocabulary also has the root elements of those that it imports. Only the one that declares the root counts.
    let is_its_own = |vocabulary: &Vocabulary| {
        has_it(vocabulary) && !vocabulary.spec.imports.keys().filter_map(|id| snapshot.vocabulary(id)).any(has_it)
    };
    let having: Vec<_> = snapshot.vocabularies.iter_after(None).filter(|entry| is_its_own(&entry.spec)).collect();
    let label = snapshot.join_vocabulary_labels(&Label::default(), having.iter().map(|entry| &entry.meta.id));
    // No vocabulary is chosen for a keyed source, whose records must all be read alike. Nor is one chosen for a source
    // with a `records` path, where the root element is only a wrapper round the records.
    let may_choose = source.spec.key.is_none() && source.spec.records.is_none();
    let visible = having
        .into_iter()
        .filter(|entry| may_choose && snapshot.access.entry_reader(&source.meta).passes(&entry.meta.label));
    (visible.min_by_key(|entry| entry.meta.key).map(|entry| &*entry.spec), label)
}

/// Refuses a source whose `derive` reads an entry that its owner may no longer see, as the result would reveal that
/// entry. Skipping the expression instead could leave the event without a label.
fn check_derive_visibility(source: &Entry<Member<Source>>, snapshot: &Snapshot) -> Result<()> {
    for (parameter, expression) in &source.spec.plan.derive {
        let visible = snapshot.visible_to(snapshot.access.entry_reader(&source.meta));
        let publisher = source.spec.publisher.iter().filter(|_| expression.paths.mentions(PathRoot::Publisher));
        let vocabularies = expression.paths.property_vocabularies().map(|id| (Kind::Vocabulary, id));
        let itself = (expression.paths.mentions(PathRoot::Source) && snapshot.reads_attested_properties(&source.spec))
            .then(|| (Kind::Source, source.meta.id.clone()));
        for (kind, id) in publisher.map(|id| (Kind::Publisher, id.clone())).chain(vocabularies).chain(itself) {
            visible.require_visible(kind, &id).map_err(|error| error.in_field(parameter.field()))?;
        }
    }
    Ok(())
}
