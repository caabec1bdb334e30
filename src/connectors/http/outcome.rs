//! Which HTTP answers count as delivered, are retried, or are refused for good.
//!
//! What follows from each outcome (the backoff, the number of retries, dead letters) is the same for all sinks, and is
//! in `broker/delivery/retry.rs`.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};

use crate::broker::delivery::{Outcome, RetryCause};

/// The outcome of an answer.
pub fn classify(status: StatusCode, headers: &HeaderMap) -> Outcome {
    let retry_after = retry_after(headers);
    let cause = match status.as_u16() {
        200..300 => return Outcome::Delivered,
        // These blame the message itself, so sending it again cannot help.
        400 | 413 | 415 | 422 => return Outcome::Refused { retry_after },
        410 => return Outcome::Gone,
        408 | 429 | 503 | 504 => RetryCause::Overloaded,
        // An endpoint that says when to come back does not blame the message.
        500 if retry_after.is_none() => RetryCause::ServerError,
        _ => RetryCause::Unavailable,
    };
    Outcome::Retry { cause, retry_after }
}

/// Reads [`Retry-After`](https://www.rfc-editor.org/rfc/rfc9110#name-retry-after): seconds, or a date in any of HTTP's
/// three forms.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(text.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
}
