//! Requests to one gateway, as one caller.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, ETAG, HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Identity, Method, StatusCode, redirect};
use serde_json::Value;
use url::{Host, Url};

use crate::engine::access::Tokens;
use crate::model::{Claims, Content, Error, ErrorKind, Owner, Result, excerpt};
use crate::runtime::outgoing::{causes, cryptography, read_file};

/// Each request gets a token of its own, so this need only outlast a waiting pull.
const TOKEN_LIFETIME: Duration = Duration::from_secs(120);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Reasoning over a large knowledge document takes minutes.
const ANSWER_LIMIT: Duration = Duration::from_secs(15 * 60);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const LARGEST_PAGE: usize = 1000;

/// Those of someone who holds the gateway's key, and acts as its administrator and as any party.
pub const ALL_ROLES: [&str; 4] = ["admin", "publisher", "subscriber", "consumer"];

#[derive(Clone)]
pub enum Credential {
    Token(String),
    /// The gateway's own key, and whom to sign tokens for.
    Key(Arc<Tokens>, Owner, Claims),
}

/// Files in PEM, for a gateway that serves TLS.
#[derive(Default)]
pub struct Trust {
    /// In place of the machine's own.
    pub authorities: Option<PathBuf>,
    /// A certificate chain and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    credential: Credential,
}

pub struct ApiRequest {
    method: Method,
    path: String,
    query: Vec<(String, String)>,
    headers: Vec<(&'static str, String)>,
    body: Option<Content>,
}

pub struct Answer {
    pub status: StatusCode,
    pub content: Content,
    headers: HeaderMap,
}

/// How often a request is sent again, and who is told of each pause.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    pub retries: u32,
    pub on_pause: &'a dyn Fn(&Error, Duration),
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

impl Answer {
    pub fn json(&self) -> Result<Value> {
        serde_json::from_slice(&self.content.bytes)
            .map_err(|_| Error::invalid("the answer is not JSON; is that the address of a gateway?"))
    }

    pub fn version(&self) -> Option<String> {
        Some(self.headers.get(ETAG)?.to_str().ok()?.to_owned())
    }

    fn retry_after(&self) -> Option<u32> {
        self.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()
    }

    /// A refusal becomes the error that the gateway made it from.
    fn accepted(self) -> Result<Self> {
        let kind = match self.status.as_u16() {
            200..300 => return Ok(self),
            400 => ErrorKind::Unreadable,
            401 => ErrorKind::Unauthenticated,
            403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            406 => ErrorKind::NotAcceptable,
            409 => ErrorKind::Conflict,
            412 => ErrorKind::PreconditionFailed,
            413 => ErrorKind::OverLimit,
            415 => ErrorKind::UnsupportedMedia,
            422 => ErrorKind::Invalid,
            429 => ErrorKind::OverQuota(self.retry_after().unwrap_or(1)),
            502..=504 => ErrorKind::Unavailable,
            _ => ErrorKind::Internal,
        };
        Err(match self.json().unwrap_or_default()["detail"].as_str() {
            Some(detail) => Error::new(kind, detail),
            None => {
                let start = excerpt(String::from_utf8_lossy(&self.content.bytes).trim(), 200);
                Error::new(kind, format!("the answer is {}, and not a gateway's: {start}", self.status))
            }
        })
    }
}

/// Those of a JSON array; anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Client {
    /// `url` has no slash at its end.
    pub fn new(url: &str, credential: Credential, trust: &Trust) -> Result<Self> {
        let parsed = Url::parse(url).map_err(|error| Error::invalid(error).within(url))?;
        // It fails only if a provider is installed already.
        let _ = cryptography().install_default();
        // A redirect would take the request to an address that the user has not named.
        let mut builder = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .timeout(ANSWER_LIMIT)
            .user_agent(concat!("infod/", env!("CARGO_PKG_VERSION")));
        let is_loopback = match parsed.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        if is_loopback || matches!(credential, Credential::Key(..)) {
            builder = builder.no_proxy();
        }
        if let Some(path) = &trust.authorities {
            let found = Certificate::from_pem_bundle(&read_file(path, "--ca")?).ok().filter(|found| !found.is_empty());
            builder = builder.tls_certs_only(found.ok_or_else(|| Error::invalid("--ca has no certificate in PEM"))?);
        } else if parsed.scheme() == "http" {
            // The machine may have no roots to load.
            builder = builder.tls_certs_only([]);
        }
        if let Some((chain, key)) = &trust.identity {
            let pem = [read_file(chain, "--cert")?, read_file(key, "--key")?].join(&b'\n');
            let unreadable = |_| Error::invalid("--cert and --key must be certificates and a key, in PEM");
            builder = builder.identity(Identity::from_pem(&pem).map_err(unreadable)?);
        }
        let http = builder.build().map_err(|error| Error::invalid(format!("cannot set up TLS: {}", causes(&error))))?;
        Ok(Self { http, url: url.to_owned(), credential })
    }

