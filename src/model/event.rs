//! Events, with their content, their priority and their audience.

use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Ancestor, Attributes, Error, Id, Kind, Label, Lineage, Mode, Owner, PeerProvenance, Profile, Quality, Timestamp,
    Topic, excerpt,
};

const PROFILE_PREFIX: &str = "application/json; profile=\"urn:infod:vocabulary:";

/// Bytes with their media type.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Content {
    pub media_type: String,
    pub bytes: Bytes,
}

impl Content {
    pub fn new(media_type: impl Into<String>, bytes: impl Into<Bytes>) -> Self {
        Self { media_type: media_type.into(), bytes: bytes.into() }
    }

    /// What a removal shows in place of a record that has been recalled.
    pub fn empty_record() -> Self {
        Self::new("application/json", "{}")
    }

    pub fn json(value: &serde_json::Value) -> Self {
        Self::new("application/json", value.to_string())
    }

    /// A record in a vocabulary, which its media type names as its profile (RFC 6906).
    pub fn record_in(vocabulary: &Id, record: &serde_json::Value) -> Self {
        Self::new(format!("{PROFILE_PREFIX}{vocabulary}\""), record.to_string())
    }

    /// Undoes what [`Self::record_in`] has added, and returns the vocabulary.
    pub fn take_vocabulary(&mut self) -> Option<Id> {
        let vocabulary = self.media_type.strip_prefix(PROFILE_PREFIX)?.strip_suffix('"')?.parse().ok()?;
        self.media_type = "application/json".to_owned();
        Some(vocabulary)
    }
}

/// From 0 to 9; 9 is delivered first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority(u8);

impl Priority {
    pub const HIGHEST: Self = Self(9);
    /// Above all that a publisher can give. It is for the notices of recalls.
    pub const URGENT: Self = Self(10);

    pub fn new(number: u8) -> Option<Self> {
        (number <= Self::HIGHEST.0).then_some(Self(number))
    }

    pub fn get(self) -> u8 {
        self.0
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self(4)
    }
}

impl FromStr for Priority {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let priority = text.parse().ok().and_then(Self::new);
        priority.ok_or_else(|| Error::invalid(format!("`{}` is not a whole number from 0 to 9", excerpt(text, 20))))
    }
}

/// Defines an enum whose variants have fixed names, on the wire and in the database.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $name { $($variant,)* }

        impl $name {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                match text {
                    $($text => Ok(Self::$variant),)*
                    _ => Err(Error::invalid(format!("`{text}` was written by a later version of infod"))),
                }
            }
        }
    };
}

named!(
    /// Whether an event was published, was derived from other events, or is one of the gateway's notices.
    ///
    /// A `Repeat` is a keyed record that was published again unchanged. Only patterns and alerts read it. A `Match` is what
    /// those send. A `Pane` is no event: it names the part of a window that a record has gone into, in the delivery record.
    EventKind {
        Published = "infod.event",
        Repeat = "repeat",
        Composite = "composite",
        Inconsistency = "inconsistency",
        Match = "match",
Pane = "window",
        RouteAdded = "infod.route.added",
        RouteChanged = "infod.route.changed",
        RouteRemoved = "infod.route.removed",
        DemandAdded = "infod.demand.added",
        DemandChanged = "infod.demand.changed",
        DemandRemoved = "infod.demand.removed",
        VocabularyFound = "infod.vocabulary.found",
        ResultChanged = "infod.registry.changed",
        Dropped = "infod.queue.dropped",
        Recalled = "infod.event.recalled",
        ClaimsLapsing = "infod.claims.lapsing",
        CompositionTrouble = "infod.composition.trouble",
        PatternTrouble = "infod.pattern.trouble",
    }
);

impl EventKind {
    /// The `type` of its notifications.
    pub fn cloud_type(self) -> &'static str {
        match self {
            Self::Repeat | Self::Composite | Self::Inconsistency | Self::Match => Self::Published.name(),
            other => other.name(),
        }
    }

    /// Whether it is one of the gateway's own notices.
    pub fn is_notice(self) -> bool {
        self.cloud_type() != Self::Published.name()
    }

    /// The kind of entry that the `source` of such an event names.
    pub fn origin(self) -> Kind {
        match self {
            Self::ResultChanged | Self::VocabularyFound => Kind::Query,
            Self::Dropped | Self::Recalled | Self::ClaimsLapsing => Kind::Consumer,
            Self::Composite | Self::CompositionTrouble => Kind::Composition,
            Self::Match | Self::Pane | Self::PatternTrouble => Kind::Subscription,
            _ => Kind::Source,
        }
    }
}

named!(
    /// What has become of a keyed record, as one consumer of one subscription sees it.
    #[derive(Serialize, Deserialize, utoipa::ToSchema)]
    #[serde(rename_all = "lowercase")]
    #[schema(as = Change)]
    RecordChange {
        Added = "added",
        Changed = "changed",
        Removed = "removed",
    }
);

impl RecordChange {
    pub const ALL: [Self; 3] = [Self::Added, Self::Changed, Self::Removed];
}

