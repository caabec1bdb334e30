//! Requests to one gateway's REST API, as one caller, with retries and paging.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode;
use reqwest::header::{CONTENT_TYPE, ETAG, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Certificate, Identity, Method, StatusCode, redirect};
use serde_json::Value;
use url::{Host, Url};

use super::problem;
use crate::engine::access::Tokens;
use crate::model::{Claims, Content, Error, ErrorKind, Owner, Result};
use crate::runtime::outgoing::{causes, cryptography, read_file};

/// Each request gets a token of its own, so a token need only outlast a pull that waits.
const TOKEN_LIFETIME: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This timeout is long because reasoning over a large knowledge document takes minutes.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(300);
const MAX_PAGE_SIZE: usize = 1000;

/// The roles that someone who holds the gateway's key gives themselves, to act as its administrator and as any party.
pub const ALL_ROLES: [&str; 4] = ["admin", "publisher", "subscriber", "consumer"];

/// How the client proves who is calling.
#[derive(Clone)]
pub enum Credential {
    Token(String),
    /// The gateway's own key, with which the client signs a token for each request.
    Key {
        tokens: Arc<Tokens>,
        caller: Owner,
        claims: Claims,
    },
}

/// Files in PEM, for a gateway that serves TLS.
#[derive(Default)]
pub struct TlsFiles {
    /// The authorities to trust in place of the machine's own.
    pub authorities: Option<PathBuf>,
    /// The client's certificate chain and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// Calls one gateway. Clones are cheap, and share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    credential: Credential,
}

/// A request whose path is relative to the gateway's URL. It can be sent more than once.
pub struct ApiRequest {
    method: Method,
    path: String,
    query: Vec<(String, String)>,
    headers: Vec<(&'static str, String)>,
    body: Option<Content>,
}

/// A response whose body has been read whole.
pub struct ApiResponse {
    pub status: StatusCode,
    pub content: Content,
    headers: HeaderMap,
}

/// How often a failed request is sent again.
#[derive(Clone, Copy)]
pub struct RetryPolicy<'a> {
    pub max_retries: u32,
    /// Is called with the error and the delay, before each wait.
    pub on_retry: &'a dyn Fn(&Error, Duration),
}

impl ApiRequest {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), query: Vec::new(), headers: Vec::new(), body: None }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: impl Into<String>, body: Content) -> Self {
        Self::new(Method::POST, path).body(body)
    }

    pub fn put(path: impl Into<String>, body: Content) -> Self {
        Self::new(Method::PUT, path).body(body)
    }

    pub fn body(self, body: Content) -> Self {
        Self { body: Some(body), ..self }
    }

    pub fn query<'a>(mut self, pairs: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        self.query.extend(pairs.into_iter().map(|(name, value)| (name.to_owned(), value)));
        self
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn cascading(self, cascade: bool) -> Self {
        self.query(cascade.then(|| ("cascade", "true".to_owned())))
    }
}

impl ApiResponse {
    pub fn json(&self) -> Result<Value> {
        serde_json::from_slice(&self.content.bytes)
            .map_err(|_| Error::invalid("the answer is not JSON; is that the address of a gateway?"))
    }

    /// The `ETag`, as `If-Match` needs it.
    pub fn version(&self) -> Option<String> {
        Some(self.headers.get(ETAG)?.to_str().ok()?.to_owned())
    }

    /// The label of a knowledge document, if it has one.
    pub fn label(&self) -> Result<Option<Value>> {
        let decode = |header: &HeaderValue| serde_json::from_slice(&Vec::from_iter(percent_decode(header.as_bytes())));
        self.headers.get("infod-label").map(decode).transpose().map_err(Error::invalid)
    }

    fn retry_after(&self) -> Option<u32> {
        self.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()
    }

    /// Turns a refusal back into the error that the gateway made it from.
    fn error_for_status(self) -> Result<Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        Err(problem::parse(self.status, self.retry_after(), &self.content.bytes))
    }
}

/// The items of a JSON array. Any other value has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Whether an error, or one of its causes, says that no trusted authority has signed the gateway's certificate.
fn is_unknown_issuer(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(error) = error.downcast_ref::<rustls::Error>() {
        return matches!(error, rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer));
    }
    match error.downcast_ref::<std::io::Error>() {
        // The `source` of an I/O error skips the error that it wraps.
        Some(error) => error.get_ref().is_some_and(|inner| is_unknown_issuer(inner)),
        None => error.source().is_some_and(is_unknown_issuer),
    }
}

impl Client {
    /// `url` must not end in a slash.
    pub fn new(url: &str, credential: Credential, tls: &TlsFiles) -> Result<Self> {
        let parsed = Url::parse(url).map_err(|error| Error::invalid(error).within(url))?;
        // This fails only if a provider is installed already.
        let _ = cryptography().install_default();
        // A redirect would take the request to an address that the user has not named.
        let mut builder = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(RESPONSE_TIMEOUT)
            .user_agent(concat!("infod/", env!("CARGO_PKG_VERSION")));
        let is_loopback = match parsed.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        if is_loopback || matches!(credential, Credential::Key { .. }) {
            builder = builder.no_proxy();
        }
        if let Some(path) = &tls.authorities {
            let found = Certificate::from_pem_bundle(&read_file(path, "--ca")?).ok().filter(|found| !found.is_empty());
            builder = builder.tls_certs_only(found.ok_or_else(|| Error::invalid("--ca has no certificate in PEM"))?);
        } else if parsed.scheme() == "http" {
            // The machine may have no roots to load.
            builder = builder.tls_certs_only([]);
        }
        if let Some((chain, key)) = &tls.identity {
            let pem = [read_file(chain, "--cert")?, read_file(key, "--key")?].join(&b'\n');
            let unreadable = |_| Error::invalid("--cert and --key must be certificates and a key, in PEM");
            builder = builder.identity(Identity::from_pem(&pem).map_err(unreadable)?);
        }
        let http = builder.build().map_err(|error| Error::invalid(format!("cannot set up TLS: {}", causes(&error))))?;
        Ok(Self { http, url: url.to_owned(), credential })
    }

