//! Authentication: finding the [`Principal`] behind a request's credentials.
//!
//! - A JWT is checked with the gateway's own key, or with the keys of the identity provider that its `iss` names
//!   (`provider`).
//! - A password, a password digest, or the key of a demand-based publisher is checked against the registry
//!   (`password`). Only SOAP takes these.
//!
//! What the principal may then do is decided in `engine::access`.
//!
//! All requests share one [`Authenticator`]. Its token cache locks internally, and each provider runs one fetch of its
//! keys at a time.

mod password;
mod provider;

use std::hash::RandomState;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use quick_cache::UnitWeighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

pub use password::{Credentials, Nonce, Proof};

use self::provider::Provider;
use crate::engine::access::{Issuer, Policy, Principal, Tokens, UnverifiedToken};
use crate::model::{Error, Result, now};
use crate::runtime::outgoing::Outgoing;

const MAX_CACHED_TOKENS: usize = 4096;
/// A longer token is verified on every request, which bounds the cache's memory.
const MAX_CACHED_TOKEN_BYTES: usize = 2048;

/// Verifies credentials of every kind.
pub struct Authenticator {
    own_tokens: Tokens,
    providers: Vec<Arc<Provider>>,
    policy: Arc<Policy>,
    /// The gateway's own tokens that were verified lately. Each counts until it expires, because the gateway's key
    /// never changes while it runs. A provider's keys may change, so its tokens are not cached.
    verified_tokens: Cache<Box<str>, Principal, UnitWeighter, RandomState>,
}

impl Authenticator {
    /// Fetches nothing yet, so that a provider that is down does not keep the gateway from starting.
    pub fn new(own_tokens: Tokens, issuers: Vec<Issuer>, policy: Arc<Policy>, outgoing: &Outgoing) -> Result<Self> {
        let mut providers = Vec::<Arc<Provider>>::new();
        for issuer in issuers {
            let place = format!("the issuer `{}`", issuer.name);
            if providers.iter().any(|other| other.issuer.name == issuer.name || other.issuer.url == issuer.url) {
                return Err(Error::invalid("another has the same `name` or `url`").within(place));
            }
            providers.push(Provider::new(issuer, &policy, outgoing).map_err(|error| error.within(place))?.into());
        }
        // Callers choose the keys, so they are hashed with the standard library's keyed hash.
        let verified_tokens = Cache::with(
            MAX_CACHED_TOKENS,
            MAX_CACHED_TOKENS as u64,
            UnitWeighter,
            RandomState::new(),
            DefaultLifecycle::default(),
        );
        Ok(Self { own_tokens, providers, policy, verified_tokens })
    }

    /// Verifies a JWT. Its `iss` chooses the one set of keys that it is checked with.
    pub async fn verify(&self, token: &str) -> Result<Principal> {
        if let Some(caller) = self.verified_tokens.get(token).filter(|caller| caller.expires > now()) {
            return Ok(caller);
        }
        if let Some(unverified) = UnverifiedToken::parse(token) {
            if let Some(provider) = self.providers.iter().find(|it| unverified.issuer.as_ref() == Some(&it.issuer.url))
            {
                return Box::pin(provider.verify(token, &unverified, &self.policy)).await;
            }
            unverified.require_own_issuer(self.providers.iter().map(|provider| provider.issuer.url.as_str()))?;
        }
        let caller = self.own_tokens.verify(token, &self.policy)?;
        if token.len() <= MAX_CACHED_TOKEN_BYTES {
            self.verified_tokens.insert(token.into(), caller.clone());
        }
        Ok(caller)
    }
}

/// Splits the `Authorization` header into its scheme, in lower case, and its credentials.
pub fn authorization(headers: &HeaderMap) -> Option<(String, &str)> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    Some((scheme.to_ascii_lowercase(), value.trim()))
}
