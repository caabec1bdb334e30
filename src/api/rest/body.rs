//! Reading a request's body, within its limit.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Services;
use super::extract::unknown_name;
use super::load::Share;
use crate::engine::formats::coding::Decoder;
use crate::engine::formats::{Format, footprint, text};
use crate::engine::json;
use crate::model::{Content, Error, ErrorKind, Limits, Result, excerpt};
use crate::runtime::workers;

/// A request that publishes counts for at least this much, for all that it holds beside its body. Any other counts only
/// beyond it, so that an overloaded gateway still lets consumers pull and acknowledge.
pub const SMALL: usize = 64 << 10;
/// A body that stalls for this long is given up, with its share of the load.
const PATIENCE: Duration = Duration::from_secs(60);

/// A body that is not read yet, so that the caller can be refused first.
pub struct Unread {
    body: Body,
    media_type: String,
    coding: String,
    length: Option<usize>,
    limits: Limits,
    share: Share,
    purpose: Purpose,
}

/// What a body is for, as far as that bears on the memory that it takes.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Events,
    Knowledge,
    Other,
}

/// The body of a request that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl FromRequest<Arc<Services>> for Unread {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Arc<Services>) -> Result<Self> {
        let header =
            |name| request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned());
        let media_type = header(CONTENT_TYPE).unwrap_or_default();
        let coding = header(CONTENT_ENCODING).unwrap_or_default();
        let length = header(CONTENT_LENGTH).and_then(|text| text.parse().ok());
        let reservation = request.extensions().get().cloned().unwrap_or_default();
        Ok(Self {
            body: request.into_body(),
            media_type,
            coding,
            length,
            limits: services.replica.limits,
            share: services.load.share(reservation),
            purpose: Purpose::Other,
        })
    }
}

impl Unread {
    pub async fn content(self) -> Result<Content> {
        let limit = self.limits.request_bytes;
        self.read(limit, "--max-request-bytes").await
    }

    pub async fn events(mut self) -> Result<Content> {
        self.share.grow_to(SMALL)?;
        self.purpose = Purpose::Events;
        self.content().await
    }

    /// A peer's parcel or pull.
    pub async fn message(self) -> Result<Content> {
        let limit = crate::broker::federation::PeerMessage::max_bytes(&self.limits);
        self.read(limit, "three times --max-request-bytes, and 2 MiB").await
    }

    pub async fn query(self) -> Result<Content> {
        let limit = self.limits.query_bytes;
        self.read(limit, "--max-query-bytes").await
    }

    pub async fn knowledge(mut self) -> Result<Content> {
        self.purpose = Purpose::Knowledge;
        let limit = self.limits.knowledge_bytes;
        self.read(limit, "--max-knowledge-bytes").await
    }

    async fn read(mut self, limit: usize, flag: &str) -> Result<Content> {
        let check = |length: usize| match length > limit {
            true => Err(Error::over_limit(format!("the body is larger than the limit of {limit} bytes ({flag})"))),
            false => Ok(length),
        };
        check(self.length.unwrap_or_default())?;
        let mut decoder = Decoder::for_coding(&self.coding)?;
        let mut received = 0;
        let stalled = |_| Error::unreadable(format!("no more of the body came for {} s", PATIENCE.as_secs()));
        while let Some(frame) = tokio::time::timeout(PATIENCE, self.body.frame()).await.map_err(stalled)? {
            let frame = frame.map_err(|error| Error::unreadable(format!("the body cannot be read: {error}")))?;
            let chunk = frame.into_data().unwrap_or_default();
            received = check(received + chunk.len())?;
            decoder.push(&chunk, |length| if check(length)? > SMALL { self.share.grow_to(length) } else { Ok(()) })?;
        }
        let mut bytes = if received == 0 { Vec::new() } else { decoder.finish()? };
        check(bytes.len())?;
        if bytes.len() > SMALL || self.purpose == Purpose::Events {
            let format = Format::of(&self.media_type).ok();
            let has_parts = text::essence(&self.media_type).starts_with("multipart/");
            let is_opaque = self.purpose == Purpose::Events && format == Some(Format::Opaque) && !has_parts;
            let max_records = if self.purpose == Purpose::Knowledge { usize::MAX } else { self.limits.batch_events };
            let is_small = bytes.len() <= SMALL;
            let measure = move || match is_opaque {
                true => Ok((footprint::of_opaque(&bytes), bytes)),
                false => Ok((footprint::of_document(&bytes, format, max_records), bytes)),
            };
            let estimate;
            (estimate, bytes) = if is_small { measure()? } else { workers::run_unqueued(measure).await? };
            self.share.reserve(estimate.max(SMALL)).await?;
        }
        Ok(Content::new(self.media_type, self.share.holding(bytes)))
    }

    /// A JSON object; no body counts as an empty one.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let nesting = self.limits.nesting;
        let content = self.content().await?;
        // Nothing but JSON can be meant here, so `curl -d` needs no header.
        if !content.media_type.is_empty()
            && !content.bytes.is_empty()
            && !matches!(Format::of(&content.media_type)?, Format::Json | Format::Form)
        {
            let media_type = excerpt(&content.media_type, 80);
            return Err(Error::new(
                ErrorKind::UnsupportedMedia,
                format!("the body must be application/json, not `{media_type}`"),
            ));
        }
        let text = text::decode(&content)?;
        let text = if text.trim().is_empty() { "{}" } else { &text };
        json::check(text, nesting)?;
        serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|error| json::syntax_error(&error))?;
        if !text.trim_start().starts_with('{') {
            return Err(Error::invalid("the body must be a JSON object"));
        }
        from_json(text)
    }
}

/// Reads well-formed JSON, and names the field that does not fit.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| misfit(&error))
}

fn misfit(error: &serde_path_to_error::Error<serde_json::Error>) -> Error {
    let path = excerpt(&error.path().to_string(), 100);
    let cause = json::message_without_position(error.inner());
    let unknown = |prefix: &str, what: &str| {
        let rest = cause.strip_prefix(prefix)?;
        let (name, expected) = rest.rsplit_once("`, expected ").or_else(|| rest.rsplit_once("`, there are no "))?;
        let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        Some(unknown_name(what, name, &known))
    };
    match (unknown("unknown field `", "field"), unknown("unknown variant `", "value")) {
        (Some(error), _) if path.contains('.') => error.in_field(&path),
        (Some(error), _) => error,
        (_, Some(error)) => error.in_field(&path),
        _ if path == "." => Error::invalid(excerpt(&cause, 300)),
        _ => Error::invalid(excerpt(&cause, 300)).in_field(&path),
    }
}
