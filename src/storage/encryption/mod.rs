//! Keeps stored credentials unreadable to someone who has only the database or a backup of it.
//!
//! The [`fields`] of an entry that hold credentials are cut out of its body, encrypted together, and stored beside it.
//! The rest stays readable, so losing the key loses the credentials and nothing else. The database knows its key only
//! by an id, which a gateway checks when it starts; [`rotation`] moves the database to another key.

mod fields;
mod rotation;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::{hkdf, hmac};
use sqlx::{AnyConnection, Row};

pub use self::rotation::Keyring;
use super::Store;
use super::sql::query;
use crate::model::{Error, ErrorKind, Result, hex};

/// The place, in the sense of [`EncryptionKey::encrypt`], of the state of each demand-based publisher.
pub(super) const DEMANDS: &str = "demands";

pub struct EncryptionKey {
    /// Tells keys apart, and gives nothing of one away.
    pub(super) id: String,
    cipher: LessSafeKey,
}

impl EncryptionKey {
    /// The secret may also sign tokens, as HKDF makes an unrelated key of it.
    pub fn derive(secret: &str) -> Self {
        const FITS: &str = "HKDF gives up to 255 times the length of its hash";
        let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"infod stored credentials").extract(secret.as_bytes());
        let cipher = UnboundKey::from(root.expand(&[b"cipher"], &CHACHA20_POLY1305).expect(FITS));
        let naming = hmac::Key::from(root.expand(&[b"id"], hmac::HMAC_SHA256).expect(FITS));
        Self { id: hex(&hmac::sign(&naming, b"").as_ref()[..8]), cipher: LessSafeKey::new(cipher) }
    }

    /// Gives a random nonce and the ciphertext, in base64. It decrypts only for the same `place`, so it cannot be moved to another entry.
    pub(super) fn encrypt(&self, place: &str, mut clear: Vec<u8>) -> Result<String> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).map_err(Error::internal)?;
        self.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(place), &mut clear)
            .map_err(Error::internal)?;
        Ok(BASE64.encode([&nonce[..], &clear].concat()))
    }

    pub(super) fn decrypt(&self, place: &str, encrypted: &str) -> Result<Vec<u8>> {
        let clear = BASE64.decode(encrypted).ok().and_then(|mut bytes| {
            let (nonce, ciphertext) = bytes.split_first_chunk_mut()?;
            let clear = self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(place), ciphertext);
            clear.ok().map(|clear| clear.to_vec())
        });
        clear.ok_or_else(|| {
            let causes = "they are damaged, or another gateway has changed the database's encryption key";
            Error::new(ErrorKind::Unavailable, format!("the credentials of `{place}` cannot be decrypted: {causes}"))
        })
    }

    /// Fails if another gateway has moved the database to another key. What this one wrote then, no other could read.
    pub(super) async fn require_current(&self, connection: &mut AnyConnection) -> Result<()> {
        if stored_key_id(connection).await?.as_ref() == Some(&self.id) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            "another gateway has changed the database's encryption key; restart this one with the new key",
        ))
    }
}

/// `None` while the database is new, or has its credentials in clear.
async fn stored_key_id(connection: &mut AnyConnection) -> Result<Option<String>> {
    Ok(query("SELECT key_id FROM encryption", []).fetch_one(connection).await?.try_get("key_id")?)
}

impl Store {
    /// Fails if this gateway's encryption key is no longer the database's.
    pub async fn check_key(&self) -> Result<()> {
        self.key.require_current(&mut *self.readers.acquire().await?).await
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
