//! Fetches a feed over HTTP, under the address guard.

use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::header::{
    ACCEPT_ENCODING, CONTENT_TYPE, ETAG, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, LOCATION,
};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::http::{AuthorizingClient, check_one_authorization, parse_custom_headers, retry_after};
use crate::broker::connections::{FeedClient, Fetched, Validators};
use crate::model::{Content, Error, FeedInput, Result};
use crate::runtime::outgoing::{Outgoing, causes, header, read_body};

/// For each request, with its answer's body.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;

pub struct HttpFeeds {
    client: AuthorizingClient,
}

impl HttpFeeds {
    pub fn new(outgoing: &Outgoing) -> Result<Self> {
        Ok(Self { client: AuthorizingClient::new(outgoing.guarded_client(TIMEOUT)?) })
    }

    /// Follows redirects one by one, so that the guard sees each. Only the feed's own server gets its credentials.
    async fn request(&self, feed: &FeedInput, known: &Validators) -> Result<Response> {
        let first = Url::parse(&feed.url).map_err(Error::invalid)?;
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let is_own_server = url.origin() == first.origin();
            let mut headers = if is_own_server { parse_custom_headers(&feed.headers)? } else { Default::default() };
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
            for (name, value) in [(IF_NONE_MATCH, &known.etag), (IF_MODIFIED_SINCE, &known.last_modified)] {
                headers.extend(value.as_ref().and_then(|value| Some((name, HeaderValue::try_from(value).ok()?))));
            }
            let request = self.client.http.request(Method::GET, url.as_str()).await;
            let request =
                request.map_err(|error| if url == first { error } else { error.within("the feed's redirect") })?;
            let credentials = feed.oauth2.as_ref().filter(|_| is_own_server);
            let response = self.client.send(request.headers(headers), credentials).await?.response;
            let response = response.map_err(|error| Error::unavailable(causes(&error.without_url())))?;
            let location = header(&response, LOCATION);
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) || location.is_empty() {
                return Ok(response);
            }
            let next = url.join(location).ok().filter(|next| next.scheme() == "https" || url.scheme() == "http");
            url = next.ok_or_else(|| Error::unavailable("the feed redirects to no URL, or to one without TLS"))?;
        }
        Err(Error::unavailable(format!("the feed redirects more than {MAX_REDIRECTS} times")))
    }

    async fn read(&self, feed: &FeedInput, known: &Validators, max_bytes: usize) -> Result<Fetched> {
        let mut response = self.request(feed, known).await?;
        match response.status() {
            StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION => {}
            StatusCode::NOT_MODIFIED | StatusCode::NO_CONTENT => return Ok(Fetched::Unchanged),
            status => {
                let error = Error::unavailable(format!("the feed answered {status}"));
                return Ok(Fetched::Failed { error, retry_after: retry_after(response.headers()) });
            }
        }
        let body = read_body(&mut response, max_bytes, TIMEOUT).await?;
        let [etag, last_modified] =
            [ETAG, LAST_MODIFIED].map(|name| Some(header(&response, name).to_owned()).filter(|it| !it.is_empty()));
        Ok(Fetched::Document(Content::new(header(&response, CONTENT_TYPE), body), Validators { etag, last_modified }))
    }
}

impl FeedClient for HttpFeeds {
    fn validate(&self, feed: &FeedInput) -> Result<()> {
        check_one_authorization(&parse_custom_headers(&feed.headers)?, feed.oauth2.as_ref())
    }

    fn fetch<'a>(&'a self, feed: &'a FeedInput, known: &'a Validators, max_bytes: usize) -> BoxFuture<'a, Fetched> {
        Box::pin(async move {
            self.read(feed, known, max_bytes).await.unwrap_or_else(|error| Fetched::Failed { error, retry_after: None })
        })
    }
}
