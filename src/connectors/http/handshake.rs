//! Asking an endpoint whether it wants this gateway's requests, by the handshake of
//! [CloudEvents' webhooks](https://github.com/cloudevents/spec/blob/main/cloudevents/http-webhook.md#4-abuse-protection).

use reqwest::Method;
use reqwest::header::HeaderName;
use url::Url;

use super::HttpTransport;
use crate::model::{DeliveryOptions, Endpoint, Error, Result};
use crate::runtime::outgoing::{causes, header};

const REQUEST_ORIGIN: &str = "webhook-request-origin";

/// The name by which the gateway introduces itself.
fn sender_name(public_url: &str) -> String {
    Url::parse(public_url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default()
}

/// The header that each request has once a handshake was made.
pub fn sender_header(endpoint: &Endpoint, public_url: &str) -> Option<(String, String)> {
    endpoint.handshake.then(|| (REQUEST_ORIGIN.to_owned(), sender_name(public_url)))
}

impl HttpTransport {
    /// Fails unless the endpoint allows this gateway, at the consumer's rate.
    pub async fn shake_hands(&self, endpoint: &Endpoint, options: &DeliveryOptions, public_url: &str) -> Result<()> {
        let name = sender_name(public_url);
        let per_minute = options.rate.and_then(|rate| rate.requests_per_second).map(|rate| (rate * 60.0).ceil());
        let mut request = self.request(Method::OPTIONS, endpoint).await?.header(REQUEST_ORIGIN, &name);
        if let Some(rate) = per_minute {
            request = request.header("webhook-request-rate", rate.to_string());
        }
        let response = self.client.send(request, endpoint.oauth2.as_deref()).await?.response;
        let response = response.map_err(|error| Error::invalid(causes(&error.without_url())))?;
        let allowed = |name| header(&response, HeaderName::from_static(name)).trim();
        let origin = allowed("webhook-allowed-origin");
        if origin != "*" && !origin.eq_ignore_ascii_case(&name) {
            return Err(Error::invalid(format!(
                "the endpoint answered OPTIONS with {}, and without `WebHook-Allowed-Origin: {name}`",
                response.status()
            )));
        }
        match allowed("webhook-allowed-rate").parse::<u32>().map(f64::from) {
            Ok(limit) if per_minute.is_none_or(|rate| rate > limit) => Err(Error::invalid(format!(
                "the endpoint allows {limit} requests a minute; set `delivery.rate.requests_per_second` to at most {}",
                (limit / 60.0 * 1000.0).floor() / 1000.0
            ))),
            _ => Ok(()),
        }
    }
}
