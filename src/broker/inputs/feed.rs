//! Polls one feed, and publishes each answer as a request of its own.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Inputs, SourceEntry};
use crate::broker::connections::{Fetched, Progress, Validators};
use crate::broker::ingest::{Admitted, Idempotency, Publication};
use crate::engine::formats::text;
use crate::model::{Content, Error, ErrorKind, FeedInput, InputMessage, Result, SourceInput, hex};

/// After failures the pause doubles up to this, unless the feed's own interval is longer.
const MAX_BACKOFF: Duration = Duration::from_secs(300);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// What is remembered of the last answer that was published. It is stored, so that any gateway can go on from it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Cursor {
    /// The version of the source. Another version may read the same answer differently.
    version: i64,
    validators: Validators,
    digest: String,
    /// How many different answers there have been.
    count: u64,
}

struct Poller<'a> {
    inputs: &'a Inputs,
    source: &'a SourceEntry,
    input: &'a SourceInput,
    feed: &'a FeedInput,
    /// How long the feed's server has last asked to be left alone.
    retry_after: Duration,
}

/// Polls until it is dropped.
pub async fn poll(inputs: &Inputs, source: &SourceEntry, progress: &Progress) {
    let Some((input, feed)) = source.spec.input.as_deref().and_then(|input| Some((input, input.feed()?))) else {
        return;
    };
    let mut poller = Poller { inputs, source, input, feed, retry_after: Duration::ZERO };
    let every = feed.every.length().unwrap_or(MAX_BACKOFF);
    let mut pause = every;
    loop {
        let started = Instant::now();
        match poller.poll_once().await {
            Ok(()) => {
                progress.set_up();
                pause = every;
            }
            Err(error) => {
                if progress.set_down(&error) {
                    // The error may quote the feed.
                    tracing::warn!(source = %source.meta.id, kind = ?error.kind, "a poll of a feed has failed");
                }
                pause = (2 * pause).min(MAX_BACKOFF).max(every);
            }
        }
        let retry_after = std::mem::take(&mut poller.retry_after).min(MAX_RETRY_AFTER);
        tokio::time::sleep(pause.saturating_sub(started.elapsed()).max(retry_after)).await;
    }
}

impl Poller<'_> {
    async fn poll_once(&mut self) -> Result<()> {
        let Inputs { replica, connections, .. } = self.inputs;
        let SourceEntry { meta, spec } = self.source;
        Admitted::of_input(&meta.id, Some(&self.input.reader), replica.cached())?;
        let stored = replica.store.feed_cursor(meta.key).await?;
        let last: Cursor = stored.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        // A keyed record's lifetime is renewed by publishing it again, for which the whole answer is needed.
        let renews = spec.key.is_some() && spec.derive.as_ref().is_some_and(|derive| derive.lifetime.is_some());
        let known =
            if last.version == meta.position.0 && !renews { last.validators.clone() } else { Validators::default() };
        let (content, validators) = match connections.feeds.fetch(self.feed, &known, replica.limits.request_bytes).await
        {
            Fetched::Document(content, validators) => (self.typed(content)?, validators),
            Fetched::Unchanged => return Ok(()),
            Fetched::Failed { error, retry_after } => {
                self.retry_after = retry_after.unwrap_or_default();
                return Err(error);
            }
        };
        let digest = hex(&Sha256::digest(&content.bytes));
        let is_new = digest != last.digest;
        let next = Cursor { version: meta.position.0, validators, digest, count: last.count + u64::from(is_new) };
        if is_new || spec.key.is_some() {
            self.publish(content, &next).await?;
        }
        if next != last {
            replica.store.set_feed_cursor(meta.key, &serde_json::json!(next).to_string()).await?;
        }
        Ok(())
    }

    /// Gives an answer the input's `media_type`, with the server's charset.
    fn typed(&self, content: Content) -> Result<Content> {
        let is_page = |media_type: &str| matches!(&*text::essence(media_type), "text/html" | "application/xhtml+xml");
        let media_type = self.input.media_type.as_ref().unwrap_or(&content.media_type);
        let start = content.bytes.trim_ascii_start();
        let starts_with = |tag: &[u8]| start.get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag));
        let is_wanted_page = self.input.media_type.as_deref().is_some_and(is_page);
        if !is_wanted_page && (is_page(media_type) || starts_with(b"<!doctype html") || starts_with(b"<html")) {
            return Err(Error::invalid(
                "the feed answered with a web page; if that is its data, set `input.media_type`",
            ));
        }
        if media_type.is_empty() || content.bytes.is_empty() {
            return Err(Error::invalid(
                "the feed's answer is empty, or has no Content-Type and the input no `media_type`",
            ));
        }
        let charset = text::charset(&content.media_type).map(|name| String::from_utf8_lossy(&name).into_owned());
        Ok(text::with_default_charset(Content::new(media_type, content.bytes.clone()), charset.as_deref()))
    }

    async fn publish(&self, content: Content, cursor: &Cursor) -> Result<()> {
        let Inputs { replica, ingest, .. } = self.inputs;
        let SourceEntry { meta, spec } = self.source;
        // A crash before the cursor is stored must not publish the same answer again.
        let key = format!("{} {} {}", self.input.reader, cursor.count, cursor.digest);
        let idempotency = spec.key.is_none().then(|| Idempotency::new(key.as_bytes(), [])).transpose()?;
        let publication =
            Publication { content, is_snapshot: self.feed.snapshot, idempotency, ..Publication::default() };
        loop {
            let admitted = Admitted::of_input(&meta.id, Some(&self.input.reader), replica.cached())?;
            match ingest.publish(admitted.clone(), publication.clone()).await {
                Ok(_) => return Ok(()),
                Err(Error { kind: ErrorKind::OverQuota(seconds), .. }) => {
                    tokio::time::sleep(Duration::from_secs(seconds.into())).await
                }
                Err(error) => {
                    let Content { media_type, bytes } = publication.content;
                    let headers = vec![("content-type".to_owned(), media_type)];
                    let answer = InputMessage { headers, payload: bytes, ..InputMessage::default() };
                    let label = ingest.label_of_unread(&admitted, &answer);
                    return Err(Error { label, ..error.within("the feed's answer is refused") });
                }
            }
        }
    }
}
