//! What one request carries: a notification, or a bundle of them, signed and compressed as its consumer asks.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use super::{Envelope, Secret};
use crate::access::{Cleared, Policy};
use crate::formats::text;
use crate::model::{Bundle, Consumer, Content, Entry, Error, Label, Queued, Result, hex, now};
use crate::routing::Member;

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
    pub policy: &'a Policy,
}

fn json(envelope: &Envelope) -> Result<Vec<u8>> {
    serde_json::to_vec(envelope).map_err(Error::internal)
}

/// A publisher's parameters may hold what a header cannot.
fn sendable(media_type: String) -> String {
    if media_type.bytes().all(|byte| matches!(byte, b' '..=b'~')) { media_type } else { text::essence(&media_type) }
}

impl Packer<'_> {
    pub fn envelope(&self, queued: &Cleared<Queued>) -> Envelope {
        Envelope::new(
            queued,
            &self.consumer.stamp.id,
            self.consumer.spec.options().original,
            self.public_url,
            self.policy,
        )
    }

    /// The first of `queued`, which is not empty, with as many more as its bundle takes.
    pub fn pack(&self, queued: &[Cleared<Queued>], bundle: Option<Bundle>) -> Result<Parcel> {
        let first = queued.first().ok_or_else(|| Error::internal("there is nothing to pack"))?;
        let (id, label) = (first.id.to_string(), first.bearing.label.clone());
        match bundle {
            Some(bundle) => self.bundle(queued, bundle),
            None if self.consumer.spec.options().original => {
                let headers =
                    Envelope::attributes(first, &self.consumer.stamp.id, self.public_url, self.policy).as_headers();
                self.seal(id, 1, label, headers, first.data.clone())
            }
            None => {
                self.seal(id, 1, label, Vec::new(), Content::new(Envelope::MEDIA_TYPE, json(&self.envelope(first))?))
            }
        }
    }

    pub fn ping(&self) -> Result<Parcel> {
        let envelope = Envelope::ping(&self.consumer.stamp.id, self.public_url, self.policy);
        let content = match self.consumer.spec.options().bundle {
            Some(_) => Content::new(Envelope::BATCH_MEDIA_TYPE, [&b"["[..], &json(&envelope)?, b"]"].concat()),
            None => Content::new(Envelope::MEDIA_TYPE, json(&envelope)?),
        };
        self.seal(envelope.id, 0, Label::default(), Vec::new(), content)
    }

    fn bundle(&self, queued: &[Cleared<Queued>], bundle: Bundle) -> Result<Parcel> {
        let (mut body, mut ids, mut label, mut count) = (Vec::new(), Sha256::new(), Label::default(), 0);
        for queued in queued.iter().take(bundle.count) {
            let envelope = self.envelope(queued);
            let text = json(&envelope)?;
            if count > 0 && body.len() + text.len() + 2 > bundle.bytes {
                break;
            }
            body.push(if count == 0 { b'[' } else { b',' });
            body.extend(text);
            ids.update(envelope.id + " ");
            (label, count) = (self.policy.join(&label, &queued.bearing.label), count + 1);
        }
        body.push(b']');
        // A retry may hold more than the try before. It then has another id, so that a receiver does not drop it as a repeat.
        let id = format!("bundle_{}", hex(&ids.finalize()[..16]));
        self.seal(id, count, label, Vec::new(), Content::new(Envelope::BATCH_MEDIA_TYPE, body))
    }

    fn seal(
        &self,
        id: String,
        count: usize,
        label: Label,
        mut headers: Vec<(String, String)>,
        content: Content,
    ) -> Result<Parcel> {
        let (spec, time) = (&self.consumer.spec, now());
        let timestamp = time.as_second().to_string();
        let retired = spec.retired.iter().filter(|retired| retired.until > time).map(|retired| &retired.secret);
        let sign = |secret: &String| Ok(secret.parse::<Secret>()?.sign(&id, &timestamp, &content.bytes));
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
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            body = encoder.write_all(&body).and_then(|()| encoder.finish()).map_err(Error::internal)?.into();
            headers.push(("content-encoding".to_owned(), "gzip".to_owned()));
        }
        Ok(Parcel { id, count, label, headers, body })
    }
}
