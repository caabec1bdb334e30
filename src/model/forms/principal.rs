//! The forms of a principal's record and password.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Owner, Quota};

/// Caps every token and every entry of one principal. A claim that is left out is not capped.
///
/// For someone who has no token, it gives the claims of the entries that `admin` writes in their name.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Principal)]
pub struct PrincipalForm {
    #[schema(read_only)]
    pub id: Option<Owner>,
    /// Their calls are refused, nothing is queued for them, and what is queued is held back.
    #[serde(default)]
    pub suspended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clearance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affiliations: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compartments: Option<Vec<String>>,
    /// An entry whose role this leaves out stands still, as if its owner were suspended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quota>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Password)]
pub struct PasswordForm {
    /// Generated if it is not given. It is shown only in the answer to the `PUT`.
    #[schema(min_length = 16, max_length = 256)]
    pub password: Option<String>,
}
