//! From a token to a principal, by the gateway's own key or by an identity provider's; or from a [`password`].

mod password;
mod provider;

use std::sync::Arc;

pub use password::{Credentials, Proof};

use self::provider::Provider;
use crate::access::{Issuer, Policy, Principal, Tokens, Unverified};
use crate::model::{Error, Result};
use crate::outgoing::Outgoing;

pub struct Identities {
    own: Tokens,
    providers: Vec<Provider>,
    policy: Arc<Policy>,
}

impl Identities {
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
        Ok(Self { own, providers, policy })
    }

    /// The token's `iss` chooses the one set of keys that it is checked with.
    pub async fn verify(&self, token: &str) -> Result<Principal> {
        let unverified = (!self.providers.is_empty()).then(|| Unverified::read(token)).flatten();
        let named = |provider: &&Provider| {
            unverified.as_ref().is_some_and(|it| it.issuer.as_ref() == Some(&provider.issuer.url))
        };
        match self.providers.iter().find(named).zip(unverified.as_ref()) {
            Some((provider, unverified)) => provider.verify(token, unverified, &self.policy).await,
            None => self.own.verify(token, &self.policy),
        }
    }
}
