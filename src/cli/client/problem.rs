//! Reading the gateway's refusals.
//!
//! A refusal arrives as a status and a problem document (RFC 9457), whose `detail` is a sentence for people. The field
//! or row at fault is only named in that sentence. This is the one file of the client that knows its wording: all
//! others work with the typed results.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::StatusCode;
use serde_json::Value;

use crate::model::{Error, ErrorCode, ErrorKind, excerpt};

/// The kind of error that the gateway answers with this status. `retry_after` is in seconds.
pub fn error_kind(status: u16, retry_after: Option<u32>) -> ErrorKind {
    match status {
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
        429 => ErrorKind::OverQuota(retry_after.unwrap_or(1)),
        502..=504 => ErrorKind::Unavailable,
        _ => ErrorKind::Internal,
    }
}

/// Rebuilds the error that a response was made from, with its `field` and `code`.
pub(super) fn parse(status: StatusCode, retry_after: Option<u32>, body: &[u8]) -> Error {
    let kind = error_kind(status.as_u16(), retry_after);
    let problem: Value = serde_json::from_slice(body).unwrap_or_default();
    let Some(detail) = problem["detail"].as_str() else {
        let start = excerpt(String::from_utf8_lossy(body).trim(), 200);
        return Error::new(kind, format!("the answer is {status}, and not a gateway's: {start}"));
    };
    from_detail(kind, detail)
}

fn from_detail(kind: ErrorKind, detail: &str) -> Error {
    let field = detail.strip_prefix('`').and_then(|rest| rest.split_once('`')).map(|(field, _)| field.into());
    let code = detail.contains("?cascade=true").then_some(ErrorCode::NeedsCascade);
    Error { field, code, ..Error::new(kind, detail) }
}

/// The index of the change for which the gateway has refused a batch, with the error that it would have had alone.
pub(super) fn change_at_fault(error: &Error) -> Option<(usize, Error)> {
    let (index, detail) = error.detail.strip_prefix("`changes[")?.split_once("]`: ")?;
    Some((index.parse().ok()?, from_detail(error.kind, detail)))
}

/// The names that an error quotes, in order. An unknown field, for one, is quoted in the middle of the sentence.
pub(super) fn quoted_names(error: &Error) -> impl Iterator<Item = &str> {
    error.detail.split('`').skip(1).step_by(2)
}

/// The row for which the gateway has refused a batch.
pub(super) struct RowAtFault<'a> {
    /// Its index in the batch, from 0.
    pub index: usize,
    pub reason: &'a str,
}

impl<'a> RowAtFault<'a> {
    /// Reads a detail such as "row 2 (line 3): it is the total". Returns `None` if the error is not about one row.
    pub fn of(error: &'a Error) -> Option<Self> {
        static ROW: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?s)\Arow (\d+)(?: \(line \d+\))?: (.*)").expect("a valid pattern"));
        let (_, [number, reason]) = ROW.captures(&error.detail)?.extract();
        Some(Self { index: number.parse::<usize>().ok()?.checked_sub(1)?, reason })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(status: StatusCode, detail: &str) -> Error {
        parse(status, None, json!({"detail": detail}).to_string().as_bytes())
    }

    #[test]
    fn a_refusal_gets_back_its_field_and_its_code() {
        let error = refusal(StatusCode::UNPROCESSABLE_ENTITY, "`endpoint.url`: it has no host");
        assert!(error.kind == ErrorKind::Invalid && error.is_in_field("endpoint") && error.code.is_none());

        let error = refusal(StatusCode::CONFLICT, "the consumer `a` is in use; with ?cascade=true, it is deleted");
        assert!(error.field.is_none() && error.code == Some(ErrorCode::NeedsCascade));
    }
}
