//! Entries that exist for one request, in a private copy of the snapshot. Queries of past events and explanations of
//! drafts use them.

use std::sync::Arc;

use super::Snapshot;
use super::member_kind::MemberKind;
use crate::engine::access::Principal;
use crate::engine::routing::entries::{Member, RegistryChange};
use crate::model::{Consumer, EntryMetadata, Id, Key, Label, Limits, Position, Profile, Result};

impl Snapshot {
    /// Metadata for a temporary entry that the caller owns.
    pub fn temporary_metadata(&self, caller: &Principal) -> EntryMetadata {
        let position = Position(self.position.0 + 1);
        let stored_claims = self.access.claims_to_store(caller, caller.name(), None).into();
        EntryMetadata {
            id: Id::generate(),
            key: Key(position.0),
            owner: caller.name().clone(),
            position,
            label: Label::default(),
            stored_claims,
        }
    }

    /// Adds a temporary consumer about which constraints know nothing.
    pub fn add_placeholder_consumer(&mut self, caller: &Principal, limits: &Limits) -> Result<Id> {
        self.add_temporary_member(caller, Consumer::default(), limits)
    }

    /// Adds a temporary member with no profile and no facts, and returns its id.
    pub fn add_temporary_member<S: MemberKind>(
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
