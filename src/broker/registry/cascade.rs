//! Deleting an entry that others name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::transaction::Transaction;
use crate::engine::access::Principal;
use crate::engine::routing::{EntryContent, MemberDetails, VisibleRegistry};
use crate::model::{Error, ErrorCode, Id, Kind, Recipients, Result, listing};

/// Names the first few entries that are seen, each with its kind.
pub fn name_entries<'a>(entries: impl IntoIterator<Item = &'a (Kind, Id)>, seen: &VisibleRegistry<'_>) -> String {
    let mut by_kind = BTreeMap::<Kind, Vec<&Id>>::new();
    let (named, hidden): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(kind, id)| seen.is_visible(*kind, id));
    named.into_iter().for_each(|(kind, id)| by_kind.entry(*kind).or_default().push(id));
    if by_kind.is_empty() && !hidden.is_empty() {
        return "an entry whose label the caller does not pass".to_owned();
    }
    by_kind.into_iter().map(|(kind, ids)| format!("the {kind} {}", listing(ids))).collect::<Vec<_>>().join(", and ")
}

impl Transaction<'_> {
    /// With `cascade`, the entries that name it stop doing so. One that would then let more through, or nothing, goes too.
    ///
    /// Someone else's subscription that the caller may not see neither stops the deletion nor is changed by it, as either
    /// would tell what it names. It keeps the id, which stays the caller's.
    pub fn delete(&mut self, caller: &Principal, kind: Kind, id: &Id, cascade: bool) -> Result<()> {
        let before = Arc::clone(&self.before);
        let seen = before.visible_to(before.access.caller_reader(caller));
        let owner = before.meta(kind, id).map(|meta| &meta.owner);
        let is_left = |(user_kind, user): &(Kind, Id)| {
            let is_anothers = before.meta(*user_kind, user).map(|meta| &meta.owner) != owner;
            (*user_kind, user) == (kind, id)
                || (kind != Kind::Vocabulary && is_anothers && !seen.is_visible(*user_kind, user))
        };
        let users: Vec<_> = self.after.referrers(kind, id).filter(|user| !is_left(user)).cloned().collect();
        if !users.is_empty() && !cascade {
            return Err(Error::conflict(format!(
                "the {kind} `{id}` is in use by {}; with ?cascade=true, it is taken out of them, and those that cannot do without it are deleted",
                name_entries(&users, &seen)
            )).with_code(ErrorCode::NeedsCascade));
        }
        self.rewrite(kind, id, None)?;
        if kind == Kind::Peer {
            self.unlink(id)?;
        }
        for (user_kind, user) in users {
            let Some(item) = self.after.entry_content(user_kind, &user) else { continue };
            self.because(format!("the {kind} `{id}`, which it named, was deleted"));
            match self.without(item, &user, kind, id)? {
                Some(item) => self.rewrite(user_kind, &user, Some(item))?,
                None => self.delete(caller, user_kind, &user, true)?,
            }
        }
        Ok(())
    }

    /// A constraint that reads a deleted vocabulary stays as it is: what it asks is then unknown, and lets nothing through.
    fn without(&self, mut item: EntryContent, user: &Id, kind: Kind, id: &Id) -> Result<Option<EntryContent>> {
        let is_it = |named: Option<&Id>, named_kind: Kind| named_kind == kind && named == Some(id);
        let others = |ids: &[Id]| ids.iter().filter(|other| *other != id).cloned().collect::<Vec<_>>();
        let must_go = match &mut item {
            EntryContent::Vocabulary(_) | EntryContent::Query(_) => true,
            EntryContent::Composition(composer) => {
                composer.spec.notify = None;
                return Ok(Some(item));
            }
            EntryContent::Source(source) => {
                is_it(source.publisher.as_ref(), Kind::Publisher) || is_it(source.vocabulary(), Kind::Vocabulary)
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
                        is_it(subscription.subscriber.as_ref(), Kind::Subscriber)
                            || is_it(subscription.vocabulary(), Kind::Vocabulary)
                    }
                }
            }
            _ => false,
        };
        let Some(member) = item.as_member().filter(|_| !must_go) else { return Ok(None) };
        let mut profile = member.profile().clone();
        match kind {
            Kind::Consumer if profile.notify.as_ref() == Some(id) => profile.notify = None,
            Kind::Vocabulary => profile.set_property_record(id, None),
            _ => return Ok(Some(item)),
        }
        member.with_profile(user, profile, &self.limits()).map(Some)
    }
}
