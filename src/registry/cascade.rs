//! Deleting an entry that others name.

use super::transaction::Transaction;
use crate::model::{Error, Id, Kind, Recipients, Result, listing};
use crate::routing::{Details, Item};

/// Names the first few entries, each with its kind.
pub fn entries<'a>(entries: impl IntoIterator<Item = &'a (Kind, Id)>) -> String {
    let mut by_kind = std::collections::BTreeMap::<Kind, Vec<&Id>>::new();
    entries.into_iter().for_each(|(kind, id)| by_kind.entry(*kind).or_default().push(id));
    by_kind.into_iter().map(|(kind, ids)| format!("the {kind} {}", listing(ids))).collect::<Vec<_>>().join(", and ")
}

impl Transaction<'_> {
    /// With `cascade`, the entries that name it stop doing so. One that would then let more through, or nothing, goes too.
    pub fn delete(&mut self, kind: Kind, id: &Id, cascade: bool) -> Result<()> {
        let users: Vec<_> =
            self.after.users(kind, id).filter(|(user_kind, user)| (*user_kind, user) != (kind, id)).cloned().collect();
        if !users.is_empty() && !cascade {
            return Err(Error::conflict(format!(
                "the {kind} `{id}` is in use by {}; with ?cascade=true, it is taken out of them, and those that cannot do without it are deleted",
                entries(&users)
            )));
        }
        self.rewrite(kind, id, None);
        for (user_kind, user) in users {
            let Some(item) = self.after.item(user_kind, &user) else { continue };
            match self.without(item, &user, kind, id)? {
                Some(item) => self.rewrite(user_kind, &user, Some(item)),
                None => self.delete(user_kind, &user, true)?,
            }
        }
        Ok(())
    }

    /// A constraint that reads a deleted vocabulary stays as it is: what it asks is then unknown, and lets nothing through.
    fn without(&self, mut item: Item, user: &Id, kind: Kind, id: &Id) -> Result<Option<Item>> {
        let is_it = |named: Option<&Id>, named_kind: Kind| named_kind == kind && named == Some(id);
        let is_last = |ids: &mut Vec<Id>| {
            ids.retain(|other| other != id);
            ids.is_empty()
        };
        let must_go = match &mut item {
            Item::Vocabulary(_) | Item::Query(_) => true,
            Item::Source(source) => {
                is_it(source.publisher.as_ref(), Kind::Publisher) || is_it(source.vocabulary(), Kind::Vocabulary)
            }
            Item::Subscription(subscription) => {
                match (kind, &mut subscription.details.consumers, &mut subscription.details.sources) {
                    (Kind::Consumer, Recipients::Named(ids), _) | (Kind::Source, _, Some(ids)) => is_last(ids),
                    _ => {
                        is_it(subscription.subscriber.as_ref(), Kind::Subscriber)
                            || is_it(subscription.vocabulary(), Kind::Vocabulary)
                    }
                }
            }
            _ => false,
        };
        let Some(member) = item.member().filter(|_| !must_go) else { return Ok(None) };
        let mut profile = member.profile().clone();
        match kind {
            Kind::Consumer if profile.notify.as_ref() == Some(id) => profile.notify = None,
            Kind::Vocabulary => profile.set_instance(id, None),
            _ => return Ok(Some(item)),
        }
        member.with_profile(user, profile, &self.limits()).map(Some)
    }
}
