//! Entries that last for one request, in a copy of the snapshot: those of a query, or of a draft that is explained.

use std::sync::Arc;

use super::{Member, MemberDetails, RegistryChange, Snapshot};
use crate::engine::access::Principal;
use crate::model::{Consumer, EntryMetadata, Id, Key, Label, Limits, Position, Profile, Result};

impl Snapshot {
    /// The metadata of an entry that lasts for one request.
    pub fn temporary_metadata(&self, caller: &Principal) -> EntryMetadata {
        let position = Position(self.position.0 + 1);
        let standing = self.access.claims_to_store(caller, caller.name(), None).into();
        EntryMetadata {
            id: Id::generate(),
            key: Key(position.0),
            owner: caller.name().clone(),
            position,
            label: Label::default(),
            stored_claims: standing,
        }
    }

    /// Adds a consumer of which constraints know nothing.
    pub fn add_placeholder_consumer(&mut self, caller: &Principal, limits: &Limits) -> Result<Id> {
        self.add_temporary_member(caller, Consumer::default(), limits)
    }

    /// Adds a party that lasts for one request, and says nothing of itself.
    pub fn add_temporary_member<S: MemberDetails>(
        &mut self,
        caller: &Principal,
        details: S,
        limits: &Limits,
    ) -> Result<Id> {
        let meta = self.temporary_metadata(caller);
        let id = meta.id.clone();
        let member = Member::compile(&meta.id, Profile::default(), details, limits)?;
        self.apply(RegistryChange {
            kind: S::KIND,
            meta,
            content: Some(S::into_content(Member { party: Arc::default(), ..member })),
        });
        Ok(id)
    }
}
