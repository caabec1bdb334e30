//! A consumer, and its endpoint.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DeliveryOptions, Id, OAuth2, RetiredSecret, SoapOptions};

/// The holder of a queue. With an endpoint its notifications are sent there, and without one they are pulled.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Consumer {
    pub endpoint: Option<Endpoint>,
    /// The key that signs the consumer's webhooks. It is empty for a link's queue, and if it was discarded because the
    /// encryption key was lost.
    pub secret: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<RetiredSecret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Box<DeliveryOptions>>,
    pub shared: bool,
    /// Publishers that have a route to it may learn its endpoint's address.
    pub direct: bool,
    /// Whether the consumer was made for another entry. If so, it is deleted once no entry names it and its queue is
    /// drained or disabled.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_transient: bool,
}

impl Consumer {
    pub fn soap_endpoint(&self) -> Option<&Endpoint> {
        self.endpoint.as_ref().filter(|endpoint| matches!(endpoint.format, EndpointFormat::Wsn))
    }

    /// The connection and the topic that its notifications are written to.
    pub fn output_topic(&self) -> Option<(&Id, &str)> {
        self.endpoint.as_ref()?.output_topic()
    }

    /// How many of its messages may be under way at once.
    pub fn concurrency(&self) -> usize {
        let default = if self.output_topic().is_some() { DeliveryOptions::MAX_CONCURRENCY } else { 1 };
        self.options().concurrency.unwrap_or(default)
    }

    /// Makes it a consumer that is pulled, without the options that need an endpoint.
    pub fn remove_endpoint(&mut self) {
        self.endpoint = None;
        if let Some(options) = &mut self.delivery {
            (options.rate, options.concurrency, options.max_attempts, options.queue) = (None, None, None, None);
        }
    }

    pub fn originals(&self) -> Originals {
        match self.soap_endpoint() {
            Some(_) => Originals::OfXml,
            None if self.options().original => Originals::All,
            None => Originals::None,
        }
    }

    pub fn options(&self) -> &DeliveryOptions {
        static DEFAULT: LazyLock<DeliveryOptions> = LazyLock::new(DeliveryOptions::default);
        self.delivery.as_deref().unwrap_or(&DEFAULT)
    }
}

/// Where a consumer's notifications go: a `url` to post them to, or a `connection` and a `topic` to write them to.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", deny_unknown_fields, expecting = "an object with a `url` or a `connection`")]
pub struct Endpoint {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(examples("https://partner.example/hooks/infod"))]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(default)]
    pub format: EndpointFormat,
    /// Headers to send with every request. Only the owner is shown them. A `PUT` that leaves them out keeps them,
    /// unless the URL's scheme, host or port changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soap: Option<SoapOptions>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<Box<OAuth2>>,
    /// Ask the endpoint for its consent when the consumer is written, by the OPTIONS handshake of CloudEvents' webhooks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub handshake: bool,
}

impl Endpoint {
    /// Its URL, which is empty if it names a connection.
    pub fn address(&self) -> &str {
        self.url.as_deref().unwrap_or_default()
    }

    pub fn output_topic(&self) -> Option<(&Id, &str)> {
        self.connection.as_ref().zip(self.topic.as_deref())
    }

    fn reference_parameters(&self) -> Option<&Vec<String>> {
        self.soap.as_ref()?.reference_parameters.as_ref()
    }

    /// Copies the headers and the reference parameters from `before`, unless this endpoint states its own.
    pub fn keep_credentials_of(&mut self, before: &Self) {
        self.headers = self.headers.take().or_else(|| before.headers.clone());
        if let (Some(headers), Some(_)) = (&mut self.headers, &self.oauth2) {
            headers.retain(|name, _| !name.eq_ignore_ascii_case("authorization"));
        }
        if let (EndpointFormat::Wsn, None, Some(kept)) =
            (self.format, self.reference_parameters(), before.reference_parameters())
        {
            self.soap.get_or_insert_default().reference_parameters = Some(kept.clone());
        }
    }

    /// The endpoint as an administrator may see it.
    pub fn without_credentials(self) -> Self {
        let soap = self.soap.map(|soap| SoapOptions { reference_parameters: None, ..soap });
        Self { headers: None, soap, oauth2: self.oauth2.map(|it| it.without_secret().into()), ..self }
    }

    /// The parts of a request to this endpoint that may be secrets. They are redacted from its responses before those
    /// are logged.
    pub fn credentials(&self) -> impl Iterator<Item = &str> {
        const MIN_BYTES: usize = 8;
        // A path segment must be longer to count, because paths often hold long words that are not secrets.
        const MIN_BYTES_IN_PATH: usize = 16;
        let (address, query) = self.address().split_once('?').unwrap_or((self.address(), ""));
        let of_path = address.split('/').skip(3).filter(|segment| segment.len() >= MIN_BYTES_IN_PATH);
        let of_query = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let of_headers = self.headers.iter().flatten().flat_map(|(_, value)| value.split(' '));
        let tags = self.reference_parameters().into_iter().flatten().flat_map(|element| element.split('<'));
        let of_parameters = tags.filter_map(|tag| Some(tag.split_once('>')?.1.trim()));
        of_headers.chain(of_parameters).chain(of_query).chain(of_path).filter(|word| word.len() >= MIN_BYTES)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EndpointFormat {
    /// A structured CloudEvent.
    #[default]
    Json,
    /// A `Notify` of WS-Notification, in a SOAP envelope.
    Wsn,
    /// The data alone, with the attributes of the CloudEvent as headers.
    Data,
}

/// Which records a consumer gets as the bytes that were published, if those bytes were kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Originals {
    None,
    OfXml,
    All,
}
