//! Peers: the entries that link this gateway to others, and show each link's state.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::broker::registry::Registry;
use crate::broker::registry::checks::{check_delivery_options, validate_granted_claims};
use crate::broker::registry::entries::{BuildContext, Form, ViewContext};
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::Principal;
use crate::engine::routing::{EntryContent, EntryTable, ExitCheck, Member, Snapshot, VisibleRegistry};
use crate::model::forms::{Difference, PeerForm};
use crate::model::{
    Claims, Consumer, DeclarationBody, Entry, Error, Fingerprint, Id, Kind, Marking, Mode, Owner, Payloads, Peer,
    Period, Profile, Result, link_id, listing, now,
};
use crate::runtime::outgoing::origin;
use crate::storage::LinkState;

const MIN_LEASE: Duration = Duration::from_secs(3);

/// Lists the visible knowledge documents and vocabularies whose fingerprints differ between this gateway and the peer.
fn differences(node: &Id, VisibleRegistry { snapshot, reader }: &VisibleRegistry<'_>) -> Vec<Difference> {
    let link = snapshot.link_queue(node).ok().filter(|_| snapshot.declarations_of(node).greeting().is_some());
    let Some(link) = link.map(|it| snapshot.access.entry_reader(&it.meta)) else { return Vec::new() };
    // Each document's fingerprint here, and at the peer.
    let mut sides = BTreeMap::<_, [Option<Fingerprint>; 2]>::new();
    let own = snapshot.catalogue(&link).map(|body| (0, body));
    for (side, body) in own.chain(snapshot.declarations_of(node).iter().map(|it| (1, it.body.clone()))) {
        match body {
            DeclarationBody::Knowledge(id, fingerprint) => {
                sides.entry((Kind::Knowledge, id)).or_default()[side] = Some(fingerprint)
            }
            DeclarationBody::Vocabulary(id, fingerprint) => {
                sides.entry((Kind::Vocabulary, id)).or_default()[side] = Some(fingerprint)
            }
            _ => {}
        }
    }
    let is_visible = |kind, id: &Id| snapshot.visible_to(*reader).is_visible(kind, id);
    let differing = sides.into_iter().filter(|((kind, id), [here, there])| here != there && is_visible(*kind, id));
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

/// Fills in whether the link is up, and its traffic.
fn show_link_state(form: &mut PeerForm, state: LinkState) {
    form.state = state.last_heard.map_or("new", |_| if state.is_up() { "up" } else { "down" }).to_owned();
    let LinkState { last_heard, failure, traffic, .. } = state;
    form.last_heard = last_heard;
    form.last_error = failure.map(|(_, reason)| reason);
    form.subscriptions_sent = traffic.subscriptions_sent;
    form.bytes_sent = traffic.bytes_sent;
    form.events_sent = traffic.events_sent;
    form.events_received = traffic.events_received;
}

impl Form for PeerForm {
    const KIND: Kind = Kind::Peer;
    type Spec = Peer;

    fn table(snapshot: &Snapshot) -> &EntryTable<Peer> {
        &snapshot.peers
    }

    fn name(peer: &Peer) -> Option<&str> {
        peer.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        None
    }

    async fn precheck(&self, registry: &Registry) -> Result<()> {
        let options = self.delivery.clone().unwrap_or_default();
        check_delivery_options(&options, true).map_err(|error| error.in_field("delivery"))?;
        if options.original || options.payloads != Payloads::Inline || options.backlog.is_some() {
            let problem =
                "a link carries events whole and drops none, so it has no `original`, `payloads` or `backlog`";
            return Err(Error::invalid(problem).in_field("delivery"));
        }
        if options.concurrency.is_some() || options.max_attempts.is_some() || options.queue.is_some() {
            let problem = "a link sends its queue in order and never gives up, so it has no `queue`, `concurrency` or `max_attempts`";
            return Err(Error::invalid(problem).in_field("delivery"));
        }
        if matches!(self.mode, Some(Mode::Mixed | Mode::Local)) {
            return Err(Error::invalid("a link is `cloud` or `mobile`").in_field("mode"));
        }
        let problem = match &self.url {
            _ if self.lease.map(Period::length).transpose()?.is_some_and(|it| it < MIN_LEASE) => {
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

    fn build(self, BuildContext { caller, previous, visible, .. }: &BuildContext<'_, Peer>) -> Result<EntryContent> {
        let Self { clearance, affiliations, compartments, .. } = self.clone();
        let stated = Claims { clearance, affiliations, compartments, roles: Vec::new() };
        let claims = validate_granted_claims(&stated, Kind::Peer, caller, &visible.snapshot.access.policy)?;
        let Self { name, description, url, token, mode, lease, entailments, advertisements, merge, delivery, .. } =
            self;
        // A token was given for one server. Another server gets it only if it is given again.
        let has_same_origin = |before: &Peer| before.url.as_deref().and_then(origin) == url.as_deref().and_then(origin);
        let kept = previous.filter(|it| has_same_origin(&it.spec));
        let token = token.or_else(|| kept?.spec.token.clone());
        if url.is_some() && token.is_none() {
            let problem = "dialling needs one of the peer's, with the role `peer` and this gateway's node id as `sub`; \
                a stored one is not sent to another scheme, host or port";
            return Err(Error::invalid(problem).in_field("token"));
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

    /// Writes the consumer whose queue holds the events for the peer.
    async fn after_write(transaction: &mut Transaction<'_>, Target { id, .. }: &Target) -> Result<()> {
        if *id == transaction.registry.delivery.settings.node {
            return Err(Error::invalid(format!("`{id}` is this gateway's own node id; a peer's entry has the peer's")));
        }
        let peer = transaction.after.peers.require(id)?.spec.clone();
        let queue = link_id(id, None);
        let profile = Profile { description: Some(format!("The link to the peer {id}")), ..Profile::default() };
        let details = Consumer { delivery: Some(peer.options().into()), ..Consumer::default() };
        let consumer = Member::compile(&queue, profile, details, &transaction.limits())?;
        transaction.skip_audit();
        transaction.write_peer_entry(id, queue, Default::default(), peer.claims, EntryContent::Consumer(consumer))
    }

    fn show(Entry { meta, spec }: &Entry<Peer>, ViewContext { visible, .. }: &ViewContext<'_>) -> Self {
        let Peer { name, description, url, claims, mode, lease, entailments, advertisements, merge, delivery, .. } =
            spec.clone();
        let snapshot = visible.snapshot;
        let own = visible.snapshot.knowledge_fingerprint();
        let presences = || snapshot.declarations_of(&meta.id).presences();
        let differing_nodes: BTreeSet<_> = presences().filter(|it| it.knowledge != own).map(|it| &it.node).collect();
        let knowledge_warning = (!differing_nodes.is_empty()).then(|| {
            let nodes = listing(differing_nodes);
            format!("the knowledge of {nodes} differs from this gateway's, so an event there may match otherwise, and no ontology is used for covering")
        });
        let held = snapshot
            .subscriptions
            .of_peer(&Owner::of_peer(&meta.id))
            .filter_map(|(_, key)| snapshot.subscriptions.table.by_key(key));
        let held: Vec<_> = held.filter(|it| visible.reader.passes(&it.meta.label)).collect();
        let is_lost = url.is_some() && spec.token.is_none();
        let lost = is_lost.then(|| "its `token` was discarded with a lost encryption key; PUT it again".to_owned());
        // A peer's subscription has a description only if it could not be compiled here.
        let compile_failures = held.iter().filter_map(|it| it.spec.profile.description.clone()).take(3);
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
            differences: differences(&meta.id, visible),
            warnings: lost.into_iter().chain(knowledge_warning).chain(compile_failures).collect(),
            ..Self::default()
        }
    }

    async fn add_runtime_state(
        forms: &mut [Self],
        registry: &Registry,
        caller: &Principal,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let mut states = registry.replica.store.links().await?;
        for form in forms {
            let Some(peer) = form.id.as_ref().and_then(|id| snapshot.peers.get(id)) else { continue };
            show_link_state(form, states.remove(&peer.meta.key).unwrap_or_default());
            let check =
                ExitCheck { snapshot, consumer: &snapshot.link_queue(&peer.meta.id)?.meta, caller: Some(caller) };
            let counts = registry.replica.queues.count(check).await?;
            form.backlog = counts.backlog;
            form.dead_letters = counts.dead_letters;
        }
        Ok(())
    }
}
