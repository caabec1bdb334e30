//! Makes the changes of a planned batch in one transaction.

use std::cmp::Reverse;

use super::plan::{CompiledChange, Plan};
use super::{Action, Change, in_rounds};
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::Principal;
use crate::model::{Kind, Owner, Result};

const AUDIT_REASON: &str = "requested, in a batch";

impl Transaction<'_> {
    /// Writes all, then deletes, and only then checks how the entries fit together. So a vocabulary can change together
    /// with the filters that read it, and consumers can notify each other in a ring.
    ///
    /// If an id turns out to be reserved for another owner than it was compiled for, it returns the change's index and
    /// that owner, and the transaction must be dropped.
    pub(super) async fn write_batch(
        &mut self,
        caller: &Principal,
        changes: &[Change],
        plan: Plan,
    ) -> Result<Option<(usize, Owner)>> {
        let mut written = Vec::new();
        for (index, compiled) in plan.writes {
            let change @ Change { name, target, owner, .. } = &changes[index];
            self.set_audit_reason(AUDIT_REASON);
            let outcome = match compiled {
                CompiledChange::Entry(entry) => match self.claim_id(caller, name.kind, target, owner.as_ref()).await {
                    Ok(meta) if meta.owner != entry.owner => return Ok(Some((index, meta.owner))),
                    Ok(meta) => self.write_compiled(name.kind, meta, *entry).map(|named| written.push((change, named))),
                    Err(error) => Err(error),
                },
                CompiledChange::Document(document) => self.write_document(caller, target, Some(*document)).await,
                CompiledChange::Principal(record) => {
                    self.write_principal(caller, &name.id.parse()?, target, Some(record))
                }
            };
            outcome.map_err(|error| change.blame(error))?;
        }
        let mut deletions: Vec<_> = changes.iter().filter(|change| change.is_deletion()).collect();
        deletions.sort_by_key(|change| Reverse(change.name.rank()));
        in_rounds(deletions, |change| self.delete_in_batch(caller, change).map_err(|error| change.blame(error)))?;
        if let Some(knowledge) = &plan.knowledge {
            self.adopt_knowledge(knowledge);
        }
        for (change @ Change { name, target, action, .. }, references) in written {
            self.check_references(name.kind, &target.id, &references).map_err(|error| change.blame(error))?;
            if let Action::Put(form) = action {
                self.set_audit_reason(AUDIT_REASON);
                form.after_write(self, target).await.map_err(|error| change.blame(error))?;
            }
        }
        Ok(None)
    }

    /// It never cascades. So it changes nothing if it fails, and can be tried again.
    fn delete_in_batch(&mut self, caller: &Principal, Change { name, target, .. }: &Change) -> Result<()> {
        self.set_audit_reason(AUDIT_REASON);
        if name.kind == Kind::Principal {
            return self.write_principal(caller, &name.id.parse()?, target, None);
        }
        self.require_changeable(caller, name.kind, target)?;
        let advice = "delete those too, or take it out of them";
        self.delete(caller, name.kind, &target.id, false).map_err(|error| error.without_cascade(advice))
    }
}
