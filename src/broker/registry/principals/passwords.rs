//! Passwords, for SOAP clients that cannot carry a token.

use std::sync::Arc;

use crate::broker::registry::Registry;
use crate::engine::access::Principal;
use crate::engine::routing::EntryContent;
use crate::model::forms::PasswordForm;
use crate::model::{Error, ErrorKind, Kind, Owner, Password, Result, random_text};

const PASSWORD_LENGTHS: std::ops::RangeInclusive<usize> = 16..=256;

/// The answer to setting a password.
pub struct PasswordChange {
    pub password: PasswordForm,
    /// Whether the principal had no password before.
    pub is_new: bool,
}

impl Registry {
    /// Sets a principal's password, or generates one if the form has none.
    pub async fn set_password(&self, caller: &Principal, name: &Owner, form: PasswordForm) -> Result<PasswordChange> {
        caller.require_role_for(Kind::Password)?;
        let secret = form.password.map_or_else(random_text, Ok)?;
        if !PASSWORD_LENGTHS.contains(&secret.chars().count())
            || secret.trim() != secret
            || secret.contains(char::is_control)
        {
            return Err(Error::invalid(
                "`password` must have 16 to 256 characters, no control character and no space at either end; leave it out to have one made",
            ));
        }
        let mut transaction = self.begin(Some(caller)).await?;
        let access = &Arc::clone(&transaction.before).access;
        let previous = access.passwords.get(name).map(|entry| &entry.meta);
        let password = Password { secret: secret.clone(), claims: access.claims_for_password(caller, name) };
        transaction
            .set_audit_reason(format!("requested: a password, with the claims {}", serde_json::json!(password.claims)));
        transaction.write_principal_entry(Kind::Password, name, previous, Some(EntryContent::Password(password)))?;
        transaction.commit().await?;
        Ok(PasswordChange { password: PasswordForm { password: Some(secret) }, is_new: previous.is_none() })
    }

    /// Withdraws a principal's password.
    pub async fn delete_password(&self, caller: &Principal, name: &Owner) -> Result<()> {
        caller.require_role_for(Kind::Password)?;
        let mut transaction = self.begin(Some(caller)).await?;
        let previous = transaction.before.access.passwords.get(name).cloned();
        let previous = previous.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("`{name}` has no password")))?;
        transaction.set_audit_reason("requested: the password is withdrawn");
        transaction.write_principal_entry(Kind::Password, name, Some(&previous.meta), None)?;
        transaction.commit().await.map(drop)
    }
}
