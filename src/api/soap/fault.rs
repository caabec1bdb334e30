//! Errors as SOAP faults. A fault's detail is an element that extends the base fault of WS-BaseFaults.
//!
//! Any [`Error`] converts to a [`Fault`] without a name. Code that knows which fault the standard prescribes names it.
//! Otherwise the fault gets the default name of its operation.

use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::element::{Element, QualifiedName};
use super::fault_names::{BASE_FAULT, EXPRESSION_FAULTS, RESOURCE_UNKNOWN};
use super::names;
use super::reply::ReplyContext;
use crate::api::http::problem::{public_detail, status_of};
use crate::engine::formats::markup::{attribute, element, element_with, escaped, text_element};
use crate::engine::formats::soap::{SOAP_11, SOAP_12};
use crate::model::{Error, ErrorKind, SoapVersion, now};

/// The `wsa:Action` of every fault.
pub const ACTION: &str = "http://docs.oasis-open.org/wsn/fault";
/// In this dialect, a fault's error code is the status that REST would answer with.
const ERROR_CODE_DIALECT: &str = "urn:infod:dialect:status";

/// An error, with the way in which SOAP reports it. It is boxed to keep results small.
pub struct Fault(Box<Inner>);

struct Inner {
    error: Error,
    kind: FaultKind,
}

enum FaultKind {
    /// No name has been chosen yet.
    Unnamed,
    /// `name` is the detail's element, and `extra_elements` the XML that it has beyond a base fault's.
    Named {
        name: &'static str,
        extra_elements: String,
    },
    UnknownOperation,
    /// A fault of SOAP itself, with its code and the header block that goes with it.
    Envelope {
        code: &'static str,
        header: String,
    },
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error, FaultKind::Unnamed)
    }
}

impl Fault {
    fn new(error: Error, kind: FaultKind) -> Self {
        Self(Box::new(Inner { error, kind }))
    }

    /// A fault whose detail is the element `name`, one of [`super::fault_names`].
    pub fn named(name: &'static str, error: Error) -> Self {
        Self::with_elements(name, error, String::new())
    }

    /// A named fault whose detail also has the XML in `extra_elements`.
    pub fn with_elements(name: &'static str, error: Error, extra_elements: String) -> Self {
        Self::new(error, FaultKind::Named { name, extra_elements })
    }

    /// A named fault that quotes the name of the `offender` in its child `field`.
    pub fn about_element(name: &'static str, field: &str, offender: Element<'_>, reason: &str) -> Self {
        let QualifiedName { declaration, qualified } = offender.qualified_name();
        Self::with_elements(
            name,
            Error::invalid(format!("{} {reason}", offender.display_name())),
            element_with(field, &declaration, &qualified),
        )
    }

    pub fn unknown_operation(error: Error) -> Self {
        Self::new(error, FaultKind::UnknownOperation)
    }

    pub fn version_mismatch(root: Element<'_>) -> Self {
        let supported = [SOAP_12, SOAP_11].map(|namespace| {
            element_with(
                "u:SupportedEnvelope",
                &(attribute("xmlns:q", namespace) + &attribute("qname", "q:Envelope")),
                "",
            )
        });
        let upgrade = element_with("u:Upgrade", &attribute("xmlns:u", SOAP_12), &supported.concat());
        let error = Error::unreadable(format!("{} is the envelope of neither SOAP 1.1 nor 1.2", root.display_name()));
        Self::new(error, FaultKind::Envelope { code: "s:VersionMismatch", header: upgrade })
    }

    pub fn not_understood(block: Element<'_>) -> Self {
        let QualifiedName { declaration, qualified } = block.qualified_name();
        let attributes = attribute("xmlns:u", SOAP_12) + &declaration + &attribute("qname", &qualified);
        let error =
            Error::invalid(format!("the header {} has mustUnderstand, and is not understood", block.display_name()));
        let header = element_with("u:NotUnderstood", &attributes, "");
        Self::new(error, FaultKind::Envelope { code: "s:MustUnderstand", header })
    }

    /// Drops the fault's name, for an operation whose WSDL does not declare that fault.
    pub fn without_name(self) -> Self {
        self.0.error.into()
    }

    /// Names a fault that has no name yet. An error of the kind `NotFound` becomes a ResourceUnknownFault instead.
    pub fn or_named(mut self, name: &'static str) -> Self {
        if let FaultKind::Unnamed = self.0.kind {
            let name = if self.0.error.kind == ErrorKind::NotFound { RESOURCE_UNKNOWN } else { name };
            self.0.kind = FaultKind::Named { name, extra_elements: String::new() };
        }
        self
    }

