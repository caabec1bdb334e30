//! The forms of a principal's record and password.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Owner, Quota};

/// Caps the claims of every token and every entry of one principal. A claim that is left out is not capped.
///
/// For a principal who has no token, the record supplies the claims of the entries that `admin` writes in their name.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Principal)]
pub struct PrincipalForm {
    #[schema(read_only)]
    pub id: Option<Owner>,
    /// While a principal is suspended, their calls are refused, nothing is queued for them, and their queued
    /// notifications are held back.
    #[serde(default)]
    pub suspended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clearance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affiliations: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compartments: Option<Vec<String>>,
    /// An entry that needs a role which is not in this list stops working, as if its owner were suspended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<Vec<String>>,
    /// Every token of theirs that was issued before this time is refused, as is one that has no `iat`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    pub not_before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quota>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Password)]
pub struct PasswordForm {
    /// The password is generated if none is given. It is shown only in the response to the `PUT`.
    #[schema(min_length = 16, max_length = 256)]
    pub password: Option<String>,
}
