//! How a change of an entry is described in the audit log.

use serde_json::json;

use super::Transaction;
use crate::engine::routing::{EntryContent, RegistryChange, protecting_label};
use crate::model::{AuditRecord, Kind, Label, Release};

impl Transaction<'_> {
    /// Describes a change that is about to be applied. `old` is the label that protected the entry until then.
    pub(super) fn audit_record(
        &self,
        RegistryChange { kind, meta, content }: &RegistryChange,
        old: &Label,
    ) -> AuditRecord {
        let action = match content {
            _ if *kind == Kind::Calls => AuditRecord::REPLACED,
            None => AuditRecord::DELETED,
            Some(_) if meta.is_first_version() => AuditRecord::CREATED,
            Some(_) => AuditRecord::REPLACED,
        };
        let name = if matches!(kind, Kind::Principal | Kind::Calls | Kind::Password) {
            meta.owner.as_str()
        } else {
            meta.id.as_str()
        };
        let path = format!("{}/{name}{}", kind.path(), if *kind == Kind::Password { "/password" } else { "" });
        let who = self.author.as_ref().map(|author| author.name().clone());
        let new = protecting_label(&self.after, meta, content.as_ref());
        let is_lowered = meta.stored_claims.is_lowered
            && self.after.meta(*kind, &meta.id).is_none_or(|old| old.stored_claims != meta.stored_claims);
        let release = match content {
            Some(EntryContent::Source(source)) => source.release.as_deref(),
            _ => None,
        };
        let lowered = release.map(|release| Label::from(release.ceiling.clone())).unwrap_or_default();
        let notes = [
            self.audit_reason.clone(),
            (name != meta.owner.as_str() && who.as_ref() != Some(&meta.owner))
                .then(|| format!("its owner is `{}`", meta.owner)),
            (new != *old).then(|| format!("its label goes from {} to {}", old.json(), new.json())),
            release.map(|release| {
                let Release { of, select, filter, .. } = &release.stated;
                let filter = filter.as_ref().map(|filter| format!(" where {filter}")).unwrap_or_default();
                format!("it releases {} of `{of}`{filter}, from {} to {}", json!(select), lowered.json(), new.json())
            }),
            is_lowered.then(|| "its stored claims are lowered".to_owned()),
        ];
        let why = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let label = self.after.join_labels(&self.after.join_labels(old, &new), &lowered);
        AuditRecord { label, ..AuditRecord::new(who, action, path, why) }
    }
}
