//! Verifies an identity provider's tokens: its keys, where its claims are found, and the most that it may grant.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decision::Ceiling;
use super::token::{VerifiedToken, refuse_wrong_kind, token_error, validation, verify_jwt};
use super::token_kind::unmarked_id_token;
use super::{Policy, Principal, Role, UnverifiedToken};
use crate::model::{Claims, Error, Id, Result};

const MIN_RSA_BYTES: usize = 256;

/// One `[[issuer]]` of the file that `--issuers` names.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    /// The issuer's name. Its users are called `NAME:SUB` at this gateway, so that it cannot impersonate another
    /// issuer's users.
    pub name: Id,
    /// The `iss` of its tokens, and the base of its discovery document.
    pub url: String,
    audience: String,
    /// The URL of its key set, in place of discovery.
    pub jwks_url: Option<String>,
    /// How often its keys are fetched again, as an ISO 8601 duration.
    pub refresh: Option<String>,
    #[serde(default)]
    ceiling: Grants,
    #[serde(default)]
    claims: Paths,
    /// Maps values in its tokens' claims to this gateway's names, such as a group's id to a role.
    #[serde(default)]
    rename: BTreeMap<String, String>,
}

/// The most that an issuer may grant. `"*"` in a list lets every name through, but never the role `admin` or `peer`.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Grants {
    roles: Vec<String>,
    clearance: Option<String>,
    affiliations: Vec<String>,
    compartments: Vec<String>,
}

impl Default for Grants {
    fn default() -> Self {
        Self { roles: Role::party_names(), clearance: None, affiliations: Vec::new(), compartments: Vec::new() }
    }
}

/// The path of each claim in a token. A list of paths gives the values of all of them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Paths {
    sub: Option<String>,
    roles: Option<OneOrMore>,
    clearance: Option<OneOrMore>,
    affiliations: Option<OneOrMore>,
    compartments: Option<OneOrMore>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a path such as \"realm_access.roles\" is expected, or a list of paths")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

fn or_default<'a>(paths: &'a Option<OneOrMore>, default: &'a str) -> Vec<&'a str> {
    match paths {
        None => vec![default],
        Some(OneOrMore::One(path)) => vec![path],
        Some(OneOrMore::More(paths)) => paths.iter().map(String::as_str).collect(),
    }
}

/// Follows a dotted path. A name on the way may itself have dots, as URLs and Keycloak's client ids do.
fn claim_at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let nested = || path.match_indices('.').find_map(|(dot, _)| claim_at(value.get(&path[..dot])?, &path[dot + 1..]));
    value.get(path).or_else(nested)
}

/// A public key of a JWKS, with the one algorithm that it is used with.
pub struct IssuerKey {
    id: Option<String>,
    algorithm: Algorithm,
    key: DecodingKey,
}

impl IssuerKey {
    /// Reads a key set's keys for signatures in RS256, ES256 or EdDSA. Symmetric keys are ignored, as the set is
    /// public.
    pub fn from_jwks(set: &Value) -> Vec<Self> {
        set["keys"].as_array().into_iter().flatten().filter_map(Self::from_jwk).collect()
    }

    fn from_jwk(jwk: &Value) -> Option<Self> {
        let text = |name: &str| jwk[name].as_str();
        let (algorithm, key) = match (text("kty")?, text("crv")) {
            ("RSA", _) if URL_SAFE_NO_PAD.decode(text("n")?).ok()?.len() >= MIN_RSA_BYTES => {
                (Algorithm::RS256, DecodingKey::from_rsa_components(text("n")?, text("e")?))
            }
            ("EC", Some("P-256")) => (Algorithm::ES256, DecodingKey::from_ec_components(text("x")?, text("y")?)),
            ("OKP", Some("Ed25519")) if URL_SAFE_NO_PAD.decode(text("x")?).ok()?.len() == 32 => {
                (Algorithm::EdDSA, DecodingKey::from_ed_components(text("x")?))
            }
            _ => return None,
        };
        let names_algorithm = |name: &str| {
            matches!(
                (algorithm, name),
                (Algorithm::RS256, "RS256") | (Algorithm::ES256, "ES256") | (Algorithm::EdDSA, "EdDSA" | "Ed25519")
            )
        };
        let verifies = text("use").is_none_or(|purpose| purpose == "sig")
            && text("alg").is_none_or(names_algorithm)
            && jwk["key_ops"].as_array().is_none_or(|operations| operations.iter().any(|name| name == "verify"));
        Some(Self { id: text("kid").map(str::to_owned), algorithm, key: key.ok().filter(|_| verifies)? })
    }

