//! The client credentials of [OAuth 2.0](https://www.rfc-editor.org/rfc/rfc6749#section-4.4), for endpoints and feeds.
//!
//! The `Serialize` form is how they are stored: add fields with defaults, and never rename one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result};

/// The gateway fetches an access token with these credentials, and sends it as a bearer token with each request.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct OAuth2 {
    #[schema(examples("https://login.partner.example/token"))]
    pub token_url: String,
    pub client_id: String,
    /// Only the owner is shown it. A `PUT` that leaves it out keeps it, unless the `token_url`, the `client_id` or the
    /// server that gets the token changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    /// Scopes, with spaces between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
}

impl OAuth2 {
    /// Takes over the secret of `before`, unless it has its own. It fails if it is then without one.
    pub fn complete_from(&mut self, before: Option<&Self>) -> Result<()> {
        let same = before.filter(|it| (&it.token_url, &it.client_id) == (&self.token_url, &self.client_id));
        self.client_secret = self.client_secret.take().or_else(|| same?.client_secret.clone());
        match self.client_secret.as_deref() {
            None | Some("") => Err(Error::invalid("the field `client_secret` is missing")),
            Some(_) => Ok(()),
        }
    }

    pub fn without_secret(self) -> Self {
        Self { client_secret: None, ..self }
    }
}
