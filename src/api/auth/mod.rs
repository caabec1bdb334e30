//! From a token to a principal, by the gateway's own key or by an identity provider's; or from a [`password`].

mod password;
mod provider;

use std::hash::RandomState;
use std::sync::{Arc, PoisonError, RwLock};

use hashbrown::HashMap;

pub use password::{Credentials, Proof};

use self::provider::Provider;
use crate::engine::access::{Issuer, Policy, Principal, Tokens, UnverifiedToken};
use crate::model::{Error, Result, now};
use crate::runtime::outgoing::Outgoing;

const MAX_REMEMBERED: usize = 4096;
const LONGEST_REMEMBERED: usize = 2048;

pub struct Authenticator {
    own: Tokens,
    providers: Vec<Provider>,
    policy: Arc<Policy>,
    /// The gateway's own tokens that it has lately verified. Its key never changes while it runs, as a provider's may.
    verified: RwLock<HashMap<Box<str>, Principal, RandomState>>,
}

impl Authenticator {
    /// Nothing is fetched yet, so a provider that is away does not keep the gateway from starting.
    pub fn new(own: Tokens, issuers: Vec<Issuer>, policy: Arc<Policy>, outgoing: &Outgoing) -> Result<Self> {
        let mut providers = Vec::<Provider>::new();
        for issuer in issuers {
            let place = format!("the issuer `{}`", issuer.name);
            if providers.iter().any(|other| other.issuer.name == issuer.name || other.issuer.url == issuer.url) {
                return Err(Error::invalid("another has the same `name` or `url`").within(place));
            }
            providers.push(Provider::new(issuer, &policy, outgoing).map_err(|error| error.within(place))?);
        }
        Ok(Self { own, providers, policy, verified: RwLock::default() })
    }

    /// The token's `iss` chooses the one set of keys that it is checked with.
    pub async fn verify(&self, token: &str) -> Result<Principal> {
        let known = self.verified.read().unwrap_or_else(PoisonError::into_inner).get(token).cloned();
        if let Some(caller) = known.filter(|caller| caller.expires > now()) {
            return Ok(caller);
        }
        if !self.providers.is_empty()
            && let Some(unverified) = UnverifiedToken::parse(token)
            && let Some(provider) = self.providers.iter().find(|it| unverified.issuer.as_ref() == Some(&it.issuer.url))
        {
            return provider.verify(token, &unverified, &self.policy).await;
        }
        self.own.verify(token, &self.policy).inspect(|caller| self.remember(token, caller))
    }

    fn remember(&self, token: &str, caller: &Principal) {
        let mut verified = self.verified.write().unwrap_or_else(PoisonError::into_inner);
        if verified.len() == MAX_REMEMBERED {
            verified.clear();
        }
        if token.len() <= LONGEST_REMEMBERED {
            verified.insert(token.into(), caller.clone());
        }
    }
}
