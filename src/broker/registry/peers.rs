//! Peers: the links to other gateways, and how each stands.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::consumer::check_options;
use super::form::{Draft, Reading, entry_form};
use super::transaction::Transaction;
use super::{Form, Registry, Target};
use crate::engine::access::{Principal, validate_names};
use crate::engine::routing::{EntryContent, EntryTable, Member, ReleaseCheck, Snapshot, VisibleRegistry};
use crate::model::{
    Claims, Consumer, DeclarationBody, DeliveryOptions, Entry, Error, Fingerprint, Id, Kind, Marking, Mode, Owner,
    Payloads, Peer, Period, Profile, Result, Timestamp, link_id, listing, now,
};
use crate::runtime::outgoing::origin;
use crate::storage::LinkState;

const SHORTEST_LEASE: Duration = Duration::from_secs(3);

entry_form! {
    /// A link to another gateway, whose node id is the entry's id. It needs such an entry at both ends.
    #[derive(Default)]
    #[serde(default)]
    #[schema(as = Peer)]
    PeerForm {
        /// The peer's public URL. Without it, only the peer dials.
        #[serde(skip_serializing_if = "Option::is_none")]
        url: Option<String>,
        /// What this gateway shows the peer: one of the peer's, with the role `peer` and this gateway's node id as `sub`. It is never shown,
        /// and is kept by a `PUT` that leaves it out, unless the URL's scheme, host or port changes.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(write_only)]
        token: Option<String>,
        /// This and the next two cap what crosses, in either direction.
        #[serde(skip_serializing_if = "Option::is_none")]
        clearance: Option<String>,
        affiliations: Vec<String>,
        compartments: Vec<String>,
        /// `cloud`, which is the default, or `mobile`.
        mode: Option<Mode>,
        /// How long the peer keeps this gateway's subscriptions without hearing from it; by default three days.
        #[serde(skip_serializing_if = "Option::is_none")]
        lease: Option<Period>,
        /// Events leave with what they entail here.
        entailments: bool,
        /// A subscription is sent only if some source beyond the link may match it.
        advertisements: bool,
        /// Subscriptions that differ in one class are sent as one, for a common ancestor.
        merge: bool,
        /// As a consumer's, without `original`, `payloads` and `backlog`; by default `{"gzip": true}`.
        #[serde(skip_serializing_if = "Option::is_none")]
        delivery: Option<DeliveryOptions>,
        /// `new` until the first exchange, and then `up` or `down`.
        #[schema(read_only)]
        state: String,
        #[schema(read_only, value_type = Option<String>, format = DateTime)]
        last_heard: Option<Timestamp>,
        /// Why this end's dialling fails, if it does.
        #[schema(read_only)]
        last_error: Option<String>,
        /// The consumer whose queue is the link's.
        #[schema(read_only)]
        queue: Option<Id>,
        #[schema(read_only)]
        backlog: u64,
        /// Events that the peer has refused.
        #[schema(read_only)]
        dead_letters: u64,
        /// This and the next three count from the link's creation.
        #[schema(read_only)]
        subscriptions_sent: usize,
        #[schema(read_only)]
        events_sent: usize,
        /// Of the messages' bodies, after compression.
        #[schema(read_only)]
        bytes_sent: usize,
        #[schema(read_only)]
        events_received: usize,
        /// How many of the peer's are in force here.
        #[schema(read_only)]
        subscriptions_held: usize,
        /// The peer, and the gateways beyond it.
        #[schema(read_only)]
        gateways: BTreeSet<Id>,
        #[schema(read_only)]
        differences: Vec<Difference>,
        #[schema(read_only)]
        warnings: Vec<String>,
    }
}

/// A knowledge document or a data vocabulary that the two ends do not have alike.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// `knowledge` or `vocabulary`.
    kind: String,
    id: Id,
    /// `only here`, `only there` or `differs`.
    state: String,
}

