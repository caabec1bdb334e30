//! Reading the answer to an outgoing request, within bounds.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::{CONTENT_ENCODING, HeaderName};
use tokio::time::timeout;

use crate::engine::formats::coding::Decoder;
use crate::model::{Error, Result, excerpt};

/// An error with the chain of its sources, as reqwest's own message says little.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain: Vec<_> = std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    excerpt(&chain.join(": "), 300)
}

/// The value of a header, which is empty if it is absent or not text.
pub fn header(response: &Response, name: HeaderName) -> &str {
    response.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default()
}

/// Reads and decompresses a body, which may have `max_bytes` bytes both before and after that.
pub async fn read_body(response: &mut Response, max_bytes: usize, max_pause: Duration) -> Result<Vec<u8>> {
    let check_size = |length: usize| match length > max_bytes {
        true => Err(Error::over_limit(format!("the answer has more than {max_bytes} bytes"))),
        false => Ok(()),
    };
    let mut decoder = Decoder::for_coding(header(response, CONTENT_ENCODING))?;
    let mut received = 0;
    while let Some(chunk) = timeout(max_pause, response.chunk())
        .await
        .map_err(|_| Error::unavailable(format!("the answer has stopped for {} s", max_pause.as_secs())))?
        .map_err(|error| Error::unavailable(causes(&error.without_url())))?
    {
        received += chunk.len();
        check_size(received)?;
        decoder.push(&chunk, check_size)?;
    }
    let body = decoder.finish()?;
    check_size(body.len()).map(|()| body)
}

/// Reads a response's body until it ends, fails, or reaches about `max_bytes` bytes.
pub async fn start_of(response: &mut Response, max_bytes: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < max_bytes
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}
