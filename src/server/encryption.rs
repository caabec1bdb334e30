//! Where the key that encrypts stored credentials comes from. The doc comments are the text of `--help`.

use clap::Args;

use super::{DataDir, Identity};
use crate::model::{Error, Result};
use crate::storage::{EncryptionKey, Keyring};

const MIN_KEY_BYTES: usize = 32;

#[derive(Args)]
pub struct Encryption {
    /// The key that encrypts credentials in the database, of at least 32 bytes [default: the key of tokens]
    #[arg(long, env = "INFOD_ENCRYPTION_KEY", value_name = "KEY", hide_env_values = true, hide_default_value = true)]
    encryption_key: Option<String>,
    /// The --encryption-key, --jwt-secret or text of signing.key that the database is under; it is moved to the present one
    #[arg(long, env = "INFOD_PREVIOUS_KEY", value_name = "KEY", hide_env_values = true, hide_default_value = true)]
    previous_key: Option<String>,
    /// Discard the credentials that are under the key with this id, which the refusal to start names
    #[arg(long, env = "INFOD_LOST_KEY", value_name = "ID")]
    lost_key: Option<String>,
}

impl Encryption {
    /// Whether the encryption key comes from the generated `signing.key`, and so exists only in the data folder.
    pub fn is_generated(&self, identity: &Identity) -> bool {
        self.encryption_key.is_none() && identity.jwt_secret.is_none()
    }

    pub fn keyring(&self, identity: &Identity) -> Result<Keyring> {
        if let Some(length) = self.encryption_key.as_ref().map(String::len).filter(|length| *length < MIN_KEY_BYTES) {
            return Err(Error::invalid(format!(
                "--encryption-key has {length} bytes, and needs at least {MIN_KEY_BYTES}"
            )));
        }
        let of_tokens = identity.secret(true)?;
        // Giving a key for the first time needs no --previous-key, as the gateway still has the one that it used.
        let generated = DataDir::at(&identity.data_dir).signing_key(false).ok();
        let previous = self.previous_key.iter().chain([&of_tokens]).chain(&generated);
        Ok(Keyring {
            previous: previous.map(|secret| EncryptionKey::derive(secret)).collect(),
            lost: self.lost_key.clone(),
            ..Keyring::from_secret(self.encryption_key.as_ref().unwrap_or(&of_tokens))
        })
    }
}
