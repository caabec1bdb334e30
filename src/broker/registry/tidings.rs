//! The entries that the gateway makes of what peers tell it: their subscriptions, and sources that stand for theirs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Registry;
use super::transaction::Transaction;
use crate::engine::routing::{EntryContent, Member, Snapshot};
use crate::model::{
    Claims, Declaration, DeclarationBody, DeclarationSet, EntryMetadata, Error, Fingerprint, Id, Interest, Json,
    KeyFields, Kind, Label, Limits, Owner, Profile, Recipients, RemoteSource, Result, Source, StoredClaims,
    Subscription, SubscriptionExtras, link_id, now,
};

/// Of one peer.
const MAX_INTERESTS: usize = 1_000_000;
const MAX_OTHER_TIDINGS: usize = 100_000;
/// Of all peers together.
const MAX_MIRRORS: usize = 100_000;

/// An interest, as a subscription of its peer's.
struct Adopted {
    id: Id,
    label: Label,
    claims: Claims,
    subscription: Member<Subscription>,
}

fn subscription_id(node: &Id, name: Fingerprint) -> Id {
    link_id(node, Some(&name.to_string()))
}

/// What cannot be read is left out, so that the peer gets too much and not too little. `own` is this gateway's node id.
fn adopt(node: &Id, own: &Id, text: Json, interest: Interest, snapshot: &Snapshot, limits: &Limits) -> Result<Adopted> {
    let id = subscription_id(node, Fingerprint::of(text.text()));
    let policy = &snapshot.access.policy;
    let Interest {
        vocabulary,
        filter,
        terms,
        sparql,
        topic,
        xpath,
        namespaces,
        area,
        max_age,
        sources,
        claims,
        label,
        ..
    } = interest;
    let label = policy.parse_label_parts([&label]);
    let here = |it: RemoteSource| if it.node == *own { it.source } else { it.mirror_id() };
    let broad = Subscription {
        consumers: Recipients::of(vec![link_id(node, None)]),
        sources: sources.map(|all| all.into_iter().map(here).collect()),
        paused: label.is_err(),
        extras: SubscriptionExtras { tiding: Some(text), ..SubscriptionExtras::default() }.if_any(),
        ..Subscription::default()
    };
    let [filter, sparql, topic] = [filter, sparql, topic].map(|text| text.map(Box::from));
    let mut exact = Subscription { vocabulary, filter, sparql, topic, ..broad.clone() };
    exact.change_extras(|extras| {
        extras.xpath = xpath;
        extras.namespaces = namespaces;
        extras.area = area.map(|text| Json::new(&text));
        extras.max_age = max_age.and_then(|age| format!("PT{}.{:03}S", age / 1000, age % 1000).parse().ok());
    });
    let compiled =
        label.clone().and_then(|_| Member::compile(&id, Profile { terms, ..Profile::default() }, exact, limits));
    let subscription = compiled.or_else(|error| {
        let outcome = if broad.paused { "gets nothing" } else { "gets all that it is cleared for" };
        let description = Some(format!("a subscription of the peer's cannot be read here, and so {outcome}: {error}"));
        Member::compile(&id, Profile { description, ..Profile::default() }, broad, limits)
    })?;
    Ok(Adopted {
        id,
        label: label.unwrap_or_else(|_| policy.highest().into()),
        claims: Claims { roles: Vec::new(), ..claims },
        subscription,
    })
}

