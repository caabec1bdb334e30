//! Reading a request's body, within its limit.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use super::Services;
use super::extract::unknown_name;
use crate::formats::{Format, text};
use crate::json;
use crate::model::{Content, Error, ErrorKind, Limits, Result, excerpt};

/// A body that is not read yet, so that the caller can be refused first.
pub struct Unread {
    body: Body,
    media_type: String,
    length: Option<usize>,
    limits: Limits,
}

impl FromRequest<Arc<Services>> for Unread {
    type Rejection = Error;

    async fn from_request(request: Request, services: &Arc<Services>) -> Result<Self> {
        let header =
            |name| request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned());
        let (media_type, length) =
            (header(CONTENT_TYPE).unwrap_or_default(), header(CONTENT_LENGTH).and_then(|text| text.parse().ok()));
        Ok(Self { body: request.into_body(), media_type, length, limits: services.replica.limits })
    }
}

impl Unread {
    pub async fn content(self) -> Result<Content> {
        let limit = self.limits.request_bytes;
        self.read(limit, "--max-request-bytes").await
    }

    pub async fn query(self) -> Result<Content> {
        let limit = self.limits.query_bytes;
        self.read(limit, "--max-query-bytes").await
    }

    pub async fn knowledge(self) -> Result<Content> {
        let limit = self.limits.knowledge_bytes;
        self.read(limit, "--max-knowledge-bytes").await
    }

    async fn read(self, limit: usize, flag: &str) -> Result<Content> {
        let too_large = || Error::over_limit(format!("the body is larger than the limit of {limit} bytes ({flag})"));
        if self.length.is_some_and(|length| length > limit) {
            return Err(too_large());
        }
        match Limited::new(self.body, limit).collect().await {
            Ok(bytes) => Ok(Content::new(self.media_type, bytes.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
            Err(error) => {
                Err(Error::unreadable(format!("the body cannot be read, or is not in its Content-Encoding: {error}")))
            }
        }
    }

    /// A JSON object; no body counts as an empty one. `unsupported` are names that a later version may know.
    pub async fn json<T: DeserializeOwned>(self, unsupported: &[&str]) -> Result<T> {
        let (nesting, content) = (self.limits.nesting, self.content().await?);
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
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
            .map_err(|error| misfit(&error, unsupported))
    }
}

fn misfit(error: &serde_path_to_error::Error<serde_json::Error>, unsupported: &[&str]) -> Error {
    let (path, cause) = (excerpt(&error.path().to_string(), 100), json::cause(error.inner()));
    let unknown = |prefix: &str, what: &str| {
        let rest = cause.strip_prefix(prefix)?;
        let (name, expected) = rest.rsplit_once("`, expected ").or_else(|| rest.rsplit_once("`, there are no "))?;
        let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        Some(unknown_name(what, name, &known, unsupported))
    };
    match (unknown("unknown field `", "field"), unknown("unknown variant `", "value")) {
        (Some(error), _) if path.contains('.') => error.in_field(&path),
        (Some(error), _) => error,
        (_, Some(error)) => error.in_field(&path),
        _ if path == "." => Error::invalid(excerpt(&cause, 300)),
        _ => Error::invalid(excerpt(&cause, 300)).in_field(&path),
    }
}
