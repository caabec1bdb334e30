//! One signed POST to an endpoint, for the sinks that send over HTTP.
//!
//! A sink encodes its body, has [`signed_message`] sign and compress it, and hands the result to an [`HttpTransport`].
//! Every connection goes through the address guard, and redirects are not followed. An `https` endpoint that
//! offers HTTP/2 gets it, so that its concurrent requests share one connection.

mod handshake;
mod oauth2;
mod outcome;
mod request;

use std::time::Instant;

use reqwest::{Method, RequestBuilder};
use tokio::time::timeout_at;

pub use self::handshake::sender_header;
pub use self::oauth2::AuthorizingClient;
use self::oauth2::Exchange;
pub use self::outcome::retry_after;
pub use self::request::{check_one_authorization, parse_custom_headers, signed_message, validate_headers};
use crate::broker::delivery::{ATTEMPT_TIMEOUT, Message, Outcome, RetryCause, SendReport};
use crate::model::{Endpoint, Result, excerpt};
use crate::runtime::outgoing::{Outgoing, causes, start_of};

/// A response is read up to this length, so that its connection can be used again.
const MAX_RESPONSE_BYTES: usize = 64 << 10;
/// How much of a response is kept in the attempt log.
const LOGGED_RESPONSE_CHARS: usize = 512;

/// Posts messages. Clones share one pool of connections, and any task may use it.
#[derive(Clone)]
pub struct HttpTransport {
    client: AuthorizingClient,
}

impl HttpTransport {
    pub fn new(outgoing: &Outgoing) -> Result<Self> {
        Ok(Self { client: AuthorizingClient::new(outgoing.guarded_client(ATTEMPT_TIMEOUT)?) })
    }

    /// Posts a message once, with the endpoint's own headers and its access token. `blames_the_message` says of the
    /// body of a 500 whether it is a refusal.
    pub async fn post(
        &self,
        endpoint: &Endpoint,
        message: &Message,
        blames_the_message: fn(&[u8]) -> bool,
    ) -> SendReport {
        let deadline = (Instant::now() + ATTEMPT_TIMEOUT).into();
        let send = async {
            let mut request = self.request(Method::POST, endpoint).await?.body(message.body.clone());
            for (name, value) in &message.headers {
                request = request.header(name, value);
            }
            self.client.send(request, endpoint.oauth2.as_deref()).await
        };
        let (mut response, token) = match timeout_at(deadline, send).await {
            Ok(Ok(Exchange { response: Ok(response), token })) => (response, token),
            // With an access token, this may be the second try, after the endpoint has refused the token of the first.
            Ok(Err(error)) => return SendReport { is_unsent: endpoint.oauth2.is_none(), ..SendReport::unsent(error) },
            Ok(Ok(Exchange { response: Err(error), .. })) if !error.is_timeout() => {
                return SendReport {
                    is_unsent: error.is_connect(),
                    ..SendReport::unsent(causes(&error.without_url()))
                };
            }
            _ => {
                let error = format!("the endpoint did not answer within {} s", ATTEMPT_TIMEOUT.as_secs());
                return SendReport::retry(RetryCause::Overloaded, error);
            }
        };
        let body = timeout_at(deadline, start_of(&mut response, MAX_RESPONSE_BYTES)).await.unwrap_or_default();
        let status = response.status();
        let outcome = match outcome::classify(status, response.headers()) {
            Outcome::Retry { retry_after, .. } if status == 500 && blames_the_message(&body) => {
                Outcome::Refused { retry_after }
            }
            outcome => outcome,
        };
        let error = (outcome != Outcome::Delivered).then(|| match status.is_redirection() {
            true => format!("the endpoint answered {status}, and redirects are not followed"),
            false => format!("the endpoint answered {status}"),
        });
        let response = redacted_excerpt(&body, endpoint.credentials().chain(token.as_deref()));
        SendReport { outcome, status: Some(status.as_u16()), error, response, is_unsent: false }
    }

    async fn request(&self, method: Method, endpoint: &Endpoint) -> Result<RequestBuilder> {
        let custom_headers = endpoint.headers.as_ref().map(parse_custom_headers).transpose()?.unwrap_or_default();
        Ok(self.client.http.request(method, endpoint.address()).await?.headers(custom_headers))
    }
}

/// The start of a response's body, without the endpoint's credentials.
///
/// A response may quote the request, and the attempt log is stored in clear, where an administrator may read it.
fn redacted_excerpt<'a>(body: &[u8], credentials: impl Iterator<Item = &'a str>) -> String {
    if body.is_empty() {
        return String::new();
    }
    let text = String::from_utf8_lossy(body).into_owned();
    excerpt(&credentials.fold(text, |text, credential| text.replace(credential, "…")), LOGGED_RESPONSE_CHARS)
}