fn differences(node: &Id, VisibleRegistry { snapshot, reader }: &VisibleRegistry<'_>) -> Vec<Difference> {
    let link = snapshot.link_queue(node).ok().filter(|_| snapshot.declarations_of(node).greeting().is_some());
    let Some(link) = link.map(|it| snapshot.access.entry_reader(&it.meta)) else { return Vec::new() };
    let mut sides = BTreeMap::<_, [Option<Fingerprint>; 2]>::new();
    let own = snapshot.catalogue(&link).map(|news| (0, news));
    for (side, news) in own.chain(snapshot.declarations_of(node).iter().map(|it| (1, it.news.clone()))) {
        match news {
            DeclarationBody::Knowledge(id, print) => {
                sides.entry((Kind::Knowledge, id)).or_default()[side] = Some(print)
            }
            DeclarationBody::Vocabulary(id, print) => {
                sides.entry((Kind::Vocabulary, id)).or_default()[side] = Some(print)
            }
            _ => {}
        }
    }
    let is_seen = |kind, id: &Id| snapshot.visible_to(*reader).is_visible(kind, id);
    let differing = sides.into_iter().filter(|((kind, id), [here, there])| here != there && is_seen(*kind, id));
    let difference = |((kind, id), sides): ((Kind, Id), [Option<Fingerprint>; 2])| {
        let state = match sides {
            [_, None] => "only here",
            [None, _] => "only there",
            _ => "differs",
        };
        Difference { kind: kind.tag().to_owned(), id, state: state.to_owned() }
    };
    differing.map(difference).collect()
}

impl PeerForm {
    fn claims(&self, caller: &Principal, snapshot: &Snapshot) -> Result<Claims> {
        let policy = &snapshot.access.policy;
        let claims = Claims {
            clearance: policy.optional_level(self.clearance.as_deref()).map_err(|error| error.in_field("clearance"))?,
            affiliations: validate_names(&self.affiliations).map_err(|error| error.in_field("affiliations"))?,
            compartments: validate_names(&self.compartments).map_err(|error| error.in_field("compartments"))?,
            roles: Vec::new(),
        };
        match policy.holds_all(caller.claims(), &claims) {
            true => Ok(claims),
            false => Err(Error::forbidden(
                "nobody gives a peer a `clearance`, `affiliations` or `compartments` that they lack",
            )),
        }
    }

    fn stand(&mut self, state: LinkState) {
        self.state = state.last_heard.map_or("new", |_| if state.is_up() { "up" } else { "down" }).to_owned();
        let LinkState { last_heard: heard, failure, traffic, .. } = state;
        (self.last_heard, self.last_error) = (heard, failure.map(|(_, reason)| reason));
        (self.subscriptions_sent, self.bytes_sent) = (traffic.subscriptions_sent, traffic.bytes_sent);
        (self.events_sent, self.events_received) = (traffic.events_sent, traffic.events_received);
    }
}

impl Form for PeerForm {
    const KIND: Kind = Kind::Peer;
    type Spec = Peer;

    fn shelf(snapshot: &Snapshot) -> &EntryTable<Peer> {
        &snapshot.peers
    }

    fn name(peer: &Peer) -> Option<&str> {
        peer.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        None
    }

    async fn screen(&self, registry: &Registry) -> Result<()> {
        let options = self.delivery.clone().unwrap_or_default();
        check_options(&options, true).map_err(|error| error.in_field("delivery"))?;
        let problem = match &self.url {
            _ if options.original || options.payloads != Payloads::Inline || options.backlog.is_some() => {
                "`delivery`: a link carries events whole and drops none, so it has no `original`, `payloads` or `backlog`"
            }
            _ if matches!(self.mode, Some(Mode::Mixed | Mode::Local)) => "`mode`: a link is `cloud` or `mobile`",
            _ if self.lease.map(Period::length).transpose()?.is_some_and(|it| it < SHORTEST_LEASE) => {
                "`lease` must be at least PT3S"
            }
            _ if self
                .token
                .as_ref()
                .is_some_and(|it| it.is_empty() || !it.bytes().all(|byte| byte.is_ascii_graphic())) =>
            {
                "`token` is empty, or has a space or a line break; give it as `infod token` prints it, without `Bearer`"
            }
            Some(url) if url.contains(['?', '#']) => "`url` is the peer's public URL, with no query and no fragment",
            Some(url) => return registry.check_address("url", url).await,
            None => return Ok(()),
        };
        Err(Error::invalid(problem))
    }

