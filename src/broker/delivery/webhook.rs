//! One signed POST to an endpoint.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode};

use super::parcel::Parcel;
use crate::model::{Attempt, Consumer, Endpoint, Error, Result, excerpt, now};
use crate::runtime::outgoing::{AddressGuard, Outgoing, causes, start_of};

/// For the whole exchange. A queue's lease must outlast it.
pub const TIME_LIMIT: Duration = Duration::from_secs(15);
/// An answer is read this far so that its connection can be used again.
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// In characters, for the attempt log.
const KEPT_OF_ANSWER: usize = 512;
/// However long an endpoint asks for, it is tried again within this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
const MAX_HEADER_BYTES: usize = 16 << 10;
const RESERVED_HEADERS: [&str; 12] = [
    "ce-",
    "content-",
    "webhook-",
    "proxy-",
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "te",
    "upgrade",
    "expect",
    "soapaction",
];

pub struct Webhooks {
    client: Client,
    guard: AddressGuard,
}

#[derive(Clone, Copy)]
pub enum Refusal {
    /// It may take the same later.
    Passing,
    /// It refuses this request, and might take the next.
    Final,
    /// It wants no more.
    Gone,
}

/// An endpoint's own headers, if they can be sent.
pub fn check_headers(headers: &BTreeMap<String, String>) -> Result<HeaderMap> {
    if headers.iter().map(|(name, value)| name.len() + value.len() + 32).sum::<usize>() > MAX_HEADER_BYTES {
        return Err(Error::invalid(format!("the headers may have {MAX_HEADER_BYTES} bytes in all")));
    }
    let header = |(name, value): (&String, &String)| {
        let refuse = |why: &str| Error::invalid(format!("the header `{}` {why}", excerpt(name, 60)));
        let name = HeaderName::try_from(name).map_err(|_| refuse("has no valid name"))?;
        let is_reserved =
            |reserved: &&str| name == *reserved || (reserved.ends_with('-') && name.as_str().starts_with(reserved));
        if RESERVED_HEADERS.iter().any(is_reserved) {
            return Err(refuse("is set by the gateway"));
        }
        let mut value =
            HeaderValue::try_from(value).map_err(|_| refuse("has a line break or control character in its value"))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    headers.iter().map(header).collect()
}

impl Webhooks {
    pub fn new(outgoing: &Outgoing) -> Result<Self> {
        Ok(Self { client: outgoing.guarded_client(TIME_LIMIT)?, guard: outgoing.guard.clone() })
    }

    /// What came of it and, if it failed, what follows and how long the endpoint asks to be left alone.
    pub async fn post(&self, consumer: &Consumer, parcel: &Parcel) -> (Attempt, Option<(Refusal, Option<Duration>)>) {
        let time = now();
        let started = Instant::now();
        let answer = self.exchange(consumer, parcel).await;
        let (status, response, retry_after) =
            answer.as_ref().map_or((None, "", None), |(status, body, pause)| (Some(*status), body, *pause));
        let refusal = match status.map(|status| status.as_u16()) {
            Some(200..300) => None,
            Some(400 | 413 | 415 | 422) => Some(Refusal::Final),
            Some(410) => Some(Refusal::Gone),
            _ => Some(Refusal::Passing),
        };
        let error = refusal.map(|_| match &answer {
            Ok((status, ..)) if status.is_redirection() => {
                format!("the endpoint answered {status}, and redirects are not followed")
            }
            Ok((status, ..)) => format!("the endpoint answered {status}"),
            Err(error) => error.detail.clone(),
        });
        let attempt = Attempt {
            time,
            id: parcel.id.clone(),
            notifications: parcel.count,
            delivered: refusal.is_none(),
            status: status.map(|status| status.as_u16()),
            error,
            response: response.to_owned(),
            milliseconds: started.elapsed().as_millis() as usize,
            label: parcel.label.clone(),
        };
        (attempt, refusal.map(|refusal| (refusal, retry_after)))
    }

    async fn exchange(&self, consumer: &Consumer, parcel: &Parcel) -> Result<(StatusCode, String, Option<Duration>)> {
        let endpoint @ Endpoint { url, headers, .. } =
            consumer.endpoint.as_ref().ok_or_else(|| Error::invalid("it has no endpoint"))?;
        let request = self
            .client
            .post(self.guard.parse(url)?)
            .headers(headers.as_ref().map(check_headers).transpose()?.unwrap_or_default());
        let request = parcel.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response =
            request.body(parcel.body.clone()).send().await.map_err(|error| match error.is_timeout() {
                true => Error::invalid(format!("the endpoint did not answer within {} s", TIME_LIMIT.as_secs())),
                false => Error::invalid(causes(&error.without_url())),
            })?;
        let body = start_of(&mut response, MAX_ANSWER_BYTES).await;
        let mut start = String::from_utf8_lossy(&body[..body.len().min(4 * KEPT_OF_ANSWER)]).into_owned();
        // An answer may quote the request, and it is stored in clear, where an administrator may read it.
        endpoint.credentials().for_each(|credential| start = start.replace(credential, "…"));
        Ok((
            response.status(),
            excerpt(&start, KEPT_OF_ANSWER),
            retry_after(&response).map(|pause| pause.min(LONGEST_RETRY_AFTER)),
        ))
    }
}

/// Seconds, or a date in any of HTTP's three forms.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(text.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
}
