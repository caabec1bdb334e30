//! The headers and the body of a POST: the endpoint's own headers, the signature and compression.

use std::collections::BTreeMap;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::broker::delivery::Message;
use crate::connectors::binding::header_safe;
use crate::engine::formats::coding::gzip;
use crate::model::{Consumer, Content, Endpoint, Error, OAuth2, Result, WebhookSecret, excerpt, now};

const MAX_HEADER_BYTES: usize = 16 << 10;
/// The headers that the gateway or the HTTP client sets. One that ends in `-` is a prefix.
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

/// Parses the headers that an endpoint's owner wants on every request, and refuses those that cannot be sent.
pub fn parse_custom_headers(headers: &BTreeMap<String, String>) -> Result<HeaderMap> {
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

/// Refuses an endpoint whose own headers cannot be sent.
pub fn validate_headers(endpoint: &Endpoint) -> Result<()> {
    let parsed = endpoint.headers.as_ref().map(parse_custom_headers).transpose();
    let refuse = |error: Error| error.in_field("endpoint.headers");
    parsed
        .map_err(refuse)?
        .map_or(Ok(()), |headers| check_one_authorization(&headers, endpoint.oauth2.as_deref()).map_err(refuse))
}

/// Refuses an `Authorization` header that an access token would take the place of.
pub fn check_one_authorization(headers: &HeaderMap, oauth2: Option<&OAuth2>) -> Result<()> {
    match oauth2.is_some() && headers.contains_key(AUTHORIZATION) {
        true => Err(Error::invalid("give either the header `Authorization` or `oauth2`")),
        false => Ok(()),
    }
}

/// Makes a message of `content` and `headers`, signed as [Standard Webhooks](https://www.standardwebhooks.com/).
///
/// It has one signature by the consumer's secret, and one by each retired secret that is still in its overlap. The
/// signatures are of the body before it is compressed.
pub fn signed_message(
    consumer: &Consumer,
    id: &str,
    mut headers: Vec<(String, String)>,
    content: Content,
) -> Result<Message> {
    let time = now();
    let timestamp = time.as_second().to_string();
    let retired = consumer.retired.iter().filter(|retired| retired.until > time).map(|retired| &retired.secret);
    let sign = |secret: &String| Ok(secret.parse::<WebhookSecret>()?.sign(id, &timestamp, &content.bytes));
    let signatures = [&consumer.secret].into_iter().chain(retired).map(sign).collect::<Result<Vec<_>>>()?;
    let standard = [
        ("content-type", header_safe(content.media_type)),
        ("webhook-id", id.to_owned()),
        ("webhook-timestamp", timestamp),
        ("webhook-signature", signatures.join(" ")),
    ];
    headers.extend(standard.map(|(name, value)| (name.to_owned(), value)));
    let mut body = content.bytes;
    if consumer.options().gzip {
        body = gzip(&body)?.into();
        headers.push(("content-encoding".to_owned(), "gzip".to_owned()));
    }
    Ok(Message { headers, body, route: None })
}
