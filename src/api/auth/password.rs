//! Authentication by a shared secret: a password, its digest, or the key of a demand-based publisher.

use std::sync::Arc;
use std::time::Duration;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::Authenticator;
use crate::broker::replica::Replica;
use crate::engine::access::Principal;
use crate::model::{Error, ErrorKind, Id, Result, hex, now, parse_time};

/// How far a nonce's time of creation may be from the gateway's clock.
const NONCE_WINDOW: Duration = Duration::from_secs(300);

/// A name and its proof, from HTTP Basic or from a UsernameToken of WS-Security.
pub struct Credentials {
    pub name: String,
    pub proof: Proof,
    pub nonce: Option<Nonce>,
}

/// A value that may be used only once, so that a captured request cannot be replayed.
pub struct Nonce {
    pub bytes: Vec<u8>,
    /// When the client made it, exactly as written, because the digest covers this text.
    pub created: String,
}

/// What a caller shows to prove that they know the password.
pub enum Proof {
    /// The password itself, or a JWT in its place.
    Text(String),
    /// The SHA-1 of the nonce, its time of creation and the password.
    Digest(Vec<u8>),
}

fn unauthenticated(reason: &str) -> Error {
    Error::new(ErrorKind::Unauthenticated, reason)
}

/// Compares hashes, so that the time taken says nothing about where the secrets differ.
fn is_same_secret(one: &[u8], other: &[u8]) -> bool {
    Sha256::digest(one) == Sha256::digest(other)
}

impl Credentials {
    fn match_password(&self, password: &str) -> bool {
        match (&self.proof, &self.nonce) {
            (Proof::Text(text), _) => is_same_secret(text.as_bytes(), password.as_bytes()),
            (Proof::Digest(digest), Some(Nonce { bytes: nonce, created })) => is_same_secret(
                digest,
                &Sha1::new().chain_update(nonce).chain_update(created).chain_update(password).finalize(),
            ),
            (Proof::Digest(_), None) => false,
        }
    }

    /// Refuses a nonce that is stale or has been used. Used nonces are kept in the database, so all gateways know them.
    async fn use_nonce(&self, caller: &Principal, replica: &Replica) -> Result<()> {
        let Some(Nonce { bytes: nonce, created }) = &self.nonce else { return Ok(()) };
        let time = parse_time(created).ok().filter(|time| now().duration_since(*time).unsigned_abs() <= NONCE_WINDOW);
        let time = time.ok_or_else(|| {
            unauthenticated(&format!("the UsernameToken's Created is not within 5 minutes of {}", now()))
        })?;
        let name = hex(&Sha256::new().chain_update(caller.name().record_id().as_str()).chain_update(nonce).finalize());
        // The nonce is kept for twice the window, because gateways' clocks may differ.
        match replica.store.use_nonce(&name, time + 2 * NONCE_WINDOW).await? {
            true => Ok(()),
            false => Err(unauthenticated("the UsernameToken's Nonce has been used; make one for each request")),
        }
    }
}

impl Authenticator {
    /// Verifies the key that the gateway sent to a demand-based publisher. Whoever has it acts as the owner of
    /// `source`.
    pub async fn verify_demand_key(&self, source: &Id, key: &str, replica: &Arc<Replica>) -> Result<Principal> {
        let snapshot = replica.fresh().await?;
        let source = snapshot.sources.get(source).filter(|source| {
            let known = source.spec.registration.as_ref().and_then(|registration| registration.demand_key.as_ref());
            known.is_some_and(|known| is_same_secret(known.as_bytes(), key.as_bytes()))
        });
        let source = source.ok_or_else(|| unauthenticated("the `key` is wrong, or its registration is gone"))?;
        snapshot.access.source_principal(&source.meta)
    }

    /// Verifies a password or its digest. A JWT is also accepted as the password, for clients that cannot send a bearer
    /// token.
    pub async fn verify_password(&self, credentials: &Credentials, replica: &Arc<Replica>) -> Result<Principal> {
        let access = &replica.fresh().await?.access;
        let known = credentials
            .name
            .parse()
            .ok()
            .and_then(|name| access.authenticate_password(&name, |secret| credentials.match_password(secret)));
        let caller = match (known, &credentials.proof, &credentials.nonce) {
            (Some(caller), ..) => caller,
            // A JWT starts with `{"` in base64.
            (_, Proof::Text(token), _) if token.starts_with("eyJ") => self.verify(token).await?,
            (_, Proof::Digest(_), None) => {
                return Err(unauthenticated("a password's digest needs a Nonce and a Created"));
            }
            _ => return Err(unauthenticated("the name or the password is wrong")),
        };
        credentials.use_nonce(&caller, replica).await.map(|()| caller)
    }
}
