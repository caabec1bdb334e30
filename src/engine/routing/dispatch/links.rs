//! Which events may be forwarded over a link to a peer.

use std::sync::Arc;

use crate::engine::routing::entries::ConsumerEntry;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Entry, Event, EventKind, Mode, Owner, Peer};

/// An event that has passed through this many gateways is not forwarded again.
const MAX_HOPS: usize = 64;

impl Snapshot {
    /// Why an event may not cross a link, whoever wants it. Labels and constraints are checked elsewhere.
    pub(in crate::engine::routing) fn why_not_forwarded(&self, link: &Owner, event: &Event) -> Option<&'static str> {
        let Some(Entry { meta, spec }) = link.peer().and_then(|node| self.peers.get(&node)).map(|it| &**it) else {
            return Some("the link is gone");
        };
        Some(match &event.provenance {
            _ if !matches!(event.kind, EventKind::Published | EventKind::Composite) || !event.audience.is_all() => {
                "the event is for this gateway alone"
            }
            _ if !event.mode.includes(spec.mode) => "the event's `mode` keeps it from this kind of link",
            Some(provenance) if provenance.via.contains(&meta.id) => "the event has been at that gateway",
            Some(provenance) if provenance.via.len() >= MAX_HOPS => "the event has crossed too many links",
            _ => return None,
        })
    }

    /// The links to mobile peers, which take an event even if nobody is known to want it, to carry it within its area
    /// and lifetime. There are none unless the event has both an area and a lifetime, and is not a keyed record.
    pub(super) fn carrier_links(&self, event: &Event) -> Vec<&ConsumerEntry> {
        if event.area.is_none() || event.expires.is_none() || event.subject.is_some() {
            return Vec::new();
        }
        let is_mobile = |entry: &&Arc<Entry<Peer>>| entry.spec.mode == Mode::Mobile;
        self.peers.iter().filter(is_mobile).filter_map(|it| self.link_queue(&it.meta.id).ok()).map(|it| &**it).collect()
    }
}
