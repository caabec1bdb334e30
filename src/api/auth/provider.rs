//! One identity provider's keys, found by [OpenID Connect Discovery](https://openid.net/specs/openid-connect-discovery-1_0.html)
//! and kept current.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use reqwest::Client;
use serde_json::Value;
use tokio::sync::Mutex;
use url::{Host, Url};

use crate::engine::access::{Issuer, IssuerKey, Policy, Principal, UnverifiedToken};
use crate::model::{Error, ErrorKind, Period, Result};
use crate::runtime::outgoing::{AddressGuard, Outgoing, causes, start_of};

const USUAL_REFRESH: Duration = Duration::from_secs(300);
/// How long keys that are due for a refresh still serve while their provider is away.
const GRACE: Duration = Duration::from_secs(3600);
/// Between fetches, so that tokens with made-up key ids cannot make the gateway flood the provider.
const COOL_DOWN: Duration = Duration::from_secs(1);
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;

pub struct Provider {
    pub issuer: Issuer,
    url: Url,
    refresh: Duration,
    keys: ArcSwapOption<Keys>,
    /// Held during a fetch.
    last_attempt: Mutex<Option<Attempt>>,
    guard: AddressGuard,
    guarded: Client,
    trusting: Client,
}

struct Keys {
    all: Vec<IssuerKey>,
    fetched: Instant,
}

#[derive(Clone, Copy)]
struct Attempt {
    started: Instant,
    ended: Instant,
    has_failed: bool,
}

/// Whoever could change keys on their way could sign any token.
fn secure(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|error| Error::invalid(format!("it is not a URL: {error}")))?;
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback => Ok(url),
        _ => Err(Error::invalid("it must start with https://, unless it is on loopback")),
    }
}

async fn get(client: &Client, url: &str) -> Result<Value> {
    let mut response = client.get(url).send().await.map_err(|error| Error::invalid(causes(&error)))?;
    if !response.status().is_success() {
        return Err(Error::invalid(format!("{url} answers {}", response.status())));
    }
    serde_json::from_slice(&start_of(&mut response, MAX_BYTES).await)
        .map_err(|_| Error::invalid(format!("{url} is not JSON")))
}

impl Provider {
    pub fn new(mut issuer: Issuer, policy: &Policy, outgoing: &Outgoing) -> Result<Self> {
        issuer.validate(policy)?;
        issuer.jwks_url.as_deref().map(secure).transpose().map_err(|error| error.in_field("jwks_url"))?;
        let refresh = issuer.refresh.as_deref().map(|text| text.parse::<Period>()?.length()).transpose();
        Ok(Self {
            url: secure(&issuer.url).map_err(|error| error.in_field("url"))?,
            refresh: refresh.map_err(|error| error.in_field("refresh"))?.unwrap_or(USUAL_REFRESH),
            issuer,
            keys: ArcSwapOption::empty(),
            last_attempt: Mutex::default(),
            guard: outgoing.guard.clone(),
            guarded: outgoing.guarded_client(TIME_LIMIT)?,
            trusting: outgoing.trusting_client(TIME_LIMIT)?,
        })
    }

    pub async fn verify(&self, token: &str, unverified: &UnverifiedToken, policy: &Policy) -> Result<Principal> {
        let is_current =
            |keys: &Keys| keys.fetched.elapsed() < self.refresh && keys.all.iter().any(|key| key.fits(unverified));
        let has_failed = !self.keys.load().as_deref().is_some_and(is_current) && self.refresh_keys().await;
        let keys = self.keys.load_full().filter(|keys| keys.fetched.elapsed() < self.refresh.saturating_add(GRACE));
        let fitting = keys.iter().flat_map(|keys| &keys.all).filter(|key| key.fits(unverified));
        let mut outcome = Err(match has_failed {
            true => Error::new(
                ErrorKind::Unavailable,
                format!("the keys of the issuer `{}` cannot be fetched; the gateway's log says why", self.issuer.name),
            ),
            false => Error::new(
                ErrorKind::Unauthenticated,
                "the token's `kid` and `alg` fit no key of its issuer; RS256, ES256 and EdDSA are accepted",
            ),
        });
        for key in fitting {
            outcome = outcome.or_else(|_| self.issuer.verify(token, key, policy));
        }
        outcome
    }

    /// Says whether it failed. Those who ask at once share one fetch.
    async fn refresh_keys(&self) -> bool {
        let asked = Instant::now();
        let mut last = self.last_attempt.lock().await;
        match *last {
            Some(last) if last.started >= asked => return last.has_failed,
            Some(last) if last.has_failed && last.ended + COOL_DOWN > asked => return true,
            Some(last) => tokio::time::sleep_until((last.started + COOL_DOWN).into()).await,
            None => {}
        }
        // Should the caller hang up, the cool-down holds all the same.
        let started = Instant::now();
        *last = Some(Attempt { started, ended: started, has_failed: true });
        let fetched = self.fetch().await.map(|all| self.keys.store(Some(Arc::new(Keys { all, fetched: started }))));
        if let Err(error) = &fetched {
            tracing::warn!(issuer = %self.issuer.name, %error, "an issuer's keys cannot be fetched");
        }
        *last = Some(Attempt { started, ended: Instant::now(), has_failed: fetched.is_err() });
        fetched.is_err()
    }

    async fn fetch(&self) -> Result<Vec<IssuerKey>> {
        let set = match &self.issuer.jwks_url {
            Some(url) => get(&self.trusting, url).await?,
            None => self.discover().await?,
        };
        set["keys"].as_array().ok_or_else(|| Error::invalid("its key set has no `keys`"))?;
        Ok(IssuerKey::from_jwks(&set))
    }

    async fn discover(&self) -> Result<Value> {
        let base = self.issuer.url.trim_end_matches('/');
        let document = get(&self.trusting, &format!("{base}/.well-known/openid-configuration")).await?;
        if document["issuer"] != *self.issuer.url {
            return Err(Error::invalid("its discovery document has another `issuer` than the configured `url`"));
        }
        let named = document["jwks_uri"].as_str().unwrap_or_default();
        // The provider may be a partner's, so an address elsewhere is held to the rules for users' addresses.
        let client = secure(named).and_then(|url| match url.origin() == self.url.origin() {
            true => Ok(&self.trusting),
            false => self.guard.parse(named).map(|_| &self.guarded),
        });
        get(client.map_err(|error| error.in_field("jwks_uri"))?, named).await
    }
}
