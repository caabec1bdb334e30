//! One signed POST to an endpoint, for the sinks that send over HTTP.
//!
//! A sink encodes its body, has [`signed_message`] sign and compress it, and hands the result to an [`HttpTransport`].
//! Every connection goes through the address guard, and redirects are not followed. An `https` endpoint that
//! offers HTTP/2 gets it, so that its concurrent requests share one connection.

mod outcome;
mod request;

use reqwest::{Client, RequestBuilder};

pub use self::outcome::retry_after;
pub use self::request::{parse_custom_headers, signed_message, validate_headers};
use crate::broker::delivery::{ATTEMPT_TIMEOUT, Message, Outcome, RetryCause, SendReport};
use crate::model::{Endpoint, Result, excerpt};
use crate::runtime::outgoing::{AddressGuard, Outgoing, causes, start_of};

/// A response is read up to this length, so that its connection can be used again.
const MAX_RESPONSE_BYTES: usize = 64 << 10;
/// How much of a response is kept in the attempt log.
const LOGGED_RESPONSE_CHARS: usize = 512;

/// Posts messages. Clones share one pool of connections, and any task may use it.
#[derive(Clone)]
pub struct HttpTransport {
    client: Client,
    guard: AddressGuard,
}

impl HttpTransport {
    pub fn new(outgoing: &Outgoing) -> Result<Self> {
        Ok(Self { client: outgoing.guarded_client(ATTEMPT_TIMEOUT)?, guard: outgoing.guard.clone() })
    }

    /// Posts a message once, with the endpoint's own headers.
    pub async fn post(&self, endpoint: &Endpoint, message: &Message) -> SendReport {
        let sent = match self.request(endpoint, message) {
            Ok(request) => request.send().await,
            Err(error) => return SendReport::retry(RetryCause::Unavailable, error),
        };
        let mut response = match sent {
            Ok(response) => response,
            Err(error) if error.is_timeout() => {
                let error = format!("the endpoint did not answer within {} s", ATTEMPT_TIMEOUT.as_secs());
                return SendReport::retry(RetryCause::Overloaded, error);
            }
            Err(error) => return SendReport::retry(RetryCause::Unavailable, causes(&error.without_url())),
        };
        let body = start_of(&mut response, MAX_RESPONSE_BYTES).await;
        let status = response.status();
        let outcome = outcome::classify(status, response.headers());
        let error = (outcome != Outcome::Delivered).then(|| match status.is_redirection() {
            true => format!("the endpoint answered {status}, and redirects are not followed"),
            false => format!("the endpoint answered {status}"),
        });
        SendReport { outcome, status: Some(status.as_u16()), error, response: redacted_excerpt(&body, endpoint) }
    }

    fn request(&self, endpoint: &Endpoint, message: &Message) -> Result<RequestBuilder> {
        let url = self.guard.parse(endpoint.address())?;
        let custom_headers = endpoint.headers.as_ref().map(parse_custom_headers).transpose()?.unwrap_or_default();
        let request = self.client.post(url).headers(custom_headers);
        let request = message.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        Ok(request.body(message.body.clone()))
    }
}

/// The start of a response's body, without the endpoint's credentials.
///
/// A response may quote the request, and the attempt log is stored in clear, where an administrator may read it.
fn redacted_excerpt(body: &[u8], endpoint: &Endpoint) -> String {
    // A character has up to four bytes.
    let mut start = String::from_utf8_lossy(&body[..body.len().min(4 * LOGGED_RESPONSE_CHARS)]).into_owned();
    endpoint.credentials().for_each(|credential| start = start.replace(credential, "…"));
    excerpt(&start, LOGGED_RESPONSE_CHARS)
}