    /// Sends a request, and returns the response whatever its status.
    pub async fn exchange(&self, request: &ApiRequest) -> Result<ApiResponse> {
        let mut url = Url::parse(&format!("{}{}", self.url, request.path)).map_err(Error::invalid)?;
        if !request.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&request.query);
        }
        let token = match &self.credential {
            Credential::Token(token) => token.clone(),
            Credential::Key { tokens, caller, claims } => tokens.issue(caller, claims, TOKEN_LIFETIME)?,
        };
        let mut builder = self.http.request(request.method.clone(), url).bearer_auth(token);
        for (name, value) in &request.headers {
            builder = builder.header(*name, value);
        }
        if let Some(Content { media_type, bytes }) = &request.body {
            builder = builder.header(CONTENT_TYPE, media_type).body(bytes.clone());
        }
        let response = builder.send().await.map_err(|error| self.transport_error(error))?;
        let status = response.status();
        let headers = response.headers().clone();
        let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let content = Content::new(media_type, response.bytes().await.map_err(|error| self.transport_error(error))?);
        Ok(ApiResponse { status, content, headers })
    }

    fn transport_error(&self, error: reqwest::Error) -> Error {
        if error.is_builder() {
            return Error::invalid("the token, the media type or the key has a character that no header can hold");
        }
        let advice = if is_unknown_issuer(&error) { "; name its authority with --ca" } else { "" };
        let cause = causes(&error.without_url());
        Error::new(ErrorKind::Unavailable, format!("no answer from {}: {cause}{advice}", self.url))
    }

    /// Sends a request. A status other than 2xx is an error.
    pub async fn send(&self, request: &ApiRequest) -> Result<ApiResponse> {
        self.exchange(request).await?.error_for_status()
    }

    /// Sends a request, and parses the response.
    pub async fn json(&self, request: &ApiRequest) -> Result<Value> {
        self.send(request).await?.json()
    }

    /// Gets a resource, or `None` if there is no such resource.
    pub async fn find(&self, path: &str) -> Result<Option<ApiResponse>> {
        match self.send(&ApiRequest::get(path)).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// Works as [`Self::json`], but retries after an exceeded quota, overload or a lost connection.
    ///
    /// The backoff is exponential with jitter, and at least the response's `Retry-After`. The request must do no harm
    /// if it arrives twice.
    pub async fn json_with_retries(
        &self,
        request: &ApiRequest,
        RetryPolicy { max_retries, on_retry }: RetryPolicy<'_>,
    ) -> Result<Value> {
        let mut failures = 0;
        loop {
            let response = self.exchange(request).await;
            let retry_after = response.as_ref().ok().and_then(ApiResponse::retry_after).unwrap_or(0);
            match response.and_then(ApiResponse::error_for_status) {
                Err(error)
                    if failures < max_retries
                        && matches!(error.kind, ErrorKind::Unavailable | ErrorKind::OverQuota(_)) =>
                {
                    let backoff = (INITIAL_BACKOFF * (1 << failures.min(6))).mul_f32(1.0 + fastrand::f32() / 4.0);
                    let delay = backoff.max(Duration::from_secs(retry_after.into())).min(MAX_BACKOFF);
                    on_retry(&error, delay);
                    tokio::time::sleep(delay).await;
                    failures += 1;
                }
                outcome => return outcome?.json(),
            }
        }
    }

    /// Calls `on_page` with each page of a list, until there have been `limit` items or it returns false.
    pub async fn for_each_page(
        &self,
        mut request: ApiRequest,
        limit: Option<usize>,
        mut on_page: impl FnMut(&Value) -> Result<bool>,
    ) -> Result<()> {
        let fixed_parameters = request.query.len();
        let mut left = limit.unwrap_or(usize::MAX);
        let mut cursor = None;
        while left > 0 {
            request.query.truncate(fixed_parameters);
            request =
                request.query([("limit", left.min(MAX_PAGE_SIZE).to_string())]).query(cursor.map(|it| ("cursor", it)));
            let page = self.json(&request).await?;
            left = left.saturating_sub(items(&page["items"]).len());
            cursor = page["next"].as_str().map(str::to_owned);
            if !on_page(&page)? || cursor.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Collects the items of all pages of a list, up to `limit`.
    pub async fn list(&self, request: ApiRequest, limit: Option<usize>) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        let keep = |page: &Value| {
            all.extend_from_slice(items(&page["items"]));
            Ok(true)
        };
        self.for_each_page(request, limit, keep).await?;
        Ok(all)
    }
}
