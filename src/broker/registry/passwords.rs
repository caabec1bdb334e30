//! Passwords, for SOAP clients that cannot carry a token.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Registry;
use crate::engine::access::Principal;
use crate::engine::routing::EntryContent;
use crate::model::{Error, ErrorKind, Kind, Owner, Password, Result, random_text};

const LENGTHS: std::ops::RangeInclusive<usize> = 16..=256;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Password)]
pub struct PasswordForm {
    /// Generated if it is not given. It is shown only in the answer to the `PUT`.
    #[schema(min_length = 16, max_length = 256)]
    password: Option<String>,
}

pub struct PasswordChange {
    pub password: PasswordForm,
    pub is_new: bool,
}

impl Registry {
    /// Says whether it is the principal's first.
    pub async fn set_password(&self, caller: &Principal, name: &Owner, form: PasswordForm) -> Result<PasswordChange> {
        caller.require_role_for(Kind::Password)?;
        let secret = form.password.map_or_else(random_text, Ok)?;
        if !LENGTHS.contains(&secret.chars().count()) || secret.trim() != secret || secret.contains(char::is_control) {
            return Err(Error::invalid(
                "`password` must have 16 to 256 characters, no control character and no space at either end; leave it out to have one made",
            ));
        }
        let mut transaction = self.begin(Some(caller)).await?;
        let access = &Arc::clone(&transaction.before).access;
        let previous = access.passwords.get(name).map(|entry| &entry.meta);
        let password = Password { secret: secret.clone(), claims: access.claims_for_password(caller, name) };
        transaction.because(format!("requested: a password, with the claims {}", serde_json::json!(password.claims)));
        transaction.write_about(Kind::Password, name, previous, Some(EntryContent::Password(password)))?;
        transaction.commit().await?;
        Ok(PasswordChange { password: PasswordForm { password: Some(secret) }, is_new: previous.is_none() })
    }

    pub async fn delete_password(&self, caller: &Principal, name: &Owner) -> Result<()> {
        caller.require_role_for(Kind::Password)?;
        let mut transaction = self.begin(Some(caller)).await?;
        let previous = transaction.before.access.passwords.get(name).cloned();
        let previous = previous.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("`{name}` has no password")))?;
        transaction.because("requested: the password is withdrawn");
        transaction.write_about(Kind::Password, name, Some(&previous.meta), None)?;
        transaction.commit().await.map(drop)
    }
}