    /// Writes the fault as an HTTP response. It keeps the headers and extensions of the error's REST response, such as
    /// `Retry-After`.
    pub fn response(self, reply_context: &ReplyContext) -> Response {
        let Inner { error, kind } = *self.or_named(BASE_FAULT).0;
        let is_senders_fault = !status_of(error.kind).is_server_error();
        let code = match (&kind, reply_context.version) {
            (FaultKind::Envelope { code, .. }, _) => *code,
            (_, SoapVersion::V11) if is_senders_fault => "s:Client",
            (_, SoapVersion::V11) => "s:Server",
            (_, SoapVersion::V12) if is_senders_fault => "s:Sender",
            (_, SoapVersion::V12) => "s:Receiver",
        };
        let header = if let FaultKind::Envelope { header, .. } = &kind { header.as_str() } else { "" };
        let content = reply_context.reply(
            ACTION,
            header,
            &element("s:Fault", &fault_content(&error, &kind, code, reply_context.version)),
        );
        // SOAP prescribes 400 or 500, but the statuses that HTTP clients act on are kept. A fault about one expression
        // is the exception, as such a status would blame the whole request.
        let status = match error.kind {
            ErrorKind::Unauthenticated
            | ErrorKind::OverLimit
            | ErrorKind::UnsupportedMedia
            | ErrorKind::OverQuota(_)
            | ErrorKind::Unavailable
                if !matches!(&kind, FaultKind::Named { name, .. } if EXPRESSION_FAULTS.contains(name)) =>
            {
                status_of(error.kind)
            }
            _ if code == "s:Sender" => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let (mut parts, _) = error.into_response().into_parts();
        parts.status = status;
        parts.headers.remove(CONTENT_LENGTH);
        parts.headers.remove(CONTENT_TYPE);
        parts.headers.extend(HeaderValue::try_from(content.media_type).ok().map(|value| (CONTENT_TYPE, value)));
        if status == StatusCode::UNAUTHORIZED {
            parts
                .headers
                .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"infod\", charset=\"UTF-8\""));
        }
        Response::from_parts(parts, Body::from(content.bytes))
    }
}

/// The XML inside the `Fault` element.
fn fault_content(error: &Error, kind: &FaultKind, code: &str, version: SoapVersion) -> String {
    let detail = match kind {
        FaultKind::Named { name, extra_elements } => Some(detail(name, error, extra_elements)),
        FaultKind::Unnamed | FaultKind::UnknownOperation => Some(detail(BASE_FAULT, error, "")),
        FaultKind::Envelope { .. } => None,
    };
    let subcode = match kind {
        _ if error.kind == ErrorKind::Unauthenticated => Some("wsse:FailedAuthentication"),
        FaultKind::UnknownOperation if version == SoapVersion::V12 => Some("wsa:ActionNotSupported"),
        _ => None,
    };
    let subcode = |name| subcode.map(|code| element_with(name, &names::declaration(code), code));
    let parts = match version {
        SoapVersion::V11 => [
            subcode("faultcode").or_else(|| Some(text_element("faultcode", code))),
            Some(text_element("faultstring", public_detail(error))),
            detail.map(|detail| element("detail", &detail)),
        ],
        SoapVersion::V12 => {
            let subcode = subcode("s:Value").map(|value| element("s:Subcode", &value)).unwrap_or_default();
            [
                Some(element("s:Code", &(text_element("s:Value", code) + &subcode))),
                Some(element("s:Reason", &element_with("s:Text", " xml:lang=\"en\"", &escaped(public_detail(error))))),
                detail.map(|detail| element("s:Detail", &detail)),
            ]
        }
    };
    parts.into_iter().flatten().collect()
}

fn detail(name: &str, error: &Error, extra_elements: &str) -> String {
    let content = [
        text_element("wsrf-bf:Timestamp", &now().to_string()),
        element_with("wsrf-bf:ErrorCode", &attribute("dialect", ERROR_CODE_DIALECT), status_of(error.kind).as_str()),
        text_element("wsrf-bf:Description", public_detail(error)),
    ];
    let own = if name == BASE_FAULT { String::new() } else { names::declaration(name) };
    element_with(name, &(names::declaration(BASE_FAULT) + &own), &(content.concat() + extra_elements))
}
