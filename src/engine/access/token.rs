//! Bearer tokens, and the gateway's own: JWTs signed with HS256.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind as Fault;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::{Value, json};

use super::token_kind::{Misfit, misfit};
use super::{Policy, Principal};
use crate::model::{Claims, Error, ErrorKind, Owner, Result, Timestamp, listing, now};

/// Both the issuer and the audience.
const NAME: &str = "infod";
const LEAST_SECRET_BYTES: usize = 32;
/// For clocks that differ between the machine that made a token and this one.
const LEEWAY_SECONDS: u64 = 5;

pub(super) fn refusal(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unauthenticated, format!("the token {why}"))
}

pub(super) fn refuse_misfit(misfit: Option<Misfit>) -> Result<()> {
    misfit.map_or(Ok(()), |Misfit { what, shown_by }| {
        Err(refusal(format_args!(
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
    pub fn parse(token: &str) -> Option<Self> {
        let token = jsonwebtoken::dangerous::insecure_decode::<Value>(token).ok()?;
        let issuer = token.claims["iss"].as_str().map(str::to_owned);
        Some(Self { issuer, key_id: token.header.kid, algorithm: token.header.alg })
    }
}

pub(super) fn validation(algorithm: Algorithm, issuer: &str, audience: &str) -> Validation {
    let mut validation = Validation::new(algorithm);
    // The library checks a claim only if it is there, unless it is required.
    validation.set_required_spec_claims(&["exp", "iss", "aud"]);
    validation.set_issuer(&[issuer]);
    validation.set_audience(&[audience]);
    validation.validate_nbf = true;
    validation.leeway = LEEWAY_SECONDS;
    validation
}

/// A token that is signed, in force, and not marked as anything but an access token.
pub(super) struct Verified {
    /// Of its header.
    pub typ: Option<String>,
    pub claims: Value,
    pub expires: Timestamp,
}

/// `whose` names the key's owner, and `audience` the one that is expected.
pub(super) fn verified(
    token: &str,
    key: &DecodingKey,
    validation: &Validation,
    (whose, audience): (&str, &str),
) -> Result<Verified> {
    let token = jsonwebtoken::decode::<Value>(token, key, validation).map_err(|error| {
        refusal(match error.kind() {
            Fault::ExpiredSignature => "has expired".to_owned(),
            Fault::ImmatureSignature => "is not valid yet (`nbf`)".to_owned(),
            Fault::InvalidSignature => format!("is not signed with {whose} key"),
            Fault::InvalidAlgorithm => format!("is not signed with the algorithm of {whose} key"),
            Fault::InvalidIssuer => "does not have a known issuer as its `iss`".to_owned(),
            Fault::InvalidAudience => format!("does not have `{audience}` as its `aud`"),
            Fault::MissingRequiredClaim(claim) => format!("lacks the claim `{claim}`"),
            Fault::InvalidClaimFormat(claim) => format!("has a claim `{claim}` that cannot be read"),
            _ => "is not a signed JWT".to_owned(),
        })
    })?;
    refuse_misfit(misfit(token.header.typ.as_deref(), &token.claims))?;
    let expires = token.claims["exp"].as_f64().and_then(|second| Timestamp::from_second(second as i64).ok());
    Ok(Verified { typ: token.header.typ, claims: token.claims, expires: expires.unwrap_or(Timestamp::MAX) })
}

pub struct Tokens {
    signing: EncodingKey,
    verifying: DecodingKey,
    validation: Validation,
}

impl Tokens {
    pub fn new(secret: &str) -> Result<Self> {
        let secret = secret.as_bytes();
        if secret.len() < LEAST_SECRET_BYTES {
            let length = secret.len();
            return Err(Error::invalid(format!(
                "the JWT secret has {length} bytes; --jwt-secret needs at least {LEAST_SECRET_BYTES}"
            )));
        }
        Ok(Self {
            signing: EncodingKey::from_secret(secret).map_err(Error::invalid)?,
            verifying: DecodingKey::from_secret(secret).map_err(Error::invalid)?,
            validation: validation(Algorithm::HS256, NAME, NAME),
        })
    }

    pub fn issue(&self, subject: &Owner, claims: &Claims, lifetime: Duration) -> Result<String> {
        let issued = now().as_second();
        let expires = issued.saturating_add_unsigned(lifetime.as_secs());
        let mut all = json!(claims);
        for (name, value) in [
            ("iss", json!(NAME)),
            ("aud", json!(NAME)),
            ("sub", json!(subject)),
            ("iat", json!(issued)),
            ("exp", json!(expires)),
        ] {
            all[name] = value;
        }
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &all, &self.signing).map_err(Error::internal)
    }

    pub fn verify(&self, token: &str, policy: &Policy) -> Result<Principal> {
        let with_cure = |error: Error| Error::new(error.kind, format!("{error}; `infod token` makes a new one"));
        let Verified { claims: all, expires, .. } =
            verified(token, &self.verifying, &self.validation, ("this gateway's", NAME)).map_err(with_cure)?;
        let name = Owner::deserialize(&all["sub"]).map_err(|_| with_cure(refusal("lacks a name as its `sub`")))?;
        let list = |claim: &str| {
            let words = Option::<Vec<String>>::deserialize(&all[claim]);
            words
                .map(Option::unwrap_or_default)
                .map_err(|_| refusal(format_args!("has no list of names as its `{claim}`")))
        };
        let clearance = match &all["clearance"] {
            Value::Null => None,
            stated => {
                let level = policy.level(stated.as_str().unwrap_or_default());
                let levels = || listing(policy.levels());
                Some(
                    level.map_err(|_| refusal(format_args!("has a `clearance` that is none of {}", levels())))?.clone(),
                )
            }
        };
        let claims = Claims {
            clearance,
            affiliations: list("affiliations")?,
            compartments: list("compartments")?,
            roles: list("roles")?,
        };
        Ok(Principal::new(name, claims, expires))
    }
}
