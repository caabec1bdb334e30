//! From a name and a password, or its digest, to a principal.

use std::sync::Arc;
use std::time::Duration;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::Authenticator;
use crate::broker::replica::Replica;
use crate::engine::access::Principal;
use crate::model::{Error, ErrorKind, Id, Result, hex, now, parse_time};

/// How far the time of a nonce may be from the gateway's.
const WINDOW: Duration = Duration::from_secs(300);

/// As HTTP Basic and the UsernameToken of WS-Security give them.
pub struct Credentials {
    pub name: String,
    pub proof: Proof,
    /// With the time when it was made, as that is written.
    pub nonce: Option<(Vec<u8>, String)>,
}

pub enum Proof {
    /// A password, or a token.
    Text(String),
    /// SHA-1 of the nonce, its time and the password.
    Digest(Vec<u8>),
}

fn refusal(why: &str) -> Error {
    Error::new(ErrorKind::Unauthenticated, why)
}

/// Through a hash, so that the time that it takes says nothing of where they differ.
fn is_same_secret(one: &[u8], other: &[u8]) -> bool {
    Sha256::digest(one) == Sha256::digest(other)
}

impl Credentials {
    fn prove(&self, password: &str) -> bool {
        match (&self.proof, &self.nonce) {
            (Proof::Text(text), _) => is_same_secret(text.as_bytes(), password.as_bytes()),
            (Proof::Digest(digest), Some((nonce, created))) => is_same_secret(
                digest,
                &Sha1::new().chain_update(nonce).chain_update(created).chain_update(password).finalize(),
            ),
            (Proof::Digest(_), None) => false,
        }
    }

    async fn use_nonce(&self, caller: &Principal, replica: &Replica) -> Result<()> {
        let Some((nonce, created)) = &self.nonce else { return Ok(()) };
        let time = parse_time(created).ok().filter(|time| now().duration_since(*time).unsigned_abs() <= WINDOW);
        let time =
            time.ok_or_else(|| refusal(&format!("the UsernameToken's Created is not within 5 minutes of {}", now())))?;
        let name = hex(&Sha256::new().chain_update(caller.name().record_id().as_str()).chain_update(nonce).finalize());
        // Twice as long, for gateways whose clocks differ.
        match replica.store.use_nonce(&name, time + 2 * WINDOW).await? {
            true => Ok(()),
            false => Err(refusal("the UsernameToken's Nonce has been used; make one for each request")),
        }
    }
}

impl Authenticator {
    /// The owner of a demand-based publisher's source, for whoever has the key that the gateway sent it.
    pub async fn verify_key(&self, source: &Id, key: &str, replica: &Arc<Replica>) -> Result<Principal> {
        let snapshot = replica.fresh().await?;
        let source = snapshot.sources.get(source).filter(|source| {
            let known = source.spec.registration.as_ref().and_then(|registration| registration.demand_key.as_ref());
            known.is_some_and(|known| is_same_secret(known.as_bytes(), key.as_bytes()))
        });
        let source = source.ok_or_else(|| refusal("the `key` is wrong, or its registration is gone"))?;
        snapshot.access.authenticate_source_key(&source.meta)
    }

    pub async fn verify_password(&self, credentials: &Credentials, replica: &Arc<Replica>) -> Result<Principal> {
        let access = &replica.fresh().await?.access;
        let known = credentials
            .name
            .parse()
            .ok()
            .and_then(|name| access.authenticate_password(&name, |secret| credentials.prove(secret)));
        let caller = match (known, &credentials.proof, &credentials.nonce) {
            (Some(caller), ..) => caller,
            // A JWT starts with `{"` in base64.
            (_, Proof::Text(token), _) if token.starts_with("eyJ") => self.verify(token).await?,
            (_, Proof::Digest(_), None) => return Err(refusal("a password's digest needs a Nonce and a Created")),
            _ => return Err(refusal("the name or the password is wrong")),
        };
        credentials.use_nonce(&caller, replica).await.map(|()| caller)
    }
}
