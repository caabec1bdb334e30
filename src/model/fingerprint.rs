//! Short digests, by which peers compare what they hold.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Error, Result};

/// The first 64 bits of a SHA-256, written as 16 hexadecimal digits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::of_digest(Sha256::new_with_prefix(bytes))
    }

    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).unwrap_or_default())
    }

    pub fn of_set(all: &BTreeSet<Self>) -> Self {
        Self::of_digest(all.iter().fold(Sha256::new(), |digest, one| digest.chain_update(one.0.to_be_bytes())))
    }

    fn of_digest(digest: Sha256) -> Self {
        Self(digest.finalize().iter().take(8).fold(0, |so_far, byte| so_far << 8 | u64::from(*byte)))
    }
}

impl Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.to_string()
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        u64::from_str_radix(&text, 16).map(Self).map_err(|_| Error::invalid("a fingerprint is 16 hexadecimal digits"))
    }
}