    fn build(self, Draft { caller, previous, seen, .. }: &Draft<'_, Peer>) -> Result<EntryContent> {
        let claims = self.claims(caller, seen.snapshot)?;
        let Self { name, description, url, token, mode, lease, entailments, advertisements, merge, delivery, .. } =
            self;
        // It was given for one server, and no other gets it unless it is given again.
        let is_same_place = |before: &Peer| before.url.as_deref().and_then(origin) == url.as_deref().and_then(origin);
        let kept = previous.filter(|it| is_same_place(&it.spec));
        let token = token.or_else(|| kept?.spec.token.clone());
        if url.is_some() && token.is_none() {
            return Err(Error::invalid(
                "`token`: dialling needs one of the peer's, with the role `peer` and this gateway's node id as `sub`; a stored one is not sent to another scheme, host or port",
            ));
        }
        let mode = mode.unwrap_or(Mode::Cloud);
        let created = previous.map_or_else(now, |it| it.spec.created);
        Ok(EntryContent::Peer(
            Peer {
                name,
                description,
                url,
                token,
                claims,
                mode,
                lease,
                entailments,
                advertisements,
                merge,
                delivery,
                created,
            }
            .into(),
        ))
    }

    async fn follow_up(transaction: &mut Transaction<'_>, Target { id, .. }: &Target) -> Result<()> {
        if *id == transaction.registry.delivery.settings.node {
            return Err(Error::invalid(format!("`{id}` is this gateway's own node id; a peer's entry has the peer's")));
        }
        let peer = transaction.after.peers.require(id)?.spec.clone();
        let queue = link_id(id, None);
        let profile = Profile { description: Some(format!("The link to the peer {id}")), ..Profile::default() };
        let details = Consumer { delivery: Some(peer.options().into()), ..Consumer::default() };
        let consumer = Member::compile(&queue, profile, details, &transaction.limits())?;
        transaction.unaudited();
        transaction.write_for(id, queue, Default::default(), peer.claims, EntryContent::Consumer(consumer))
    }

    fn show(Entry { meta, spec }: &Entry<Peer>, Reading { seen, .. }: &Reading<'_>) -> Self {
        let Peer { name, description, url, claims, mode, lease, entailments, advertisements, merge, delivery, .. } =
            spec.clone();
        let snapshot = seen.snapshot;
        let own = seen.snapshot.knowledge_fingerprint();
        let presences = || snapshot.declarations_of(&meta.id).presences();
        let unlike: BTreeSet<_> = presences().filter(|it| it.knowledge != own).map(|it| &it.node).collect();
        let unlike = (!unlike.is_empty()).then(|| {
            let nodes = listing(unlike);
            format!("the knowledge of {nodes} differs from this gateway's, so an event there may match otherwise, and no ontology is used for covering")
        });
        let held = snapshot
            .subscriptions
            .of_peer(&Owner::of_peer(&meta.id))
            .filter_map(|(_, key)| snapshot.subscriptions.table.by_key(key));
        let held: Vec<_> = held.filter(|it| seen.reader.passes(&it.meta.label)).collect();
        let is_lost = url.is_some() && spec.token.is_none();
        let lost = is_lost.then(|| "its `token` was discarded with a lost encryption key; PUT it again".to_owned());
        let unread = held.iter().filter_map(|it| it.spec.profile.description.clone()).take(3);
        Self {
            id: Some(meta.id.clone()),
            owner: Some(meta.owner.clone()),
            name,
            description,
            url,
            clearance: claims.clearance,
            affiliations: claims.affiliations,
            compartments: claims.compartments,
            mode: Some(mode),
            lease,
            entailments,
            advertisements,
            merge,
            delivery,
            state: "new".to_owned(),
            queue: Some(link_id(&meta.id, None)),
            subscriptions_held: held.len(),
            gateways: presences().map(|it| it.node.clone()).collect(),
            differences: differences(&meta.id, seen),
            warnings: lost.into_iter().chain(unlike).chain(unread).collect(),
            ..Self::default()
        }
    }

    async fn complete(forms: &mut [Self], registry: &Registry, caller: &Principal, snapshot: &Snapshot) -> Result<()> {
        let mut states = registry.replica.store.links().await?;
        for form in forms {
            let Some(peer) = form.id.as_ref().and_then(|id| snapshot.peers.get(id)) else { continue };
            form.stand(states.remove(&peer.meta.key).unwrap_or_default());
            let release =
                ReleaseCheck { snapshot, consumer: &snapshot.link_queue(&peer.meta.id)?.meta, caller: Some(caller) };
            let counts = registry.replica.store.count_queue(release).await?;
            (form.backlog, form.dead_letters) = (counts.backlog, counts.dead_letters);
        }
        Ok(())
    }
}
