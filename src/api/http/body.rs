//! Reading a request's body: within its size limit, decompressed, and counted in the gateway's load.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;

use super::json;
use super::load::{LoadShare, SMALL_BODY_BYTES};
use super::services::Services;
use crate::broker::federation::PeerMessage;
use crate::engine::formats::coding::Decoder;
use crate::engine::formats::{Format, footprint, text};
use crate::model::{Content, Error, Limits, Result};
use crate::runtime::workers;

/// A body that sends nothing for this long is abandoned, which frees its share of the load.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// An extractor for a body that has not been read yet, so that a handler can refuse the caller before it takes their
/// bytes. Each reading method applies the size limit for one kind of request.
pub struct UnreadBody {
    body: Body,
    media_type: String,
    coding: String,
    length: Option<usize>,
    limits: Limits,
    share: LoadShare,
    purpose: Purpose,
}

/// What a body is for. The estimate of its working memory depends on this.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Events,
    Knowledge,
    Other,
}

impl FromRequest<Arc<Services>> for UnreadBody {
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

impl UnreadBody {
    /// Reads a body of up to `--max-request-bytes`.
    pub async fn content(self) -> Result<Content> {
        let limit = self.limits.request_bytes;
        self.read(limit, "--max-request-bytes").await
    }

    /// Reads a body that is to be published. It counts in the load however small it is.
    pub async fn events(mut self) -> Result<Content> {
        self.share.grow_to(SMALL_BODY_BYTES)?;
        self.purpose = Purpose::Events;
        self.content().await
    }

    /// Reads a message from a peer gateway.
    pub async fn peer_message(self) -> Result<Content> {
        let limit = PeerMessage::max_bytes(&self.limits);
        self.read(limit, "three times --max-request-bytes, and 2 MiB").await
    }

    /// Reads a body of up to `--max-query-bytes`.
    pub async fn query(self) -> Result<Content> {
        let limit = self.limits.query_bytes;
        self.read(limit, "--max-query-bytes").await
    }

    /// Reads a knowledge document of up to `--max-knowledge-bytes`.
    pub async fn knowledge(mut self) -> Result<Content> {
        self.purpose = Purpose::Knowledge;
        let limit = self.limits.knowledge_bytes;
        self.read(limit, "--max-knowledge-bytes").await
    }

    /// `limit` applies both before and after decompression. `flag` says in the error where the limit comes from.
    async fn read(mut self, limit: usize, flag: &str) -> Result<Content> {
        let check_length = |length: usize| match length > limit {
            true => Err(Error::over_limit(format!("the body is larger than the limit of {limit} bytes ({flag})"))),
            false => Ok(length),
        };
        check_length(self.length.unwrap_or_default())?;
        let mut decoder = Decoder::for_coding(&self.coding)?;
        let mut received = 0;
        let stalled = |_| Error::unreadable(format!("no more of the body came for {} s", STALL_TIMEOUT.as_secs()));
        while let Some(frame) = tokio::time::timeout(STALL_TIMEOUT, self.body.frame()).await.map_err(stalled)? {
            let frame = frame.map_err(|error| Error::unreadable(format!("the body cannot be read: {error}")))?;
            let chunk = frame.into_data().unwrap_or_default();
            received = check_length(received + chunk.len())?;
            decoder.push(&chunk, |length| {
                if check_length(length)? > SMALL_BODY_BYTES { self.share.grow_to(length) } else { Ok(()) }
            })?;
        }
        let mut bytes = if received == 0 { Vec::new() } else { decoder.finish()? };
        check_length(bytes.len())?;
        if bytes.len() > SMALL_BODY_BYTES || self.purpose == Purpose::Events {
            bytes = self.reserve_working_memory(bytes).await?;
        }
        Ok(Content::new(self.media_type, self.share.attach_to(bytes)))
    }

    /// Estimates the memory that working on `bytes` will take, waits until that much is free, and hands the bytes back.
    async fn reserve_working_memory(&mut self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let format = Format::of(&self.media_type).ok();
        let has_parts = text::essence(&self.media_type).starts_with("multipart/");
        let is_opaque = self.purpose == Purpose::Events && format == Some(Format::Opaque) && !has_parts;
        let max_records = if self.purpose == Purpose::Knowledge { usize::MAX } else { self.limits.batch_events };
        let is_small = bytes.len() <= SMALL_BODY_BYTES;
        let measure = move || match is_opaque {
            true => Ok((footprint::of_opaque(&bytes), bytes)),
            false => Ok((footprint::of_document(&bytes, format, max_records), bytes)),
        };
        let (estimate, bytes) = if is_small { measure()? } else { workers::run_unqueued(measure).await? };
        self.share.reserve(estimate.max(SMALL_BODY_BYTES)).await?;
        Ok(bytes)
    }

    /// Reads the body as a JSON object. An empty body counts as `{}`.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let nesting = self.limits.nesting;
        json::parse_object(&self.content().await?, nesting)
    }
}
