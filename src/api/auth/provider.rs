//! One identity provider's signing keys, found by [OpenID Connect
//! Discovery](https://openid.net/specs/openid-connect-discovery-1_0.html).
//!
//! The keys are fetched on demand: when a token comes and they are older than the refresh interval, or none of them
//! fits it. A token whose key is known does not wait for a slow fetch. If the fetch fails, the old keys serve for a
//! grace period.
//!
//! Requests read the keys without a lock. Fetches take turns on a mutex, and requests that wait together share one
//! fetch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use reqwest::Method;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use crate::api::loopback::is_loopback;
use crate::engine::access::{Issuer, IssuerKey, Policy, Principal, UnverifiedToken};
use crate::model::{Error, ErrorKind, Period, Result};
use crate::runtime::outgoing::{HttpClient, Outgoing, causes, start_of};

const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// How long keys that are due for a refresh still serve while their provider is down.
const STALE_KEY_GRACE: Duration = Duration::from_secs(3600);
/// The least time between fetches, so that tokens with made-up key ids cannot make the gateway flood the provider.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const MAX_WAIT_WITH_KNOWN_KEY: Duration = Duration::from_millis(100);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// A configured issuer, with the keys that were last fetched from it.
pub struct Provider {
    pub issuer: Issuer,
    url: Url,
    refresh: Duration,
    keys: ArcSwapOption<KeySet>,
    /// This lock is held for the whole of a fetch.
    last_attempt: Mutex<Option<FetchAttempt>>,
    /// Whether a task is refreshing keys that still serve.
    is_refreshing: AtomicBool,
    /// For addresses that the provider names on another origin. It refuses private addresses.
    guarded: HttpClient,
    /// For the addresses that the operator has configured.
    trusting: HttpClient,
}

struct KeySet {
    all: Vec<IssuerKey>,
    fetched: Instant,
}

#[derive(Clone, Copy)]
struct FetchAttempt {
    started: Instant,
    ended: Instant,
    has_failed: bool,
}

/// Requires HTTPS except on loopback, because whoever could change the keys in transit could sign any token.
fn parse_secure_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|_| Error::invalid("it is not a URL such as https://host.example/path"))?;

    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => Err(Error::invalid("it must start with https://, unless it is on loopback")),
    }
}

async fn get_json(client: &HttpClient, url: &str) -> Result<Value> {
    // Plain HTTP is allowed on loopback as nobody can swap the keys there, which a proxy could.
    let client = if parse_secure_url(url)?.scheme() == "http" { &client.without_proxy() } else { client };
    let mut response =
        client.request(Method::GET, url).await?.send().await.map_err(|error| Error::invalid(causes(&error)))?;
    if !response.status().is_success() {
        return Err(Error::invalid(format!("{url} answers {}", response.status())));
    }
    serde_json::from_slice(&start_of(&mut response, MAX_RESPONSE_BYTES).await)
        .map_err(|_| Error::invalid(format!("{url} is not JSON")))
}

impl Provider {
    pub fn new(mut issuer: Issuer, policy: &Policy, outgoing: &Outgoing) -> Result<Self> {
        issuer.validate(policy)?;
        issuer.jwks_url.as_deref().map(parse_secure_url).transpose().map_err(|error| error.in_field("jwks_url"))?;
        let refresh = issuer.refresh.as_deref().map(|text| text.parse::<Period>()?.length()).transpose();
        Ok(Self {
            url: parse_secure_url(&issuer.url).map_err(|error| error.in_field("url"))?,
            refresh: refresh.map_err(|error| error.in_field("refresh"))?.unwrap_or(DEFAULT_REFRESH_INTERVAL),
            issuer,
            keys: ArcSwapOption::empty(),
            last_attempt: Mutex::default(),
            is_refreshing: AtomicBool::new(false),
            guarded: outgoing.guarded_client(FETCH_TIMEOUT)?,
            trusting: outgoing.trusting_client(FETCH_TIMEOUT)?,
        })
    }

