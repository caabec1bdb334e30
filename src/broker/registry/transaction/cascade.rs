//! Deleting an entry that other entries refer to.

use std::sync::Arc;

use super::Transaction;
use crate::broker::registry::checks::describe_entries;
use crate::engine::access::Principal;
use crate::engine::routing::{EntryContent, MemberDetails};
use crate::model::{Error, ErrorCode, Id, Kind, Recipients, Result};

impl Transaction<'_> {
    /// Deletes an entry. If others refer to it, that is a conflict, unless `cascade` is set.
    ///
    /// With `cascade`, each referrer loses its reference. A referrer that would then let more events through, or none,
    /// is deleted too.
    ///
    /// Another owner's subscription that the caller cannot see neither blocks the deletion nor is changed by it,
    /// because either would reveal what it names. It keeps the deleted id, which stays reserved for the deleted entry's
    /// owner.
    pub fn delete(&mut self, caller: &Principal, kind: Kind, id: &Id, cascade: bool) -> Result<()> {
        let before = Arc::clone(&self.before);
        let visible = before.visible_to(before.access.caller_reader(caller));
        let owner = before.meta(kind, id).map(|meta| &meta.owner);
        let is_untouched = |(referrer_kind, referrer): &(Kind, Id)| {
            let has_other_owner = before.meta(*referrer_kind, referrer).map(|meta| &meta.owner) != owner;
            (*referrer_kind, referrer) == (kind, id)
                || (kind != Kind::Vocabulary && has_other_owner && !visible.is_visible(*referrer_kind, referrer))
        };
        let referrers: Vec<_> =
            self.after.referrers(kind, id).filter(|referrer| !is_untouched(referrer)).cloned().collect();
        if !referrers.is_empty() && !cascade {
            return Err(Error::conflict(format!(
                "the {kind} `{id}` is in use by {}; with ?cascade=true, it is taken out of them, and those that cannot do without it are deleted",
                describe_entries(&referrers, &visible)
            )).with_code(ErrorCode::NeedsCascade));
        }
        self.rewrite(kind, id, None)?;
        if kind == Kind::Peer {
            self.delete_link_entries(id)?;
        }
        for (referrer_kind, referrer) in referrers {
            let Some(content) = self.after.entry_content(referrer_kind, &referrer) else { continue };
            self.set_audit_reason(format!("the {kind} `{id}`, which it named, was deleted"));
            match self.without_reference(content, &referrer, kind, id)? {
                Some(content) => self.rewrite(referrer_kind, &referrer, Some(content))?,
                None => self.delete(caller, referrer_kind, &referrer, true)?,
            }
        }
        Ok(())
    }

    /// The content of `referrer` without its reference to the entry `id`, or `None` if it has to be deleted too.
    ///
    /// A constraint that reads a deleted vocabulary is left as it is. Its value is then unknown, so it lets nothing
    /// through.
    fn without_reference(
        &self,
        mut content: EntryContent,
        referrer: &Id,
        kind: Kind,
        id: &Id,
    ) -> Result<Option<EntryContent>> {
        let is_deleted = |named: Option<&Id>, named_kind: Kind| named_kind == kind && named == Some(id);
        let others = |ids: &[Id]| ids.iter().filter(|other| *other != id).cloned().collect::<Vec<_>>();
        let must_be_deleted = match &mut content {
            EntryContent::Vocabulary(_) | EntryContent::Query(_) => true,
            EntryContent::Composition(composition) => {
                composition.spec.notify = None;
                return Ok(Some(content));
            }
            // A source keeps its records, and a consumer its queue, which is then pulled.
            EntryContent::Source(source) if kind == Kind::Connection => {
                (source.details.input, source.details.has_input, source.details.is_streaming) = (None, false, false);
                return Ok(Some(content));
            }
            EntryContent::Consumer(consumer) if kind == Kind::Connection => {
                consumer.details.remove_endpoint();
                return Ok(Some(content));
            }
            EntryContent::Source(source) => {
                is_deleted(source.publisher.as_ref(), Kind::Publisher)
                    || is_deleted(source.release.as_ref().map(|release| &release.stated.of), Kind::Source)
                    || is_deleted(source.vocabulary(), Kind::Vocabulary)
            }
            EntryContent::Subscription(subscription)
                if kind == Kind::Source && subscription.party.sources_read.contains(id) =>
            {
                true
            }
            EntryContent::Subscription(subscription) => {
                match (kind, &mut subscription.details.consumers, &mut subscription.details.sources) {
                    (Kind::Consumer, consumers @ Recipients::Named(_), _) => {
                        *consumers = Recipients::of(others(consumers.named()));
                        consumers.named().is_empty()
                    }
                    (Kind::Source, _, Some(ids)) => {
                        *ids = others(ids).into();
                        ids.is_empty()
                    }
                    _ => {
                        is_deleted(subscription.subscriber.as_ref(), Kind::Subscriber)
                            || is_deleted(subscription.vocabulary(), Kind::Vocabulary)
                    }
                }
            }
            _ => false,
        };
        let Some(member) = content.as_member().filter(|_| !must_be_deleted) else { return Ok(None) };
        let mut profile = member.profile().clone();
        match kind {
            Kind::Consumer if profile.notify.as_ref() == Some(id) => profile.notify = None,
            Kind::Vocabulary => profile.set_property_record(id, None),
            _ => return Ok(Some(content)),
        }
        content.with_profile(referrer, profile, &self.limits()).map(Some)
    }
}
