//! Storing what a peer declares.
//!
//! Each of its interests becomes a subscription that delivers to the link's queue. Its other declarations, such as its
//! greeting and advertisements, are kept together in one entry.

use std::sync::Arc;

use crate::broker::registry::Registry;
use crate::broker::registry::transaction::interest_id;
use crate::engine::routing::{EntryContent, Member, Snapshot};
use crate::model::{
    Claims, Declaration, DeclarationBody, DeclarationSet, EntryMetadata, Error, Fingerprint, Id, Interest, Json, Kind,
    Label, Limits, Owner, Profile, Recipients, RemoteSource, Result, Subscription, SubscriptionExtras, link_id, now,
};

/// The limit on the interests of one peer.
const MAX_INTERESTS: usize = 1_000_000;
/// The limit on the other declarations of one peer.
const MAX_OTHER_DECLARATIONS: usize = 100_000;

/// An interest, compiled into a subscription that its peer owns.
struct PeerSubscription {
    id: Id,
    label: Label,
    claims: Claims,
    subscription: Member<Subscription>,
}

/// The declarations that a delta adds, with the interests among them compiled.
struct AddedDeclarations {
    subscriptions: Vec<PeerSubscription>,
    others: Vec<Json>,
}

/// Compiles an interest of the peer `node`.
///
/// If its conditions cannot be compiled they are left out, so that the peer gets too much rather than too little. If
/// its label cannot be read, the subscription is paused and gets the highest label.
fn compile_interest(
    node: &Id,
    own_node: &Id,
    text: Json,
    interest: Interest,
    snapshot: &Snapshot,
    limits: &Limits,
) -> Result<PeerSubscription> {
    let id = interest_id(node, Fingerprint::of(text.text()));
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
    let local_source_id = |it: RemoteSource| if it.node == *own_node { it.source } else { it.mirror_id() };
    let broad = Subscription {
        consumers: Recipients::of(vec![link_id(node, None)]),
        sources: sources.map(|all| all.into_iter().map(local_source_id).collect()),
        paused: label.is_err(),
        extras: SubscriptionExtras { declaration: Some(text), ..SubscriptionExtras::default() }.if_any(),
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
    Ok(PeerSubscription {
        id,
        label: label.unwrap_or_else(|_| policy.highest().into()),
        claims: Claims { roles: Vec::new(), ..claims },
        subscription,
    })
}

impl Registry {
    /// Applies a delta to the declarations that this gateway holds from the peer `node`, in one transaction.
    ///
    /// It does nothing unless `base` is the fingerprint of the set that is held.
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
        let own_node = self.delivery.settings.node.clone();
        let compile = move || {
            let mut subscriptions = Vec::new();
            let mut others = Vec::new();
            for text in added {
                match Declaration::parse(&text).map(|it| it.body) {
                    Some(DeclarationBody::Interest(interest)) => {
                        subscriptions.push(compile_interest(&peer, &own_node, text, *interest, &snapshot, &limits)?)
                    }
                    _ => others.push(text),
                }
            }
            Ok(AddedDeclarations { subscriptions, others })
        };
        let AddedDeclarations { subscriptions, others } = self.workers.run(&Owner::of_peer(node), compile).await?;
        let mut transaction = self.begin(None).await?;
        let before = Arc::clone(&transaction.before);
        let held = before.held_fingerprints(node);
        let old = before.declarations_of(node);
        let queue = before.link_queue(node)?;
        if Fingerprint::of_set(&held) != base {
            return Ok(());
        }
        if held.len() + subscriptions.len() > MAX_INTERESTS + dropped.len()
            || old.0.len() + others.len() > MAX_OTHER_DECLARATIONS + dropped.len()
        {
            return Err(Error::over_limit(format!(
                "a peer may have {MAX_INTERESTS} subscriptions here, and tell of {MAX_OTHER_DECLARATIONS} other things"
            )));
        }
        for PeerSubscription { id, label, claims, subscription } in subscriptions {
            transaction.write_peer_entry(node, id, label, claims, EntryContent::Subscription(subscription))?;
        }
        let (dropped_others, interests): (Vec<_>, Vec<_>) =
            dropped.into_iter().filter(|it| held.contains(it)).partition(|it| old.0.contains_key(it));
        interests.into_iter().try_for_each(|fingerprint| {
            transaction.rewrite(Kind::Subscription, &interest_id(node, fingerprint), None)
        })?;
        if !others.is_empty() || !dropped_others.is_empty() {
            let mut new = DeclarationSet::clone(old);
            dropped_others.iter().for_each(|fingerprint| _ = new.0.remove(fingerprint));
            others.into_iter().for_each(|text| new.insert(text));
            // A later time of creation means that the peer has set the link up anew. It has then lost this gateway's
            // records, and does not know which of its own are here.
            let link_created = new.iter().filter_map(|it| it.body.link_created());
            if link_created.max() > old.iter().filter_map(|it| it.body.link_created()).max() && old.greeting().is_some()
            {
                transaction.delete_unreachable_mirrors(node)?;
                transaction.log.writer().delete_sent_records(queue.meta.key).await?;
                transaction.catch_up_all_routes = true;
            }
            if new.greeting() != old.greeting() {
                transaction.log.writer().end_leases(queue.meta.key).await?;
            }
            transaction.write_peer_entry(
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
        let has_interests = |node: &Id| snapshot.subscriptions.of_peer(&Owner::of_peer(node)).next().is_some();
        let peers: Vec<_> = snapshot.peers.iter_after(None).filter(|it| has_interests(&it.meta.id)).collect();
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
                transaction.delete_interests(id)?;
                transaction.commit().await?;
            }
        }
        Ok(())
    }
}
