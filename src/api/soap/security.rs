//! Reading a SOAP caller's credentials: the `Authorization` header, a UsernameToken of WS-Security, or the key of a
//! demand-based publisher.

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::element::{Element, is_label_namespace};
use super::envelope::Envelope;
use crate::api::auth::{Credentials, Nonce, Proof, authorization};
use crate::api::http::Services;
use crate::engine::access::Principal;
use crate::model::{Error, ErrorKind, Id, Kind, Result, excerpt, now};

/// How far a sender's clock may be behind the gateway's.
const MAX_CLOCK_SKEW: std::time::Duration = std::time::Duration::from_secs(60);

fn unauthenticated(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unauthenticated, reason)
}

pub fn no_credentials() -> Error {
    unauthenticated(
        "the request has no credentials; send a token as `Authorization: Bearer`, or a token or a password by HTTP Basic or in a UsernameToken",
    )
}

/// Authenticates by `?key=` in the URL. A demand-based publisher has no other credentials, so the gateway subscribes to
/// it with an address that holds a key.
pub async fn caller_by_key(
    app: &Services,
    query: Option<&str>,
    addressed: Option<&(Kind, Id)>,
) -> Result<Option<Principal>> {
    let Some(query) = query.filter(|query| !query.is_empty() && !query.eq_ignore_ascii_case("wsdl")) else {
        return Ok(None);
    };
    match (query.strip_prefix("key="), addressed) {
        (Some(key), Some((Kind::Source, id))) => {
            app.authenticator.verify_demand_key(id, key, &app.replica).await.map(Some)
        }
        _ => Err(Error::invalid("a SOAP request takes no query parameters; a label goes in the envelope's header")),
    }
}

/// Authenticates by a bearer token or by HTTP Basic. Returns `None` if the request has neither.
pub async fn caller_by_header(app: &Services, headers: &HeaderMap) -> Result<Option<Principal>> {
    match authorization(headers) {
        Some((scheme, token)) if scheme == "bearer" => app.authenticator.verify(token).await.map(Some),
        Some((scheme, encoded)) if scheme == "basic" => {
            let text = BASE64.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
            let (name, password) =
                text.split_once(':').ok_or_else(|| unauthenticated("HTTP Basic is NAME:PASSWORD, in base64"))?;
            let credentials =
                Credentials { name: name.to_owned(), proof: Proof::Text(password.to_owned()), nonce: None };
            app.authenticator.verify_password(&credentials, &app.replica).await.map(Some)
        }
        _ => Ok(None),
    }
}

/// Checks the `wsse:Security` header, and returns its UsernameToken if it has one.
pub fn username_token<'a>(envelope: &Envelope<'a>) -> Result<Option<Element<'a>>> {
    let mut token = None;
    for element in envelope.blocks.iter().filter(|block| block.is("wsse:Security")).flat_map(|block| block.children()) {
        match element.name() {
            "UsernameToken" if token.is_some() => return Err(unauthenticated("there are two UsernameTokens")),
            "UsernameToken" => token = Some(element),
            "Timestamp" => match element.child("Expires").map(Element::time).transpose()?.flatten() {
                Some(end) if end < now() - MAX_CLOCK_SKEW => {
                    return Err(unauthenticated(format!(
                        "the message's Timestamp expired at {end}; the time is {}",
                        now()
                    )));
                }
                _ => {}
            },
            _ if is_label_namespace(element.namespace()) => {}
            _ => {
                return Err(Error::invalid(format!(
                    "{} in the Security header is not supported; the gateway takes a UsernameToken and a Timestamp, over TLS",
                    element.display_name()
                )));
            }
        }
    }
    Ok(token)
}

/// Reads the name, the password or its digest, and the nonce of a UsernameToken.
pub fn credentials(token: Element<'_>) -> Result<Credentials> {
    let required =
        |name| token.child(name).ok_or_else(|| unauthenticated(format!("the UsernameToken lacks its {name}")));
    let decoded = |element: Element<'_>| {
        let text: String = element.own_text().split_whitespace().collect();
        BASE64
            .decode(text)
            .map_err(|_| unauthenticated(format!("the UsernameToken's {} is not base64", element.name())))
    };
    let name = required("Username")?.own_text();
    let password = required("Password")?;
    let kind = password.0.attributes().find(|it| it.name() == "Type").map_or("PasswordText", |it| it.value().trim());
    let proof = match kind.rsplit(['#', ':']).next() {
        Some("PasswordText") => Proof::Text(password.own_text()),
        Some("PasswordDigest") => Proof::Digest(decoded(password)?),
        _ => return Err(unauthenticated(format!("the password's Type `{}` is unknown", excerpt(kind, 200)))),
    };
    let nonce = token.child("Nonce").map(decoded).transpose()?;
    let nonce = nonce.zip(token.child("Created")).map(|(bytes, created)| Nonce { bytes, created: created.own_text() });
    Ok(Credentials { name, proof, nonce })
}
