//! A request that is sent again under the same `Idempotency-Key` gets its first answer, and publishes nothing.

use sha2::{Digest, Sha256};

use super::Accepted;
use crate::model::{Error, Key, Result, hex};
use crate::storage::IdempotencyReceipt;

const MAX_KEY_BYTES: usize = 255;

/// A request's key, with a digest of the request by which a reuse of the key for another one is noticed.
#[derive(Clone)]
pub struct Idempotency {
    key: String,
    digest: String,
}

impl Idempotency {
    /// Parses the header's value. `parts` are everything that identifies the request, such as its body and parameters.
    pub fn new<'a>(header: &[u8], parts: impl IntoIterator<Item = &'a [u8]>) -> Result<Self> {
        let text = std::str::from_utf8(header).unwrap_or_default().trim();
        // The IETF's draft has it in quotes, and most clients send it bare.
        let key = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
        if key.is_empty() || key.len() > MAX_KEY_BYTES || key.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "the header `Idempotency-Key` must have 1 to {MAX_KEY_BYTES} bytes of text"
            )));
        }
        let hash = parts
            .into_iter()
            .fold(Sha256::new(), |hash, part| hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part));
        Ok(Self { key: key.to_owned(), digest: hex(&hash.finalize()) })
    }

    pub(super) fn name(&self, source: Key) -> String {
        IdempotencyReceipt::name(source, &self.key)
    }

    pub(super) fn receipt(&self, source: Key, answer: &Accepted) -> IdempotencyReceipt {
        IdempotencyReceipt {
            name: self.name(source),
            digest: self.digest.clone(),
            answer: serde_json::json!(answer).to_string(),
        }
    }

    /// The stored answer to the first request with this key.
    pub(super) fn repeat(&self, first: &IdempotencyReceipt) -> Result<Accepted> {
        if first.digest != self.digest {
            return Err(Error::invalid(
                "the `Idempotency-Key` was used for a request with another body or other parameters; give each its own",
            ));
        }
        serde_json::from_str(&first.answer).map_err(Error::internal)
    }
}
