//! Sends requests with an access token, which is fetched with client credentials and kept until it expires.
//!
//! Requests with the same credentials share one token, and wait for one fetch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::model::{Error, OAuth2, Result, excerpt};
use crate::runtime::outgoing::{HttpClient, causes, start_of};

const MAX_CACHED_TOKENS: usize = 10_000;
const MAX_RESPONSE_BYTES: usize = 256 << 10;
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// For a token that does not say when it expires.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);
/// A token is given up this long before it expires, or after nine tenths of a shorter life.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// For this long, a failure stands for the requests that waited for it.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);

/// An HTTP client that can authorise its requests. Clones share the tokens.
#[derive(Clone)]
pub struct AuthorizingClient {
    pub http: HttpClient,
    grants: Arc<Cache<OAuth2, Arc<Mutex<Option<Grant>>>>>,
}

/// The outcome of the last fetch.
struct Grant {
    token: Result<Arc<str>>,
    fetched: Instant,
    lifetime: Duration,
}

/// What came of sending a request.
pub struct Exchange {
    pub response: reqwest::Result<Response>,
    /// The token that it had, which the response may quote.
    pub token: Option<Arc<str>>,
}

/// The two ways to show client credentials.
#[derive(Clone, Copy, PartialEq)]
enum ClientAuthentication {
    Basic,
    InBody,
}

fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl AuthorizingClient {
    pub fn new(http: HttpClient) -> Self {
        Self { http, grants: Cache::new(MAX_CACHED_TOKENS).into() }
    }

    /// Sends a request. With `credentials`, it has their token, and after a 401 it is sent once more with a new one.
    pub async fn send(&self, request: RequestBuilder, credentials: Option<&OAuth2>) -> Result<Exchange> {
        let Some(credentials) = credentials else {
            return Ok(Exchange { response: request.send().await, token: None });
        };
        let send_with = async |token: Arc<str>| {
            let mut bearer = HeaderValue::try_from(format!("Bearer {token}")).map_err(Error::internal)?;
            bearer.set_sensitive(true);
            let request =
                request.try_clone().ok_or_else(|| Error::invalid("the request has a header that cannot be sent"))?;
            let response = request.headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)])).send().await;
            Ok::<_, Error>(Exchange { response, token: Some(token) })
        };
        let first = send_with(self.token(credentials, None).await?).await?;
        match &first.response {
            Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                send_with(self.token(credentials, first.token.as_ref()).await?).await
            }
            _ => Ok(first),
        }
    }

    /// The current token, unless that is the `refused` one.
    async fn token(&self, credentials: &OAuth2, refused: Option<&Arc<str>>) -> Result<Arc<str>> {
        let slot = self.grants.get_or_insert_with(credentials, || Ok::<_, Error>(Arc::default()))?;
        let mut slot = slot.lock().await;
        let is_refused = |grant: &Grant| grant.token.as_ref().ok().zip(refused).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        if let Some(grant) = slot.as_ref().filter(|it| it.fetched.elapsed() < it.lifetime && !is_refused(it)) {
            return grant.token.clone();
        }
        let (token, lifetime) = match self.fetch(credentials).await {
            Ok((token, lifetime)) => (Ok(token), lifetime - EXPIRY_MARGIN.min(lifetime / 10)),
            Err(error) => {
                (Err(Error::unavailable(format!("no access token from `oauth2.token_url`: {error}"))), FAILURE_LIFETIME)
            }
        };
        slot.insert(Grant { token, fetched: Instant::now(), lifetime }).token.clone()
    }

    /// Every server should take HTTP Basic, but some take the credentials only in the body.
    async fn fetch(&self, credentials: &OAuth2) -> Result<(Arc<str>, Duration)> {
        let (mut status, mut answer) = self.ask(credentials, ClientAuthentication::Basic).await?;
        if matches!(status.as_u16(), 400 | 401) && answer["error"] != "invalid_scope" {
            (status, answer) = self.ask(credentials, ClientAuthentication::InBody).await?;
        }
        if !status.is_success() {
            let secret = credentials.client_secret.as_deref().unwrap_or("…");
            let code = answer["error"].as_str().map(|code| format!(" ({})", excerpt(&code.replace(secret, "…"), 60)));
            return Err(Error::invalid(format!("it answered {status}{}", code.unwrap_or_default())));
        }
        let token = answer["access_token"]
            .as_str()
            .filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()));
        let token = token.ok_or_else(|| Error::invalid("its answer has no `access_token`"))?;
        if answer["token_type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
            return Err(Error::invalid("its `token_type` is not Bearer"));
        }
        // Some servers write the number as text.
        let seconds = answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        Ok((token.into(), seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).unwrap_or(DEFAULT_LIFETIME)))
    }

    async fn ask(&self, credentials: &OAuth2, authentication: ClientAuthentication) -> Result<(StatusCode, Value)> {
        let OAuth2 { token_url, client_id, client_secret, scope } = credentials;
        let secret = client_secret.as_deref().unwrap_or_default();
        let mut fields = vec![("grant_type", "client_credentials")];
        fields.extend(scope.as_deref().map(|scope| ("scope", scope)));
        let mut request = self.http.request(Method::POST, token_url).await?.timeout(FETCH_TIMEOUT);
        match authentication {
            ClientAuthentication::Basic => {
                request = request.basic_auth(form_encoded(client_id), Some(form_encoded(secret)))
            }
            ClientAuthentication::InBody => {
                fields.extend([("client_id", client_id.as_str()), ("client_secret", secret)])
            }
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request =
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").header(ACCEPT, "application/json");
        let mut response =
            request.body(body).send().await.map_err(|error| Error::invalid(causes(&error.without_url())))?;
        let answer = serde_json::from_slice(&start_of(&mut response, MAX_RESPONSE_BYTES).await).unwrap_or_default();
        Ok((response.status(), answer))
    }
}
