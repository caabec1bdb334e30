//! Who is calling: by HTTP's header, by a UsernameToken of WS-Security, or by the key of a demand-based publisher.

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::envelope::Envelope;
use super::part::{Part, is_of_a_label};
use crate::api::auth::{Credentials, Proof};
use crate::api::rest::{Services, authorization};
use crate::engine::access::Principal;
use crate::model::{Error, ErrorKind, Id, Kind, Result, excerpt, now};

/// How far behind the gateway's a sender's clock may be.
const SKEW: std::time::Duration = std::time::Duration::from_secs(60);

fn refusal(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unauthenticated, why)
}

pub fn anonymous() -> Error {
    refusal(
        "the request has no credentials; send a token as `Authorization: Bearer`, or a token or a password by HTTP Basic or in a UsernameToken",
    )
}

/// The gateway gives a demand-based publisher an address with a key, as that has nothing else to show.
pub async fn by_key(app: &Services, query: Option<&str>, addressed: Option<&(Kind, Id)>) -> Result<Option<Principal>> {
    let Some(query) = query.filter(|query| !query.is_empty() && !query.eq_ignore_ascii_case("wsdl")) else {
        return Ok(None);
    };
    match (query.strip_prefix("key="), addressed) {
        (Some(key), Some((Kind::Source, id))) => app.identities.verify_key(id, key, &app.replica).await.map(Some),
        _ => Err(Error::invalid("a SOAP request takes no query parameters; a label goes in the envelope's header")),
    }
}

pub async fn by_header(app: &Services, headers: &HeaderMap) -> Result<Option<Principal>> {
    match authorization(headers) {
        Some((scheme, token)) if scheme == "bearer" => app.identities.verify(token).await.map(Some),
        Some((scheme, encoded)) if scheme == "basic" => {
            let text = BASE64.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
            let (name, password) =
                text.split_once(':').ok_or_else(|| refusal("HTTP Basic is NAME:PASSWORD, in base64"))?;
            let credentials =
                Credentials { name: name.to_owned(), proof: Proof::Text(password.to_owned()), nonce: None };
            app.identities.verify_password(&credentials, &app.replica).await.map(Some)
        }
        _ => Ok(None),
    }
}

/// Checks the Security header, and gives its UsernameToken.
pub fn read<'a>(envelope: &Envelope<'a>) -> Result<Option<Part<'a>>> {
    let mut token = None;
    for part in envelope.blocks.iter().filter(|block| block.is("wsse:Security")).flat_map(|block| block.children()) {
        match part.name() {
            "UsernameToken" if token.is_some() => return Err(refusal("there are two UsernameTokens")),
            "UsernameToken" => token = Some(part),
            "Timestamp" => match part.child("Expires").map(Part::time).transpose()?.flatten() {
                Some(end) if end < now() - SKEW => {
                    return Err(refusal(format!("the message's Timestamp expired at {end}; the time is {}", now())));
                }
                _ => {}
            },
            _ if is_of_a_label(part.namespace()) => {}
            _ => {
                return Err(Error::invalid(format!(
                    "{} in the Security header is not supported; the gateway takes a UsernameToken and a Timestamp, over TLS",
                    part.shown()
                )));
            }
        }
    }
    Ok(token)
}

pub fn credentials(token: Part<'_>) -> Result<Credentials> {
    let required = |name| token.child(name).ok_or_else(|| refusal(format!("the UsernameToken lacks its {name}")));
    let decoded = |part: Part<'_>| {
        let text: String = part.own_text().split_whitespace().collect();
        BASE64.decode(text).map_err(|_| refusal(format!("the UsernameToken's {} is not base64", part.name())))
    };
    let name = required("Username")?.own_text();
    let password = required("Password")?;
    let kind = password.0.attributes().find(|it| it.name() == "Type").map_or("PasswordText", |it| it.value().trim());
    let proof = match kind.rsplit(['#', ':']).next() {
        Some("PasswordText") => Proof::Text(password.own_text()),
        Some("PasswordDigest") => Proof::Digest(decoded(password)?),
        _ => return Err(refusal(format!("the password's Type `{}` is unknown", excerpt(kind, 200)))),
    };
    let nonce = token.child("Nonce").map(decoded).transpose()?;
    Ok(Credentials { name, proof, nonce: nonce.zip(token.child("Created").map(Part::own_text)) })
}