    /// The answer, whatever its status.
    pub async fn exchange(&self, call: &ApiRequest) -> Result<Answer> {
        let mut url = Url::parse(&format!("{}{}", self.url, call.path)).map_err(Error::invalid)?;
        if !call.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&call.query);
        }
        let token = match &self.credential {
            Credential::Token(token) => token.clone(),
            Credential::Key(tokens, name, claims) => tokens.issue(name, claims, TOKEN_LIFETIME)?,
        };
        let request = self.http.request(call.method.clone(), url).bearer_auth(token);
        let mut request = call.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        if let Some(Content { media_type, bytes }) = &call.body {
            request = request.header(CONTENT_TYPE, media_type).body(bytes.clone());
        }
        let response = request.send().await.map_err(|error| self.unanswered(error))?;
        let status = response.status();
        let headers = response.headers().clone();
        let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let content = Content::new(media_type, response.bytes().await.map_err(|error| self.unanswered(error))?);
        Ok(Answer { status, content, headers })
    }

    fn unanswered(&self, error: reqwest::Error) -> Error {
        if error.is_builder() {
            return Error::invalid("the token, the media type or the key has a character that no header can hold");
        }
        let cause = causes(&error.without_url());
        let cure = if cause.contains("UnknownIssuer") { "; name its authority with --ca" } else { "" };
        Error::new(ErrorKind::Unavailable, format!("no answer from {}: {cause}{cure}", self.url))
    }

    pub async fn send(&self, call: &ApiRequest) -> Result<Answer> {
        self.exchange(call).await?.accepted()
    }

    pub async fn json(&self, call: &ApiRequest) -> Result<Value> {
        self.send(call).await?.json()
    }

    /// `None` if there is no such thing.
    pub async fn find(&self, path: &str) -> Result<Option<Answer>> {
        match self.send(&ApiRequest::get(path)).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// Waits out quotas, overload and lost connections. The call must do no harm if it arrives twice.
    pub async fn insist(&self, call: &ApiRequest, Patience { retries, on_pause }: Patience<'_>) -> Result<Value> {
        let mut failures = 0;
        loop {
            let answer = self.exchange(call).await;
            let asked = answer.as_ref().ok().and_then(Answer::retry_after).unwrap_or(0);
            match answer.and_then(Answer::accepted) {
                Err(error)
                    if failures < retries && matches!(error.kind, ErrorKind::Unavailable | ErrorKind::OverQuota(_)) =>
                {
                    let growing = (FIRST_PAUSE * (1 << failures.min(6))).mul_f32(1.0 + fastrand::f32() / 4.0);
                    let pause = growing.max(Duration::from_secs(asked.into())).min(LONGEST_PAUSE);
                    on_pause(&error, pause);
                    tokio::time::sleep(pause).await;
                    failures += 1;
                }
                outcome => return outcome?.json(),
            }
        }
    }

    /// Hands over a list's items page by page, until there have been `most`, or `take` says that it has had enough.
    pub async fn pages(
        &self,
        mut call: ApiRequest,
        most: Option<usize>,
        mut take: impl FnMut(&Value) -> Result<bool>,
    ) -> Result<()> {
        let given = call.query.len();
        let mut left = most.unwrap_or(usize::MAX);
        let mut cursor = None;
        while left > 0 {
            call.query.truncate(given);
            call = call.query([("limit", left.min(LARGEST_PAGE).to_string())]).query(cursor.map(|it| ("cursor", it)));
            let page = self.json(&call).await?;
            left = left.saturating_sub(items(&page["items"]).len());
            cursor = page["next"].as_str().map(str::to_owned);
            if !take(&page)? || cursor.is_none() {
                break;
            }
        }
        Ok(())
    }

    pub async fn list(&self, call: ApiRequest, most: Option<usize>) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        let keep = |page: &Value| {
            all.extend_from_slice(items(&page["items"]));
            Ok(true)
        };
        self.pages(call, most, keep).await?;
        Ok(all)
    }
}
