//! Verifies bearer tokens, and issues the gateway's own, which are [JWTs](https://www.rfc-editor.org/rfc/rfc7519)
//! signed with HS256.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind as JwtErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::{Value, json};

use super::token_kind::{WrongKind, wrong_kind};
use super::{Policy, Principal};
use crate::model::{Claims, Error, ErrorKind, Owner, Result, Timestamp, excerpt, listing, now};

/// Both the issuer and the audience of the gateway's own tokens.
const NAME: &str = "infod";
const MIN_SECRET_BYTES: usize = 32;
/// The leeway on a token's `exp` and `nbf`, for clocks that differ between the machine that made it and this one.
const LEEWAY_SECONDS: f64 = 5.0;

/// A 401 error, whose message is "the token" followed by `why`.
pub(super) fn token_error(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unauthenticated, format!("the token {why}"))
}

pub(super) fn refuse_wrong_kind(wrong_kind: Option<WrongKind>) -> Result<()> {
    wrong_kind.map_or(Ok(()), |WrongKind { what, shown_by }| {
        Err(token_error(format_args!(
            "is {what}, as its `{shown_by}` shows, and only plain bearer access tokens are accepted"
        )))
    })
}

/// What a token says of itself. It serves only to choose the key to check it with.
pub struct UnverifiedToken {
    pub issuer: Option<String>,
    pub key_id: Option<String>,
    pub algorithm: Algorithm,
}

impl UnverifiedToken {
    /// Fails if the token names another issuer than the gateway. `known` are the identity providers, none of which it
    /// names. They are not listed to a stranger, but one that differs only in its ending is pointed out.
    pub fn require_own_issuer<'a>(&self, mut known: impl Iterator<Item = &'a str>) -> Result<()> {
        let Some(issuer) = self.issuer.as_deref().filter(|issuer| *issuer != NAME) else { return Ok(()) };
        let stem = |url: &str| url.trim_end_matches('/').trim_end_matches("/v2.0").to_lowercase();
        let advice = match known.find(|url| stem(url) == stem(issuer)) {
            Some(url) => format!("--issuers has `{url}`, and the two must be equal"),
            None => "the operator can add it to --issuers".to_owned(),
        };
        Err(token_error(format_args!("has the unknown issuer `{}` as its `iss`; {advice}", excerpt(issuer, 200))))
    }

    pub fn parse(token: &str) -> Option<Self> {
        let token = jsonwebtoken::dangerous::insecure_decode::<Value>(token).ok()?;
        let issuer = token.claims["iss"].as_str().map(str::to_owned);
        Some(Self { issuer, key_id: token.header.kid, algorithm: token.header.alg })
    }
}

pub(super) fn validation(algorithm: Algorithm, issuer: &str, audience: &str) -> Validation {
    let mut validation = Validation::new(algorithm);
    // The library checks a claim only if it is there, unless it is required.
    validation.set_required_spec_claims(&["iss", "aud"]);
    validation.set_issuer(&[issuer]);
    validation.set_audience(&[audience]);
    // The library cannot read a time with a fraction, so `verify_jwt` checks the times.
    validation.validate_exp = false;
    validation
}

/// A token that is signed, in force, and not marked as anything but an access token.
pub(super) struct VerifiedToken {
    /// The `typ` of its header.
    pub typ: Option<String>,
    pub claims: Value,
    pub expires: Timestamp,
    /// Its `iat`, or the earliest time if it has none.
    pub issued: Timestamp,
}

