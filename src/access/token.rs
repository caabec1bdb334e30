//! The gateway's own bearer tokens: JWTs signed with HS256.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind as Fault;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::Deserialize;

use super::Principal;
use crate::model::{Error, ErrorKind, Owner, Result, now};

/// Both the issuer and the audience.
const NAME: &str = "infod";
const LEAST_SECRET_BYTES: usize = 32;
/// For clocks that differ between the machine that made a token and this one.
const LEEWAY_SECONDS: u64 = 5;

#[derive(Deserialize)]
struct Claims {
    sub: Owner,
    #[serde(default)]
    roles: Vec<String>,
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
        let mut validation = Validation::new(Algorithm::HS256);
        // The library checks a claim only if it is there, unless it is required.
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[NAME]);
        validation.set_audience(&[NAME]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;
        Ok(Self {
            signing: EncodingKey::from_secret(secret).map_err(Error::invalid)?,
            verifying: DecodingKey::from_secret(secret).map_err(Error::invalid)?,
            validation,
        })
    }

    pub fn issue(&self, subject: &Owner, roles: &[String], lifetime: Duration) -> Result<String> {
        let issued = now().as_second();
        let expires = issued.saturating_add_unsigned(lifetime.as_secs());
        let claims = serde_json::json!({"iss": NAME, "aud": NAME, "sub": subject, "roles": roles, "iat": issued, "exp": expires});
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &self.signing).map_err(Error::internal)
    }

    pub fn verify(&self, token: &str) -> Result<Principal> {
        let claims = jsonwebtoken::decode::<Claims>(token, &self.verifying, &self.validation).map_err(|error| {
            let why = match error.kind() {
                Fault::ExpiredSignature => "has expired".to_owned(),
                Fault::ImmatureSignature => "is not valid yet (`nbf`)".to_owned(),
                Fault::InvalidSignature => "is not signed with this gateway's key".to_owned(),
                Fault::InvalidAlgorithm => "is not signed with HS256".to_owned(),
                Fault::InvalidIssuer => format!("does not have `{NAME}` as its `iss`"),
                Fault::InvalidAudience => format!("does not have `{NAME}` as its `aud`"),
                Fault::MissingRequiredClaim(claim) => format!("lacks the claim `{claim}`"),
                _ => "is not a JWT with a name as `sub` and a list of `roles`".to_owned(),
            };
            Error::new(ErrorKind::Unauthenticated, format!("the token {why}; `infod token` makes a new one"))
        })?;
        Ok(Principal::new(claims.claims.sub, claims.claims.roles))
    }
}
