//! Named sets of entries. Pruning deletes the entries that were applied in a set before, and are not in it now.
//!
//! An entry is in one set at most, which is the last that it was applied in. Administrators share their sets, and anyone
//! else has their own.

use hashbrown::HashSet;

use super::{Action, Change, meta_of};
use crate::broker::registry::Registry;
use crate::broker::registry::request::Precondition;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::{Principal, Role};
use crate::model::{EntryName, Id, Kind, Result};
use crate::storage::{SetMembers, SetName};

pub struct SetUpdate {
    pub name: Id,
    /// The entries that are in the set from now on. One that does not exist is passed over.
    pub members: HashSet<EntryName>,
    pub prunes: bool,
}

impl SetUpdate {
    fn name_for(&self, caller: &Principal) -> SetName {
        let scope = if caller.has_role(Role::Admin) { String::new() } else { caller.name().to_string() };
        SetName { scope, name: self.name.clone() }
    }
}

impl Registry {
    pub(super) async fn members_of(&self, caller: &Principal, set: Option<&SetUpdate>) -> Result<SetMembers> {
        let Some(set) = set else { return Ok(SetMembers::new()) };
        self.replica.store.set_members(&set.name_for(caller)).await
    }

    /// The deletions that pruning adds to `changes`. An entry whose label the caller does not pass stays, as their files
    /// could not have stated it.
    pub(super) async fn prunable(
        &self,
        caller: &Principal,
        set: Option<&SetUpdate>,
        former: &SetMembers,
        changes: &[Change],
    ) -> Result<Vec<Change>> {
        let Some(set) = set.filter(|set| set.prunes) else { return Ok(Vec::new()) };
        let snapshot = self.replica.fresh().await?;
        let visible = snapshot.visible_to(snapshot.access.caller_reader(caller));
        let changed: HashSet<_> = changes.iter().map(|change| &change.name).collect();
        let mut deletions = Vec::new();
        for (name, key) in former.iter().filter(|(name, _)| !set.members.contains(*name) && !changed.contains(name)) {
            let Some(meta) = meta_of(&snapshot, name).filter(|meta| meta.key == *key) else { continue };
            if name.kind == Kind::Principal || visible.is_visible(name.kind, &meta.id) {
                let deletion = Change::new(None, name.clone(), Action::Delete, Precondition::at(meta.position), false)?;
                caller.require_role_for(name.kind).map_err(|error| deletion.blame(error))?;
                deletions.push(deletion);
            }
        }
        deletions.sort_by_key(|deletion| deletion.name.to_string());
        Ok(deletions)
    }
}

impl Transaction<'_> {
    /// Whether the set still has the members that were read before the lock.
    pub(super) async fn has_members(
        &mut self,
        caller: &Principal,
        set: Option<&SetUpdate>,
        members: &SetMembers,
    ) -> Result<bool> {
        let Some(set) = set else { return Ok(true) };
        Ok(self.log.writer().set_members(&set.name_for(caller)).await? == *members)
    }

    /// Records the new members, and forgets the `former` ones whose entries are gone.
    pub(super) async fn update_set(&mut self, caller: &Principal, set: &SetUpdate, former: &SetMembers) -> Result<()> {
        let mut added = SetMembers::new();
        for name in &set.members {
            let Some(meta) = meta_of(&self.after, name).filter(|meta| former.get(name) != Some(&meta.key)) else {
                continue;
            };
            let may_change =
                caller.require_role_for(name.kind).and_then(|()| caller.require_owner_or_admin(name.kind, meta));
            may_change.map_err(|error| error.in_field("set.members"))?;
            added.insert(name.clone(), meta.key);
        }
        for (name, key) in former {
            if meta_of(&self.after, name).is_none_or(|meta| meta.key != *key) {
                self.log.writer().remove_from_set(name).await?;
            }
        }
        self.log.writer().add_to_set(&set.name_for(caller), &added).await
    }
}
