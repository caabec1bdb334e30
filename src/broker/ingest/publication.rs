//! What a publisher has sent, in a form that is the same for every protocol.

use std::sync::Arc;

use super::idempotency::Idempotency;
use super::parameters::Parameters;
use crate::engine::formats::records::Record;
use crate::engine::formats::records::cloud_events::EventPayload;
use crate::engine::formats::{Format, RdfSyntax};
use crate::model::{Attachment, Attributes, Content, Id, Mode, Topic};

const MAX_SMALL_BYTES: usize = 2048;

/// One request to publish. It may hold many events.
#[derive(Clone, Default)]
pub struct Publication {
    pub content: Content,
    /// The attributes of a CloudEvent in binary mode.
    pub cloud_event: Option<Record>,
    pub parameters: Parameters,
    /// The consumers that get the events directly, in place of the consumers of matching subscriptions.
    pub to: Option<Arc<[Id]>>,
    /// Set for an announcement, which goes to all consumers in its area. The inner value is a constraint on them.
    pub announcement: Option<Option<String>>,
    /// Whether the batch is the complete state of the keyed source.
    pub is_snapshot: bool,
    pub mode: Mode,
    pub idempotency: Option<Idempotency>,
    /// The events, if `content` is a SOAP envelope.
    pub messages: Arc<[NotifyMessage]>,
    /// The payload of an information object, whose metadata is `content`.
    pub attachment: Option<Box<Attachment>>,
    pub attributes: Attributes,
    /// If set, the ids of the events follow from it, so that they are the same when the message is read again.
    pub id_seed: Option<u128>,
}

impl Publication {
    /// Whether parsing it is sure to take little time. XML and JSON-LD may expand to far more than their size.
    pub fn is_small(&self) -> bool {
        use {Format::*, RdfSyntax::*};
        self.content.bytes.len() <= MAX_SMALL_BYTES
            && self.attachment.is_none()
            && matches!(Format::of(&self.content.media_type), Ok(Json | JsonLines | Rdf(Turtle | NTriples)))
    }
}

/// One XML payload of a `Notify`.
pub struct NotifyMessage {
    pub payload: EventPayload,
    pub topic: Option<Topic>,
    /// The namespace and the name of the payload's root element.
    pub root: (String, String),
}