/// Something that happened: published, made from other events, or a notice of the gateway's own.
#[derive(Debug, Clone)]
pub struct Event {
    pub id: Id,
    pub kind: EventKind,
    /// An entry of the kind that [`EventKind::origin`] gives.
    pub source: Id,
    /// The source's vocabulary at the time of publication, or else the one that a SOAP message's root belongs to.
    pub vocabulary: Option<Id>,
    pub publisher: Owner,
    /// When it happened, as its publisher says.
    pub time: Timestamp,
    pub received: Timestamp,
    /// The event is never delivered after this time.
    pub expires: Option<Timestamp>,
    pub priority: Priority,
    pub label: Label,
    /// A record's key, if its source has one. For what an alert sends, it names the partition.
    pub subject: Option<String>,
    /// Where it happened, as a place's text.
    pub area: Option<String>,
    /// For a notice, the topic names the role in which the consumer gets it.
    pub topic: Option<Topic>,
    pub quality: Quality,
    pub attributes: Attributes,
    pub audience: Audience,
    pub mode: Mode,
    /// The keys of the records that it supersedes.
    pub replaces: Vec<String>,
    /// Set if it has come from a peer.
    pub provenance: Option<Arc<PeerProvenance>>,
    /// Set if it was made from other events.
    pub lineage: Option<Arc<Lineage>>,
    pub attachment: Option<Box<Attachment>>,
    /// For what an alert sends, how many notifications its `throttle` has held back before it.
    pub suppressed: u64,
    /// A record is held as JSON, whatever format it was published in. Any other event is held as it was published.
    pub content: Content,
    /// The bytes that a record was published as, if it came alone and they differ from `content`.
    pub original: Option<Content>,
}

/// Who may be sent an event. Its label and the constraints apply as well.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    #[default]
    All,
    /// Named consumers, which get it without a subscription. No one else gets it.
    Consumers(Arc<[Id]>),
    /// Only this principal's subscriptions and compositions.
    Owner(Owner),
    /// An announcement. It goes without a subscription to the consumers in its area that satisfy this profile's
    /// constraint.
    Area(Arc<Profile>),
}

impl Audience {
    pub fn is_all(&self) -> bool {
        matches!(self, Self::All)
    }

    /// Whether it goes to consumers without any subscription.
    pub fn is_direct(&self) -> bool {
        matches!(self, Self::Consumers(_) | Self::Area(_))
    }
}

/// The payload of an information object, whose metadata is the event's content.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    pub media_type: String,
    pub name: Option<String>,
    pub size: usize,
    /// The payload is stored apart from the event, and is read only when it is to be sent.
    #[serde(skip)]
    pub bytes: Option<Bytes>,
}

impl Event {
    pub const NAMESPACE: &str = "urn:infod:event:";

    /// The original if the event was published as XML, and otherwise its content.
    pub fn as_published_xml(&self) -> &Content {
        self.original
            .as_ref()
            .filter(|original| original.media_type.to_ascii_lowercase().contains("xml"))
            .unwrap_or(&self.content)
    }

    /// The name of an event in RDF, which is also the base of its relative IRIs.
    pub fn iri(id: &Id) -> String {
        format!("{}{id}", Self::NAMESPACE)
    }

    /// Whether this is a keyed record's removal in the form that peers send: the record's key, and no content.
    pub fn is_removal(&self) -> bool {
        self.content.bytes.is_empty() && self.subject.is_some()
    }

    /// Whether it has no content, as it marks the removal of a record, or has been recalled.
    pub fn is_blank(&self) -> bool {
        self.content.media_type.is_empty()
    }

    /// What is left of it after a recall: enough to tell which event it was, and to remove its record at a peer.
    pub fn blanked(self) -> Self {
        let Self { id, kind, source, publisher, received, label, subject, provenance, vocabulary, .. } = self;
        let provenance = provenance.map(|it| Arc::new(PeerProvenance { entailed: None, ..Arc::unwrap_or_clone(it) }));
        // An alert's subject is made of values of records.
        let subject = subject.filter(|_| kind != EventKind::Match);
        let blank = Self::new(kind, &source, &publisher, Content::default());
        Self { id, time: received, received, label, subject, provenance, vocabulary, ..blank }
    }

    /// The size of its attachment.
    pub fn attachment_size(&self) -> usize {
        self.attachment.as_ref().map_or(0, |attachment| attachment.size)
    }

    /// The lineage that an event which is made from this one inherits.
    pub fn lineage_to_pass_on(&self) -> Arc<Lineage> {
        let mut lineage = self.lineage.as_deref().cloned().unwrap_or_default();
        let source = self.source.clone();
        let vocabulary = self.vocabulary.clone();
        let event = self.id.clone();
        match self.lineage {
            Some(_) => lineage.others.push(event),
            None => lineage.ancestors = vec![Ancestor { source, vocabulary, event }],
        }
        lineage.into()
    }

    /// The bytes of its content or of its original, whichever is larger.
    pub fn size(&self) -> usize {
        self.content.bytes.len().max(self.original.as_ref().map_or(0, |original| original.bytes.len()))
    }

    /// An event that happens now, with a new id and nothing else set.
    pub fn new(kind: EventKind, source: &Id, publisher: &Owner, content: Content) -> Self {
        let now = Timestamp::now();
        let received = super::time::to_millisecond(now);
        Self {
            id: Id::generate_at(now),
            kind,
            source: source.clone(),
            vocabulary: None,
            publisher: publisher.clone(),
            time: received,
            received,
            expires: None,
            priority: Priority::default(),
            label: Label::default(),
            subject: None,
            area: None,
            topic: None,
            quality: Quality::new(),
            attributes: Attributes::default(),
            audience: Audience::All,
            mode: Mode::Mixed,
            replaces: Vec::new(),
            provenance: None,
            lineage: None,
            attachment: None,
            suppressed: 0,
            content,
            original: None,
        }
    }
}
