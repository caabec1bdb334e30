//! Wrapping a response or a fault in an envelope that suits the request.

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;

use crate::engine::formats::markup::text_element;
use crate::engine::formats::{soap, text};
use crate::model::{Content, SoapVersion};

/// What a reply needs to know about its request.
pub struct ReplyContext {
    pub version: SoapVersion,
    /// The request's `wsa:MessageID`, which the reply's `wsa:RelatesTo` repeats.
    pub message_id: Option<String>,
}

impl ReplyContext {
    /// Guesses the SOAP version, for a fault that is raised before the envelope has been read.
    pub fn from_content_type(headers: &HeaderMap) -> Self {
        let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_soap_12 = text::essence(media_type) == "application/soap+xml";
        Self { version: if is_soap_12 { SoapVersion::V12 } else { SoapVersion::V11 }, message_id: None }
    }

    /// Builds the reply's envelope. `headers` and `body` are XML.
    pub fn reply(&self, action: &str, headers: &str, body: &str) -> Content {
        let relation = self.message_id.as_deref().map(|id| text_element("wsa:RelatesTo", id)).unwrap_or_default();
        soap::envelope(self.version, action, &(relation + headers), body)
    }
}
