//! Errors as SOAP faults, whose detail is one of WS-BaseFaults.

use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::envelope::Manner;
use super::names;
use super::part::Part;
use crate::api::rest::{status_of, told};
use crate::engine::formats::markup::{attribute, element, element_with, escaped, text_element};
use crate::engine::formats::soap::{SOAP_11, SOAP_12};
use crate::model::{Error, ErrorKind, SoapVersion, now};

pub const BASE: &str = "wsrf-bf:BaseFault";
pub const RESOURCE_UNKNOWN: &str = "wsrf-r:ResourceUnknownFault";
pub const ACTION: &str = "http://docs.oasis-open.org/wsn/fault";
/// The error code is the status that REST would answer with.
const CODE_DIALECT: &str = "urn:infod:dialect:status";

pub struct Fault(Box<Inner>);

struct Inner {
    error: Error,
    kind: Kind,
}

enum Kind {
    /// The operation has yet to say which of its faults this is.
    Unnamed,
    /// The detail's element, and what that has beyond a base fault.
    Named(&'static str, String),
    UnknownOperation,
    /// SOAP's own code, and the header that goes with it.
    OfEnvelope(&'static str, String),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error, Kind::Unnamed)
    }
}

impl Fault {
    fn new(error: Error, kind: Kind) -> Self {
        Self(Box::new(Inner { error, kind }))
    }

    pub fn named(name: &'static str, error: Error) -> Self {
        Self::with(name, error, String::new())
    }

    /// `more` are the fault's own elements.
    pub fn with(name: &'static str, error: Error, more: String) -> Self {
        Self::new(error, Kind::Named(name, more))
    }

    /// One that gives the name of an element in its `field`.
    pub fn naming(name: &'static str, field: &str, part: Part<'_>, why: &str) -> Self {
        let (declaration, qualified) = part.qualified_name();
        Self::with(
            name,
            Error::invalid(format!("{} {why}", part.shown())),
            element_with(field, &declaration, &qualified),
        )
    }

    pub fn unknown_operation(error: Error) -> Self {
        Self::new(error, Kind::UnknownOperation)
    }

    pub fn version_mismatch(root: Part<'_>) -> Self {
        let supported = [SOAP_12, SOAP_11].map(|namespace| {
            element_with(
                "u:SupportedEnvelope",
                &(attribute("xmlns:q", namespace) + &attribute("qname", "q:Envelope")),
                "",
            )
        });
        let upgrade = element_with("u:Upgrade", &attribute("xmlns:u", SOAP_12), &supported.concat());
        let error = Error::unreadable(format!("{} is the envelope of neither SOAP 1.1 nor 1.2", root.shown()));
        Self::new(error, Kind::OfEnvelope("s:VersionMismatch", upgrade))
    }

    pub fn not_understood(block: Part<'_>) -> Self {
        let (declaration, qualified) = block.qualified_name();
        let attributes = attribute("xmlns:u", SOAP_12) + &declaration + &attribute("qname", &qualified);
        let error = Error::invalid(format!("the header {} has mustUnderstand, and is not understood", block.shown()));
        Self::new(error, Kind::OfEnvelope("s:MustUnderstand", element_with("u:NotUnderstood", &attributes, "")))
    }

    /// Without its name, for an operation that does not declare that.
    pub fn in_general(self) -> Self {
        self.0.error.into()
    }

    /// Names it, unless it has a name.
    pub fn or(mut self, name: &'static str) -> Self {
        if let Kind::Unnamed = self.0.kind {
            let name = if self.0.error.kind == ErrorKind::NotFound { RESOURCE_UNKNOWN } else { name };
            self.0.kind = Kind::Named(name, String::new());
        }
        self
    }

    pub fn response(self, manner: &Manner) -> Response {
        let Inner { error, kind } = *self.or(BASE).0;
        let is_senders = !status_of(error.kind).is_server_error();
        let (code, header) = match (&kind, manner.version, is_senders) {
            (Kind::OfEnvelope(code, header), ..) => (*code, header.as_str()),
            (_, SoapVersion::V11, true) => ("s:Client", ""),
            (_, SoapVersion::V11, false) => ("s:Server", ""),
            (_, SoapVersion::V12, true) => ("s:Sender", ""),
            (_, SoapVersion::V12, false) => ("s:Receiver", ""),
        };
        let content = manner.reply(ACTION, header, &element("s:Fault", &written(&error, &kind, code, manner.version)));
        // The statuses that HTTP clients act on are kept.
        let status = match error.kind {
            ErrorKind::Unauthenticated
            | ErrorKind::OverLimit
            | ErrorKind::UnsupportedMedia
            | ErrorKind::OverQuota(_)
            | ErrorKind::Unavailable
                if !matches!(&kind, Kind::Named(name, _) if name.contains("Expression")) =>
            {
                status_of(error.kind)
            }
            _ if code == "s:Sender" => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let (mut parts, _) = error.into_response().into_parts();
        parts.status = status;
        parts.headers.remove(CONTENT_LENGTH);
        parts.headers.extend(HeaderValue::try_from(content.media_type).ok().map(|value| (CONTENT_TYPE, value)));
        if status == StatusCode::UNAUTHORIZED {
            parts
                .headers
                .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"infod\", charset=\"UTF-8\""));
        }
        Response::from_parts(parts, Body::from(content.bytes))
    }
}

/// The content of a `Fault`.
fn written(error: &Error, kind: &Kind, code: &str, version: SoapVersion) -> String {
    let detail = match kind {
        Kind::Named(name, more) => Some(detail(name, error, more)),
        Kind::Unnamed | Kind::UnknownOperation => Some(detail(BASE, error, "")),
        Kind::OfEnvelope(..) => None,
    };
    let subcode = match kind {
        _ if error.kind == ErrorKind::Unauthenticated => Some("wsse:FailedAuthentication"),
        Kind::UnknownOperation if version == SoapVersion::V12 => Some("wsa:ActionNotSupported"),
        _ => None,
    };
    let subcode = |name| subcode.map(|code| element_with(name, &names::declaration(code), code));
    let parts = match version {
        SoapVersion::V11 => [
            subcode("faultcode").or_else(|| Some(text_element("faultcode", code))),
            Some(text_element("faultstring", told(error))),
            detail.map(|detail| element("detail", &detail)),
        ],
        SoapVersion::V12 => {
            let subcode = subcode("s:Value").map(|value| element("s:Subcode", &value)).unwrap_or_default();
            [
                Some(element("s:Code", &(text_element("s:Value", code) + &subcode))),
                Some(element("s:Reason", &element_with("s:Text", " xml:lang=\"en\"", &escaped(told(error))))),
                detail.map(|detail| element("s:Detail", &detail)),
            ]
        }
    };
    parts.into_iter().flatten().collect()
}

fn detail(name: &str, error: &Error, more: &str) -> String {
    let content = [
        text_element("wsrf-bf:Timestamp", &now().to_string()),
        element_with("wsrf-bf:ErrorCode", &attribute("dialect", CODE_DIALECT), status_of(error.kind).as_str()),
        text_element("wsrf-bf:Description", told(error)),
    ];
    let own = if name == BASE { String::new() } else { names::declaration(name) };
    element_with(name, &(names::declaration(BASE) + &own), &(content.concat() + more))
}