/// Checks a token's signature, times, issuer, audience and kind.
///
/// `key_owner` and `audience` are only for the error messages.
pub(super) fn verify_jwt(
    token: &str,
    key: &DecodingKey,
    validation: &Validation,
    key_owner: &str,
    audience: &str,
) -> Result<VerifiedToken> {
    let token = jsonwebtoken::decode::<Value>(token, key, validation).map_err(|error| {
        token_error(match error.kind() {
            JwtErrorKind::InvalidSignature => format!("is not signed with {key_owner} key"),
            JwtErrorKind::InvalidAlgorithm => format!("is not signed with the algorithm of {key_owner} key"),
            JwtErrorKind::InvalidIssuer => "does not have a known issuer as its `iss`".to_owned(),
            JwtErrorKind::InvalidAudience => format!("does not have `{audience}` as its `aud`"),
            JwtErrorKind::MissingRequiredClaim(claim) => format!("lacks the claim `{claim}`"),
            JwtErrorKind::InvalidClaimFormat(claim) => format!("has a claim `{claim}` that cannot be read"),
            _ => "is not a signed JWT".to_owned(),
        })
    })?;
    let second = |claim: &str| {
        let unreadable = || token_error(format_args!("has a claim `{claim}` that cannot be read"));
        token.claims.get(claim).map(|value| value.as_f64().ok_or_else(unreadable)).transpose()
    };
    let present = now().as_second() as f64;
    let expires = second("exp")?.ok_or_else(|| token_error("lacks the claim `exp`"))?;
    if expires < present - LEEWAY_SECONDS {
        return Err(token_error("has expired"));
    }
    if second("nbf")?.is_some_and(|start| start > present + LEEWAY_SECONDS) {
        return Err(token_error("is not valid yet (`nbf`)"));
    }
    refuse_wrong_kind(wrong_kind(token.header.typ.as_deref(), &token.claims))?;
    let expires = Timestamp::from_second(expires as i64).ok();
    let issued =
        token.claims["iat"].as_f64().and_then(|it| Timestamp::from_millisecond((it * 1e3).round() as i64).ok());
    Ok(VerifiedToken {
        typ: token.header.typ,
        claims: token.claims,
        expires: expires.unwrap_or(Timestamp::MAX),
        issued: issued.unwrap_or(Timestamp::MIN),
    })
}

/// Issues and verifies the gateway's own tokens.
pub struct Tokens {
    signing: EncodingKey,
    verifying: DecodingKey,
    validation: Validation,
}

impl Tokens {
    pub fn new(secret: &str) -> Result<Self> {
        let secret = secret.as_bytes();
        if secret.len() < MIN_SECRET_BYTES {
            let length = secret.len();
            return Err(Error::invalid(format!(
                "the JWT secret has {length} bytes; --jwt-secret needs at least {MIN_SECRET_BYTES}"
            )));
        }
        Ok(Self {
            signing: EncodingKey::from_secret(secret).map_err(Error::invalid)?,
            verifying: DecodingKey::from_secret(secret).map_err(Error::invalid)?,
            validation: validation(Algorithm::HS256, NAME, NAME),
        })
    }

    pub fn issue(&self, subject: &Owner, claims: &Claims, lifetime: Duration) -> Result<String> {
        let issued = now();
        let expires = issued.as_second().saturating_add_unsigned(lifetime.as_secs());
        let mut all = json!(claims);
        for (name, value) in [
            ("iss", json!(NAME)),
            ("aud", json!(NAME)),
            ("sub", json!(subject)),
            // With the fraction, a token that is made just after a `not_before` is not taken for an earlier one.
            ("iat", json!(issued.as_millisecond() as f64 / 1e3)),
            ("exp", json!(expires)),
        ] {
            all[name] = value;
        }
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &all, &self.signing).map_err(Error::internal)
    }

    pub fn verify(&self, token: &str, policy: &Policy) -> Result<Principal> {
        let with_advice = |error: Error| Error::new(error.kind, format!("{error}; `infod token` makes a new one"));
        let VerifiedToken { claims: all, expires, issued, .. } =
            verify_jwt(token, &self.verifying, &self.validation, "this gateway's", NAME).map_err(with_advice)?;
        let name =
            Owner::deserialize(&all["sub"]).map_err(|_| with_advice(token_error("lacks a name as its `sub`")))?;
        let list = |claim: &str| {
            let words = Option::<Vec<String>>::deserialize(&all[claim]);
            words
                .map(Option::unwrap_or_default)
                .map_err(|_| token_error(format_args!("has no list of names as its `{claim}`")))
        };
        let clearance = match &all["clearance"] {
            Value::Null => None,
            stated => {
                let level = policy.level(stated.as_str().unwrap_or_default());
                let levels = || listing(policy.levels());
                Some(
                    level
                        .map_err(|_| token_error(format_args!("has a `clearance` that is none of {}", levels())))?
                        .clone(),
                )
            }
        };
        let claims = Claims {
            clearance,
            affiliations: list("affiliations")?,
            compartments: list("compartments")?,
            roles: list("roles")?,
        };
        Ok(Principal::new(name, claims, expires).issued_at(issued))
    }
}