impl Transaction<'_> {
    /// Writes an entry in the name of another gateway.
    pub(super) fn write_for(
        &mut self,
        node: &Id,
        id: Id,
        label: Label,
        claims: Claims,
        item: EntryContent,
    ) -> Result<()> {
        let kind = match item {
            EntryContent::Consumer(_) => Kind::Consumer,
            EntryContent::Source(_) => Kind::Source,
            EntryContent::Subscription(_) => Kind::Subscription,
            _ => Kind::Declarations,
        };
        let meta = match self.after.meta(kind, &id).cloned() {
            Some(meta) if !meta.owner.is_peer() => {
                return Err(Error::conflict(format!("the link needs the id of the {kind} `{id}`; delete that first")));
            }
            Some(meta) => self.renewed(meta),
            None => self.new_metadata(id, Owner::of_peer(node)),
        };
        let standing = StoredClaims { claims, is_vouched: true, ..StoredClaims::default() }.into();
        self.push(kind, EntryMetadata { label, stored_claims: standing, ..meta }, Some(item))
    }

    fn drop_interests(&mut self, node: &Id) -> Result<()> {
        let names: Vec<_> = self.after.subscriptions.of_peer(&Owner::of_peer(node)).collect();
        names.into_iter().try_for_each(|(name, _)| self.rewrite(Kind::Subscription, &subscription_id(node, name), None))
    }

    /// Deletes all that was made for a peer that is deleted, and the records of the gateways that can no longer keep them current.
    pub(super) fn unlink(&mut self, node: &Id) -> Result<()> {
        self.unaudited();
        self.drop_interests(node)?;
        self.rewrite(Kind::Consumer, &link_id(node, None), None)?;
        self.rewrite(Kind::Declarations, node, None)?;
        self.drop_records_by_way_of(node)
    }

    /// Those of the gateways that no other link leads to.
    fn drop_records_by_way_of(&mut self, node: &Id) -> Result<()> {
        let left = self.after.clone();
        let others = left.declarations.iter_after(None).filter(|it| it.meta.id != *node);
        let known: BTreeSet<_> = others.flat_map(|it| it.spec.presences()).map(|it| &it.node).collect();
        let is_cut_off = |source: &Source| {
            source.key.is_some() && source.mirrors.as_ref().is_some_and(|it| !known.contains(&it.node))
        };
        left.sources
            .iter_after(None)
            .filter(|it| is_cut_off(&it.spec))
            .try_for_each(|it| self.rewrite(Kind::Source, &it.meta.id, None))
    }
}

impl Registry {
    /// Changes what is held of a peer's tidings, in one step, unless that is no longer the set `base`.
    pub async fn apply_declarations(
        &self,
        node: &Id,
        base: Fingerprint,
        added: Vec<Json>,
        dropped: Vec<Fingerprint>,
    ) -> Result<()> {
        let snapshot = self.replica.cached();
        let limits = self.replica.limits;
        let peer = node.clone();
        let own = self.delivery.settings.node.clone();
        let compile = move || {
            let mut adopted = Vec::new();
            let mut others = Vec::new();
            for text in added {
                match Declaration::parse(&text).map(|it| it.news) {
                    Some(DeclarationBody::Interest(interest)) => {
                        adopted.push(adopt(&peer, &own, text, *interest, &snapshot, &limits)?)
                    }
                    _ => others.push(text),
                }
            }
            Ok((adopted, others))
        };
        let (adopted, others) = self.workers.run(compile).await?;
        let mut transaction = self.begin(None).await?;
        let before = Arc::clone(&transaction.before);
        let held = before.held_fingerprints(node);
        let old = before.declarations_of(node);
        let queue = before.link_queue(node)?;
        if Fingerprint::of_set(&held) != base {
            return Ok(());
        }
        if held.len() + adopted.len() > MAX_INTERESTS + dropped.len()
            || old.0.len() + others.len() > MAX_OTHER_TIDINGS + dropped.len()
        {
            return Err(Error::over_limit(format!(
                "a peer may have {MAX_INTERESTS} subscriptions here, and tell of {MAX_OTHER_TIDINGS} other things"
            )));
        }
        for Adopted { id, label, claims, subscription } in adopted {
            transaction.write_for(node, id, label, claims, EntryContent::Subscription(subscription))?;
        }
        let (of_others, interests): (Vec<_>, Vec<_>) =
            dropped.into_iter().filter(|it| held.contains(it)).partition(|it| old.0.contains_key(it));
        interests
            .into_iter()
            .try_for_each(|name| transaction.rewrite(Kind::Subscription, &subscription_id(node, name), None))?;
        if !others.is_empty() || !of_others.is_empty() {
            let mut new = DeclarationSet::clone(old);
            of_others.iter().for_each(|name| _ = new.0.remove(name));
            others.into_iter().for_each(|text| new.insert(text));
            // The other end is made anew. It has lost this end's records, and no longer knows which of its own are here.
            let greeted = new.iter().filter_map(|it| it.news.link_created());
            if greeted.max() > old.iter().filter_map(|it| it.news.link_created()).max() && old.greeting().is_some() {
                transaction.drop_records_by_way_of(node)?;
                transaction.log.writer().delete_holdings(queue.meta.key).await?;
                transaction.owes_all = true;
            }
            if new.greeting() != old.greeting() {
                transaction.log.writer().unpark_notifications(queue.meta.key).await?;
            }
            transaction.write_for(
                node,
                node.clone(),
                Label::default(),
                Claims::default(),
                EntryContent::Declarations(new.into()),
            )?;
        }
        transaction.commit().await.map(drop)
    }

