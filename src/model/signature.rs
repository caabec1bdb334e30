//! Signatures of [Standard Webhooks](https://www.standardwebhooks.com/), version `v1`.

use std::fmt::{self, Display};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::model::{Error, Result};

const PREFIX: &str = "whsec_";

/// A consumer's signing key. As text it is `whsec_` and then the key in base64.
pub struct WebhookSecret(Vec<u8>);

impl WebhookSecret {
    pub fn generate() -> Result<Self> {
        let mut key = vec![0; 32];
        getrandom::fill(&mut key).map_err(Error::internal)?;
        Ok(Self(key))
    }

    /// The value of the `webhook-signature` header.
    pub fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        for part in [id.as_bytes(), b".", timestamp.as_bytes(), b".", body] {
            mac.update(part);
        }
        format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
    }
}

impl FromStr for WebhookSecret {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let key = text.strip_prefix(PREFIX).and_then(|key| STANDARD.decode(key).ok());
        key.filter(|key| (24..=64).contains(&key.len())).map(Self).ok_or_else(|| {
            Error::invalid(format!(
                "a secret is `{PREFIX}` and then 24 to 64 bytes in base64; leave it out to have one generated"
            ))
        })
    }
}

impl Display for WebhookSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", STANDARD.encode(&self.0))
    }
}
