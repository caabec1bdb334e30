//! Writing and deleting the entries that belong to a link with a peer.
//!
//! The gateway makes these itself, with the peer as their owner: a consumer for the link's queue, a subscription for
//! each of the peer's interests, the set of its other declarations, and a mirror of each remote source.

use std::collections::BTreeSet;

use super::Transaction;
use crate::engine::routing::EntryContent;
use crate::model::{
    Claims, EntryMetadata, Error, Fingerprint, Id, Kind, Label, Owner, Result, Source, StoredClaims, link_id,
};

/// The id of the subscription that is made from one interest of the peer `node`.
pub fn interest_id(node: &Id, fingerprint: Fingerprint) -> Id {
    link_id(node, Some(&fingerprint.to_string()))
}

impl Transaction<'_> {
    /// Writes an entry that the gateway `node` owns. It fails if a user's entry has that id.
    pub fn write_peer_entry(
        &mut self,
        node: &Id,
        id: Id,
        label: Label,
        claims: Claims,
        content: EntryContent,
    ) -> Result<()> {
        let kind = match content {
            EntryContent::Consumer(_) => Kind::Consumer,
            EntryContent::Source(_) => Kind::Source,
            EntryContent::Subscription(_) => Kind::Subscription,
            _ => Kind::Declarations,
        };
        let meta = match self.after.meta(kind, &id).cloned() {
            Some(meta) if !meta.owner.is_peer() => {
                return Err(Error::conflict(format!("the link needs the id of the {kind} `{id}`; delete that first")));
            }
            Some(meta) => self.next_version(meta),
            None => self.new_metadata(id, Owner::of_peer(node)),
        };
        let stored_claims = StoredClaims { claims, is_vouched: true, ..StoredClaims::default() }.into();
        self.write(kind, EntryMetadata { label, stored_claims, ..meta }, Some(content))
    }

    /// Deletes all subscriptions of the peer `node`.
    pub fn delete_interests(&mut self, node: &Id) -> Result<()> {
        let interests: Vec<_> = self.after.subscriptions.of_peer(&Owner::of_peer(node)).collect();
        interests
            .into_iter()
            .try_for_each(|(fingerprint, _)| self.rewrite(Kind::Subscription, &interest_id(node, fingerprint), None))
    }

    /// Deletes all that was made for a deleted peer, and the keyed mirrors that nothing can keep current any more.
    pub(super) fn delete_link_entries(&mut self, node: &Id) -> Result<()> {
        self.skip_audit();
        self.delete_interests(node)?;
        self.rewrite(Kind::Consumer, &link_id(node, None), None)?;
        self.rewrite(Kind::Declarations, node, None)?;
        self.delete_unreachable_mirrors(node)
    }

    /// Deletes the keyed mirrors, with their records, of each gateway that no link other than the one to `node` leads
    /// to.
    pub fn delete_unreachable_mirrors(&mut self, node: &Id) -> Result<()> {
        let remaining = self.after.clone();
        let others = remaining.declarations.iter_after(None).filter(|it| it.meta.id != *node);
        let reachable: BTreeSet<_> = others.flat_map(|it| it.spec.presences()).map(|it| &it.node).collect();
        let is_unreachable = |source: &Source| {
            source.key.is_some() && source.mirrors.as_ref().is_some_and(|it| !reachable.contains(&it.node))
        };
        remaining
            .sources
            .iter_after(None)
            .filter(|it| is_unreachable(&it.spec))
            .try_for_each(|it| self.rewrite(Kind::Source, &it.meta.id, None))
    }
}
