//! Entries that last for one request, in a copy of the snapshot: those of a query, or of a draft that is explained.

use std::sync::Arc;

use super::{Change, Details, Member, Snapshot};
use crate::engine::access::Principal;
use crate::model::{Consumer, Id, Key, Label, Limits, Position, Profile, Result, Stamp};

impl Snapshot {
    /// The stamp of an entry that lasts for one request.
    pub fn passing_stamp(&self, caller: &Principal) -> Stamp {
        let position = Position(self.position.0 + 1);
        let standing = self.access.standing(caller, caller.name(), None).into();
        Stamp {
            id: Id::generate(),
            key: Key(position.0),
            owner: caller.name().clone(),
            position,
            label: Label::default(),
            standing,
        }
    }

    /// Adds a consumer of which constraints know nothing.
    pub fn add_absent_consumer(&mut self, caller: &Principal, limits: &Limits) -> Result<Id> {
        self.add_passing(caller, Consumer::default(), limits)
    }

    /// Adds a party that lasts for one request, and says nothing of itself.
    pub fn add_passing<S: Details>(&mut self, caller: &Principal, details: S, limits: &Limits) -> Result<Id> {
        let stamp = self.passing_stamp(caller);
        let id = stamp.id.clone();
        let member = Member::compile(&stamp.id, Profile::default(), details, limits)?;
        self.apply(Change { kind: S::KIND, stamp, item: Some(S::item(Member { party: Arc::default(), ..member })) });
        Ok(id)
    }
}