    /// Deletes the subscriptions of the peers that have not been heard from within their leases.
    pub async fn expire_interests(&self) -> Result<()> {
        let snapshot = self.replica.cached();
        let has_some = |node: &Id| snapshot.subscriptions.of_peer(&Owner::of_peer(node)).next().is_some();
        let peers: Vec<_> = snapshot.peers.iter_after(None).filter(|it| has_some(&it.meta.id)).collect();
        let states = if peers.is_empty() { Default::default() } else { self.replica.store.links().await? };
        for EntryMetadata { id, key, .. } in peers.into_iter().map(|it| &it.meta) {
            let silence =
                states.get(key).and_then(|it| it.last_heard).map(|heard| now().duration_since(heard).as_millis());
            if let Some(silence) = silence
                && let Some(lease) = snapshot.declarations_of(id).greeting().map(|it| it.lease_millis)
                && silence > i128::from(lease)
            {
                tracing::warn!(peer = %id, "a peer's lease has run out, so its subscriptions are deleted");
                let mut transaction = self.begin(None).await?;
                transaction.drop_interests(id)?;
                transaction.commit().await?;
            }
        }
        Ok(())
    }

    /// Sees that a source stands for each of these. A keyed one is given with its vocabulary.
    pub async fn ensure_mirrors(&self, sources: &BTreeMap<RemoteSource, Option<Option<Id>>>) -> Result<()> {
        let is_due = |snapshot: &Snapshot, whence: &RemoteSource, keyed: &Option<Option<Id>>| {
            snapshot.sources.get(&whence.mirror_id()).is_none_or(|it| {
                it.spec.mirrors.is_none()
                    || keyed
                        .as_ref()
                        .is_some_and(|vocabulary| it.spec.key.is_none() || it.spec.vocabulary != *vocabulary)
            })
        };
        let snapshot = self.replica.fresh().await?;
        if !sources.iter().any(|(whence, keyed)| is_due(&snapshot, whence, keyed)) {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        let before = Arc::clone(&transaction.before);
        if before.sources.iter_after(None).filter(|it| it.spec.mirrors.is_some()).count() > MAX_MIRRORS {
            return Err(Error::over_limit(format!(
                "peers' events have come from more than {MAX_MIRRORS} sources; delete those that are idle"
            )));
        }
        for (whence @ RemoteSource { node, source }, keyed) in
            sources.iter().filter(|(whence, keyed)| is_due(&before, whence, keyed))
        {
            let id = whence.mirror_id();
            let description = Some(format!("What comes from the source {source} at the gateway {node}"));
            let profile = before
                .sources
                .get(&id)
                .map_or(Profile { description, ..Profile::default() }, |it| Profile::clone(&it.spec.profile));
            let key = keyed.as_ref().map(|_| KeyFields::One("subject".to_owned()));
            let vocabulary = keyed.clone().flatten();
            let details = Source { key, vocabulary, mirrors: Some(whence.clone().into()), ..Source::default() };
            let mirror = Member::compile(&id, profile, details, &transaction.limits())?;
            transaction.write_for(node, id, Label::default(), Claims::default(), EntryContent::Source(mirror))?;
        }
        transaction.commit().await.map(drop)
    }
}
