//! What one request carries: a notification, or a bundle of them, signed and compressed as its consumer asks.

use sha2::{Digest, Sha256};

use super::Envelope;
use crate::engine::access::Cleared;
use crate::engine::formats::coding::gzip;
use crate::engine::formats::markup::element;
use crate::engine::formats::text;
use crate::engine::routing::{Member, Snapshot};
use crate::model::WebhookSecret;
use crate::model::{Bundle, Consumer, Content, Endpoint, Entry, Error, Label, QueuedNotification, Result, hex, now};

pub struct Parcel {
    /// Its `webhook-id`.
    pub id: String,
    /// How many it has taken, from the front.
    pub count: usize,
    pub label: Label,
    pub headers: Vec<(String, String)>,
    pub body: bytes::Bytes,
}

/// All that goes into a parcel beside its notifications.
#[derive(Clone, Copy)]
pub struct Packer<'a> {
    pub consumer: &'a Entry<Member<Consumer>>,
    pub public_url: &'a str,
    pub snapshot: &'a Snapshot,
}

fn json(envelope: &Envelope) -> Result<Vec<u8>> {
    serde_json::to_vec(envelope).map_err(Error::internal)
}

/// A publisher's parameters may hold what a header cannot.
fn sendable(media_type: String) -> String {
    if media_type.bytes().all(|byte| matches!(byte, b' '..=b'~')) { media_type } else { text::essence(&media_type) }
}

fn is_raw(to: &Endpoint) -> bool {
    to.soap.as_ref().is_some_and(|options| options.raw)
}

impl Packer<'_> {
    pub fn envelope(&self, queued: &Cleared<QueuedNotification>) -> Envelope {
        Envelope::new(
            queued,
            Some(&self.consumer.meta.id),
            self.consumer.spec.options().original,
            self.public_url,
            &self.snapshot.access.policy,
        )
    }

    /// The first of `queued`, which is not empty, with as many more as its bundle takes.
    pub fn pack(&self, queued: &[Cleared<QueuedNotification>], bundle: Option<Bundle>) -> Result<Parcel> {
        let first = queued.first().ok_or_else(|| Error::internal("there is nothing to pack"))?;
        let id = first.id.to_string();
        let label = first.attributes.label.clone();
        match bundle {
            Some(bundle) => self.bundle(queued, bundle),
            None if let Some(to) = self.consumer.spec.soap_endpoint() => {
                let (headers, body) = match is_raw(to) {
                    true => (self.about(first), self.payload(first)),
                    false => (String::new(), element("wsnt:Notify", &self.message(first))),
                };
                let (content, headers) = self.soap_request(to, &id, &label, &headers, &body);
                self.seal(id, 1, label, headers, content)
            }
            None if self.consumer.spec.options().original => {
                let headers = Envelope::attributes(
                    first,
                    Some(&self.consumer.meta.id),
                    self.public_url,
                    &self.snapshot.access.policy,
                )
                .as_headers();
                self.seal(id, 1, label, headers, first.data.clone())
            }
            None => {
                self.seal(id, 1, label, Vec::new(), Content::new(Envelope::MEDIA_TYPE, json(&self.envelope(first))?))
            }
        }
    }

    pub fn ping(&self) -> Result<Parcel> {
        let envelope = Envelope::ping(&self.consumer.meta.id, self.public_url, &self.snapshot.access.policy);
        if let Some(to) = self.consumer.spec.soap_endpoint() {
            let around: &[_] =
                if is_raw(to) { &[] } else { &["wsnt:Message", "wsnt:NotificationMessage", "wsnt:Notify"] };
            let body = around.iter().fold(element("infod:Ping", ""), |inner, name| element(name, &inner));
            let (content, headers) = self.soap_request(to, &envelope.id, &Label::default(), "", &body);
            return self.seal(envelope.id, 0, Label::default(), headers, content);
        }
        let content = match self.consumer.spec.options().bundle {
            Some(_) => Content::new(Envelope::BATCH_MEDIA_TYPE, [&b"["[..], &json(&envelope)?, b"]"].concat()),
            None => Content::new(Envelope::MEDIA_TYPE, json(&envelope)?),
        };
        self.seal(envelope.id, 0, Label::default(), Vec::new(), content)
    }

    fn bundle(&self, queued: &[Cleared<QueuedNotification>], bundle: Bundle) -> Result<Parcel> {
        let mut body = Vec::new();
        let mut ids = Sha256::new();
        let mut label = Label::default();
        let mut count = 0;
        let soap = self.consumer.spec.soap_endpoint();
        for queued in queued.iter().take(bundle.count) {
            let text = if soap.is_some() { self.message(queued).into_bytes() } else { json(&self.envelope(queued))? };
            if count > 0 && body.len() + text.len() + 2 > bundle.bytes {
                break;
            }
            if soap.is_none() {
                body.push(if count == 0 { b'[' } else { b',' });
            }
            body.extend(text);
            ids.update(format!("{} ", queued.id));
            (label, count) = (self.snapshot.join_labels(&label, &queued.attributes.label), count + 1);
        }
        // A retry may hold more than the try before. It then has another id, so that a receiver does not drop it as a repeat.
        let id = format!("bundle_{}", hex(&ids.finalize()[..16]));
        let (content, headers) = match soap {
            Some(to) => {
                self.soap_request(to, &id, &label, "", &element("wsnt:Notify", &String::from_utf8_lossy(&body)))
            }
            None => (Content::new(Envelope::BATCH_MEDIA_TYPE, [&body[..], b"]"].concat()), Vec::new()),
        };
        self.seal(id, count, label, headers, content)
    }

    fn seal(
        &self,
        id: String,
        count: usize,
        label: Label,
        mut headers: Vec<(String, String)>,
        content: Content,
    ) -> Result<Parcel> {
        let spec = &self.consumer.spec;
        let time = now();
        let timestamp = time.as_second().to_string();
        let retired = spec.retired.iter().filter(|retired| retired.until > time).map(|retired| &retired.secret);
        let sign = |secret: &String| Ok(secret.parse::<WebhookSecret>()?.sign(&id, &timestamp, &content.bytes));
        let signatures = [&spec.secret].into_iter().chain(retired).map(sign).collect::<Result<Vec<_>>>()?;
        let own = [
            ("content-type", sendable(content.media_type)),
            ("webhook-id", id.clone()),
            ("webhook-timestamp", timestamp),
            ("webhook-signature", signatures.join(" ")),
        ];
        headers.extend(own.map(|(name, value)| (name.to_owned(), value)));
        let mut body = content.bytes;
        if spec.options().gzip {
            body = gzip(&body)?.into();
            headers.push(("content-encoding".to_owned(), "gzip".to_owned()));
        }
        Ok(Parcel { id, count, label, headers, body })
    }
}
