//! Keeps stored credentials unreadable to someone who has only the database or a backup of it.
//!
//! The [`fields`] of an entry that hold credentials are cut out of its body, encrypted together, and stored beside it.
//! The rest stays readable, so losing the key loses the credentials and nothing else. The database knows its key only
//! by an id, which a gateway checks when it starts. `upgrade::key_rotation` moves a database to another key.
//!
//! The cipher is ChaCha20-Poly1305 ([RFC 8439](https://www.rfc-editor.org/rfc/rfc8439)). A key is immutable, and all
//! tasks share it.

mod fields;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::{hkdf, hmac};

use crate::model::{Error, ErrorKind, Result, hex};
use crate::storage::Store;
use crate::storage::backend::{Connection, query};

pub(super) use fields::{credential_pointers, entry_context};

/// The [context](EncryptionKey::encrypt) of the state of each demand-based publisher.
pub(super) const DEMAND_CONTEXT: &str = "demands";

/// The keys that a gateway is started with.
pub struct Keyring {
    pub current: EncryptionKey,
    /// A database that is under one of these is moved to the current one.
    pub previous: Vec<EncryptionKey>,
    /// The id of a key that is lost. If the database is under it, its credentials are discarded.
    pub lost: Option<String>,
}

impl Keyring {
    pub fn from_secret(secret: &str) -> Self {
        Self { current: EncryptionKey::derive(secret), previous: Vec::new(), lost: None }
    }
}

/// The key that stored credentials are encrypted under.
pub struct EncryptionKey {
    /// Tells keys apart, and reveals nothing about the key.
    pub(super) id: String,
    cipher: LessSafeKey,
}

impl EncryptionKey {
    /// Derives a key from a secret. The same secret may also sign tokens, because HKDF makes an unrelated key of it.
    pub fn derive(secret: &str) -> Self {
        const WITHIN_HKDF_LIMIT: &str = "HKDF gives up to 255 times the length of its hash";
        let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"infod stored credentials").extract(secret.as_bytes());
        let cipher = UnboundKey::from(root.expand(&[b"cipher"], &CHACHA20_POLY1305).expect(WITHIN_HKDF_LIMIT));
        let id_key = hmac::Key::from(root.expand(&[b"id"], hmac::HMAC_SHA256).expect(WITHIN_HKDF_LIMIT));
        Self { id: hex(&hmac::sign(&id_key, b"").as_ref()[..8]), cipher: LessSafeKey::new(cipher) }
    }

    /// Returns a random nonce followed by the ciphertext, in base64. `context` names what the value belongs to, and is
    /// the cipher's associated data. Decrypting needs the same context, so a ciphertext cannot be moved to another
    /// entry.
    pub(super) fn encrypt(&self, context: &str, mut plaintext: Vec<u8>) -> Result<String> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).map_err(Error::internal)?;
        self.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut plaintext)
            .map_err(Error::internal)?;
        Ok(BASE64.encode([&nonce[..], &plaintext].concat()))
    }

    pub(super) fn decrypt(&self, context: &str, encrypted: &str) -> Result<Vec<u8>> {
        let plaintext = BASE64.decode(encrypted).ok().and_then(|mut bytes| {
            let (nonce, ciphertext) = bytes.split_first_chunk_mut()?;
            let plaintext =
                self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(context), ciphertext);
            plaintext.ok().map(|plaintext| plaintext.to_vec())
        });
        plaintext.ok_or_else(|| {
            let causes = "they are damaged, or another gateway has changed the database's encryption key";
            Error::new(ErrorKind::Unavailable, format!("the credentials of `{context}` cannot be decrypted: {causes}"))
        })
    }

    /// Fails if another gateway has moved the database to another key. No other gateway could read what this one then
    /// wrote.
    pub(super) async fn require_current(&self, connection: &mut Connection) -> Result<()> {
        if stored_key_id(connection).await?.as_ref() == Some(&self.id) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            "another gateway has changed the database's encryption key; restart this one with the new key",
        ))
    }
}

/// The id of the database's key. It is `None` while the database is new, or still has its credentials in plaintext.
pub(super) async fn stored_key_id(connection: &mut Connection) -> Result<Option<String>> {
    query("SELECT key_id FROM encryption", []).fetch_one(connection).await?.optional_string("key_id")
}

impl Store {
    /// Fails if this gateway's encryption key is no longer the database's.
    pub async fn check_key(&self) -> Result<()> {
        self.key.require_current(&mut self.readers.acquire().await?).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ciphertext_opens_only_under_its_key_in_its_place_and_unchanged() {
        let [key, other] = ["one", "two"].map(EncryptionKey::derive);
        let encrypted = key.encrypt("consumer/a", b"Nightjar".to_vec()).unwrap();
        assert_eq!(EncryptionKey::derive("one").decrypt("consumer/a", &encrypted).unwrap(), b"Nightjar");
        assert_ne!(key.encrypt("consumer/a", b"Nightjar".to_vec()).unwrap(), encrypted);
        assert!(other.id != key.id && other.decrypt("consumer/a", &encrypted).is_err());
        assert!(key.decrypt("consumer/b", &encrypted).is_err());
        assert!((0..encrypted.len()).all(|length| key.decrypt("consumer/a", &encrypted[..length]).is_err()));
    }
}