    /// Whether a token names this key, or names none and has its algorithm.
    pub fn fits(&self, token: &UnverifiedToken) -> bool {
        self.algorithm == token.algorithm && (token.key_id.is_none() || token.key_id == self.id)
    }
}

impl Issuer {
    /// Checks the settings, and spells the ceiling's clearance as the policy does.
    pub fn validate(&mut self, policy: &Policy) -> Result<()> {
        let level = policy.optional_level(self.ceiling.clearance.as_deref());
        self.ceiling.clearance = level.map_err(|error| error.in_field("ceiling.clearance"))?;
        if self.audience.is_empty() {
            return Err(Error::invalid("`audience` is empty; give the `aud` that its tokens for this gateway have"));
        }
        Ok(())
    }

    pub fn verify(&self, token: &str, key: &IssuerKey, policy: &Policy) -> Result<Principal> {
        let validation = validation(key.algorithm, &self.url, &self.audience);
        let VerifiedToken { typ, claims: all, expires, issued } =
            verify_jwt(token, &key.key, &validation, "its issuer's", &self.audience)?;
        refuse_wrong_kind(unmarked_id_token(typ.as_deref(), &all))?;
        let path = self.claims.sub.as_deref().unwrap_or("sub");
        let subject = claim_at(&all, path).and_then(Value::as_str).filter(|subject| !subject.is_empty());
        let name = subject.and_then(|subject| format!("{}:{subject}", self.name).parse().ok());
        let name = name.ok_or_else(|| token_error(format_args!("lacks a name as its `{path}`")))?;
        self.refuse_overflow(&all)?;
        Ok(Principal::new(name, self.granted(&all, policy), expires).issued_at(issued))
    }

    /// Refuses a token that lacks a claim only because it was too long. Entra then says where to fetch it instead.
    fn refuse_overflow(&self, all: &Value) -> Result<()> {
        let Paths { roles, clearance, affiliations, compartments, .. } = &self.claims;
        let read = [
            (roles, "roles"),
            (clearance, "clearance"),
            (affiliations, "affiliations"),
            (compartments, "compartments"),
        ];
        let has_overflowed = |path: &&str| {
            all.get(path).is_none()
                && (all["_claim_names"].get(path).is_some() || (*path == "groups" && all["hasgroups"] == true))
        };
        match read.into_iter().flat_map(|(paths, default)| or_default(paths, default)).find(has_overflowed) {
            Some(path) => Err(token_error(format_args!(
                "lacks its `{path}`, which overflowed, as there are too many for a token; have the provider put in only the groups that are assigned to the application, or use app roles"
            ))),
            None => Ok(()),
        }
    }

    /// The claims that a token states, capped by the issuer's ceiling.
    fn granted(&self, all: &Value, policy: &Policy) -> Claims {
        let levels = self.values(all, &self.claims.clearance, "clearance");
        let levels = levels.iter().filter_map(|name| policy.level(name).ok());
        let mut stated = Claims {
            clearance: levels.max_by_key(|level| policy.rank_of_clearance(Some(level))).cloned(),
            affiliations: self.values(all, &self.claims.affiliations, "affiliations"),
            compartments: self.values(all, &self.claims.compartments, "compartments"),
            roles: self.values(all, &self.claims.roles, "roles"),
        };
        let Grants { roles, clearance, affiliations, compartments } = &self.ceiling;
        stated.roles.retain(|role| !Role::is_privileged(role) || roles.contains(role));
        fn bound(names: &[String]) -> Option<&[String]> {
            Some(names).filter(|names| names.iter().all(|name| name != "*"))
        }
        let ceiling = Ceiling {
            clearance: Some(policy.rank_of_clearance(clearance.as_deref())),
            affiliations: bound(affiliations),
            compartments: bound(compartments),
            roles: bound(roles),
        };
        ceiling.cap(&stated, policy)
    }

    /// The values of one claim, renamed and without duplicates. At each path, a token has a string or a list of
    /// strings. OAuth's scopes are one string with spaces.
    fn values(&self, all: &Value, paths: &Option<OneOrMore>, default_path: &str) -> Vec<String> {
        let texts = or_default(paths, default_path).into_iter().flat_map(|path| {
            let is_scope = matches!(path.rsplit('.').next(), Some("scp" | "scope"));
            let items = claim_at(all, path)
                .into_iter()
                .flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
            items.filter_map(Value::as_str).flat_map(move |text| text.split(move |c| is_scope && c == ' '))
        });
        let renamed =
            texts.filter(|text| !text.is_empty()).map(|text| self.rename.get(text).map_or(text, String::as_str));
        renamed.collect::<indexmap::IndexSet<_>>().into_iter().map(str::to_owned).collect()
    }
}