    /// Verifies a token with each key that fits its header, after a refresh of the keys if one is due.
    pub async fn verify(
        self: &Arc<Self>,
        token: &str,
        unverified: &UnverifiedToken,
        policy: &Policy,
    ) -> Result<Principal> {
        let serving =
            || self.keys.load_full().filter(|it| it.fetched.elapsed() < self.refresh.saturating_add(STALE_KEY_GRACE));
        let mut has_failed = false;
        match serving().filter(|keys| keys.all.iter().any(|key| key.fits(unverified))) {
            Some(keys) if keys.fetched.elapsed() < self.refresh => {}
            Some(_) => self.refresh_in_background().await,
            None => has_failed = !self.refresh_keys().await,
        }
        let keys = serving();
        let candidates = keys.iter().flat_map(|keys| &keys.all).filter(|key| key.fits(unverified));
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
        for key in candidates {
            outcome = outcome.or_else(|_| self.issuer.verify(token, key, policy));
        }
        outcome
    }

    /// Starts a refresh, unless one is under way. A prompt answer is waited for, so that a withdrawn key does not serve
    /// once more after a quiet spell.
    async fn refresh_in_background(self: &Arc<Self>) {
        if !self.is_refreshing.swap(true, Ordering::AcqRel) {
            let provider = Arc::clone(self);
            let refresh = tokio::spawn(async move {
                provider.refresh_keys().await;
                provider.is_refreshing.store(false, Ordering::Release);
            });
            let _ = tokio::time::timeout(MAX_WAIT_WITH_KNOWN_KEY, refresh).await;
        }
    }

    /// Fetches the keys, unless a fetch that began while this caller waited has done so. Returns whether it succeeded.
    async fn refresh_keys(&self) -> bool {
        let requested_at = Instant::now();
        let mut last = self.last_attempt.lock().await;
        match *last {
            Some(last) if last.started >= requested_at => return !last.has_failed,
            Some(last) if last.has_failed && last.ended + MIN_FETCH_INTERVAL > requested_at => return false,
            Some(last) => tokio::time::sleep_until((last.started + MIN_FETCH_INTERVAL).into()).await,
            None => {}
        }
        // The attempt is recorded as failed first, so that the interval holds even if the caller hangs up during the
        // fetch.
        let started = Instant::now();
        *last = Some(FetchAttempt { started, ended: started, has_failed: true });
        let fetched = self.fetch().await.map(|all| self.keys.store(Some(Arc::new(KeySet { all, fetched: started }))));
        if let Err(error) = &fetched {
            tracing::warn!(issuer = %self.issuer.name, %error, "an issuer's keys cannot be fetched");
        }
        *last = Some(FetchAttempt { started, ended: Instant::now(), has_failed: fetched.is_err() });
        fetched.is_ok()
    }

    async fn fetch(&self) -> Result<Vec<IssuerKey>> {
        let set = match &self.issuer.jwks_url {
            Some(url) => get_json(&self.trusting, url).await?,
            None => self.discover().await?,
        };
        set["keys"].as_array().ok_or_else(|| Error::invalid("its key set has no `keys`"))?;
        Ok(IssuerKey::from_jwks(&set))
    }

    /// Finds the key set's address in the discovery document, and fetches the set.
    async fn discover(&self) -> Result<Value> {
        let base = self.issuer.url.trim_end_matches('/');
        let document = get_json(&self.trusting, &format!("{base}/.well-known/openid-configuration")).await?;
        if document["issuer"] != *self.issuer.url {
            return Err(Error::invalid("its discovery document has another `issuer` than the configured `url`"));
        }
        let named = document["jwks_uri"].as_str().unwrap_or_default();
        // The provider may be a partner's, so an address elsewhere is held to the rules for users' addresses.
        let client = parse_secure_url(named)
            .map(|url| if url.origin() == self.url.origin() { &self.trusting } else { &self.guarded });
        async { get_json(client?, named).await }.await.map_err(|error| error.in_field("jwks_uri"))
    }
}
