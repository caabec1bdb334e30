//! Tells bearer access tokens from the other JWTs that an identity provider signs with the same key.
//!
//! Few providers mark their access tokens as [RFC 9068](https://www.rfc-editor.org/rfc/rfc9068) asks, so a token is
//! refused only for a mark of something else.

use serde_json::Value;

const ID: &str = "an ID token";
const LOGOUT: &str = "a logout token";
const SECURITY_EVENT: &str = "a security event token";
const DPOP_BOUND: &str = "bound to a DPoP key";
const LOGOUT_EVENT: &str = "http://schemas.openid.net/event/backchannel-logout";

/// The claims in which providers state the kind: Keycloak's, Cognito's, and those of some others.
const KIND_CLAIMS: [&str; 5] = ["typ", "token_use", "token_type", "token_usage", "tokenName"];
/// The claims that mark an access token. An ID token has none of them.
const ACCESS_CLAIMS: [&str; 5] = ["scope", "scp", "cid", "appid", "azpacr"];

/// What a header or a claim says of a token's kind.
enum StatedKind {
    Access,
    Other(&'static str),
    /// A value that says nothing of the kind, such as `JWT`.
    Nothing,
}

/// Reads the header's `typ`, or one of the [`KIND_CLAIMS`].
fn stated_kind(text: &str) -> StatedKind {
    let text = text.to_ascii_lowercase();
    let text = text.trim_start_matches("application/");
    match text.trim_end_matches("+jwt").trim_end_matches("token").trim_end_matches(['_', '-']) {
        "at" | "access" | "bearer" | "okta-internal-at" => StatedKind::Access,
        "id" | "serialized-id" => StatedKind::Other(ID),
        "logout" => StatedKind::Other(LOGOUT),
        "rt" | "refresh" | "offline" => StatedKind::Other("a refresh token"),
        "secevent" => StatedKind::Other(SECURITY_EVENT),
        "dpop" if text.ends_with("+jwt") => StatedKind::Other("a DPoP proof"),
        "dpop" => StatedKind::Other(DPOP_BOUND),
        _ if text.ends_with("+jwt") => StatedKind::Other("a JWT for another purpose"),
        _ => StatedKind::Nothing,
    }
}

/// The header's `typ` and the claims that state a kind, each with its name.
fn statements<'a>(typ: Option<&'a str>, claims: &'a Value) -> impl Iterator<Item = (&'static str, StatedKind)> + 'a {
    let of_claims = KIND_CLAIMS.into_iter().filter_map(|name| Some((name, claims[name].as_str()?)));
    typ.map(|typ| ("typ", typ)).into_iter().chain(of_claims).map(|(name, text)| (name, stated_kind(text)))
}

/// What kind of token was given instead of a bearer access token, and the claim or header that shows it.
pub(super) struct WrongKind {
    pub what: &'static str,
    pub shown_by: &'static str,
}

/// Finds a mark that shows beyond doubt, whoever made the token, that it is not a bearer access token.
pub(super) fn wrong_kind(typ: Option<&str>, claims: &Value) -> Option<WrongKind> {
    let found = |what, shown_by| Some(WrongKind { what, shown_by });
    for (name, statement) in statements(typ, claims) {
        if let StatedKind::Other(what) = statement {
            return found(what, name);
        }
    }
    // The gateway checks no proof of possession, so it would take such a token from a thief too.
    match claims["cnf"].as_object() {
        Some(binding) if binding.contains_key("jkt") => return found(DPOP_BOUND, "cnf"),
        Some(binding) if binding.contains_key("x5t#S256") => return found("bound to a client certificate", "cnf"),
        Some(binding) if !binding.is_empty() => return found("bound to a key of its holder's", "cnf"),
        _ => {}
    }
    match claims["events"].as_object() {
        Some(events) if events.contains_key(LOGOUT_EVENT) => return found(LOGOUT, "events"),
        // Each kind of security event is named by a URI.
        Some(events) if events.keys().any(|name| name.contains(':')) => return found(SECURITY_EVENT, "events"),
        _ => {}
    }
    found(ID, ["at_hash", "c_hash", "s_hash"].into_iter().find(|name| !claims[name].is_null())?)
}

/// Recognises an identity provider's ID token that has none of the marks that [`wrong_kind`] looks for.
pub(super) fn unmarked_id_token(typ: Option<&str>, claims: &Value) -> Option<WrongKind> {
    let has = |name: &str| !claims[name].is_null();
    // Older versions of Keycloak put the `nonce` in access tokens too.
    if statements(typ, claims).any(|(_, it)| matches!(it, StatedKind::Access)) || ACCESS_CLAIMS.into_iter().any(has) {
        return None;
    }
    let shown_by = match claims["jti"].as_str() {
        _ if has("nonce") => "nonce",
        // Okta's ID tokens have this prefix.
        Some(id) if id.starts_with("ID.") => "jti",
        // Entra's access tokens name their client, and those for a user have `scp`.
        _ if has("tid") && has("ver") && !has("azp") => {
            ["preferred_username", "name"].into_iter().find(|it| has(it))?
        }
        _ => return None,
    };
    Some(WrongKind { what: ID, shown_by })
}
