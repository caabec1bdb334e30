//! Events that peers bring. They are events already, and go the rest of the way as any other.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Pipeline;
use super::basis::Basis;
use crate::broker::commit::PagedLog;
use crate::broker::replica::Locked;
use crate::engine::routing::{FanOut, Keys, Routed, Snapshot};
use crate::model::{Error, ErrorKind, Event, Key, Limits, Position, Result};

/// A keyed record's removal is an event without content.
fn is_removal(event: &Event) -> bool {
    event.content.bytes.is_empty() && event.subject.is_some()
}

/// Those that can be reasoned over, and why each of the others cannot.
fn route(
    events: &[Event],
    snapshot: &Snapshot,
    fan_out: &mut FanOut,
    limits: &Limits,
) -> (Vec<Routed>, Vec<(usize, Error)>) {
    let mut taken = Vec::new();
    let mut refused = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let mut routed = Routed::new(event.clone(), None);
        routed.is_time_stated = true;
        let outcome = if is_removal(event) { Ok(()) } else { snapshot.route_derived(&mut routed, limits) };
        if let Err(error) = outcome {
            refused.push((index, error));
            continue;
        }
        if taken.len() >= Routed::MAX_GRAPHS_KEPT {
            routed.let_go();
        }
        fan_out.hold(&mut routed);
        taken.push(routed);
    }
    (taken, refused)
}

/// Adds events to the journal that were routed on the snapshot at `since`.
fn enter(
    events: Vec<Routed>,
    fan_out: &FanOut,
    since: Position,
    snapshot: &Snapshot,
    pages: &mut PagedLog,
    limits: &Limits,
) -> Result<()> {
    let keyed_source = |Routed { event, .. }: &Routed| {
        snapshot.sources.get(&event.source).filter(|_| event.subject.is_some()).map(|source| source.stamp.key)
    };
    pages.enter_each(
        events,
        |routed| {
            keyed_source(routed).into_iter().flat_map(|source| routed.keys().map(move |key| (source, key))).collect()
        },
        |mut routed, ledger, journal| {
            if !is_removal(&routed.event) {
                fan_out.finish(&mut routed, since, snapshot, limits)?;
            }
            match keyed_source(&routed) {
                Some(source) if is_removal(&routed.event) => {
                    ledger.remove_before(source, routed.event, snapshot, journal, limits)
                }
                Some(source) => _ = ledger.publish(routed, source, None, snapshot, journal, limits),
                None => journal.append_routed(routed),
            }
            Ok(())
        },
    )
}

impl Pipeline {
    /// Commits those that have not come before, in their order, and says which are refused. Their sources must exist.
    pub async fn relay(&self, events: Vec<Event>) -> Result<Vec<(usize, Error)>> {
        let events = Arc::new(events);
        let limits = self.replica.limits;
        while !events.is_empty() {
            let basis = self.replica.fresh().await?;
            let all = Arc::clone(&events);
            let snapshot = Arc::clone(&basis);
            let mut fan_out = FanOut::default();
            let ((mut routed, refused), fan_out) =
                self.workers.run(move || Ok((route(&all, &snapshot, &mut fan_out, &limits), fan_out))).await?;
            let Locked { log, snapshot } = self.replica.lock().await?;
            let mut keys = BTreeMap::<Key, Keys>::new();
            let mut is_current = basis.vocabulary_position == snapshot.vocabulary_position;
            for one in &routed {
                let gone = || Error::new(ErrorKind::Unavailable, "an event's source was deleted meanwhile; try again");
                let source = snapshot.sources.get(&one.event.source).ok_or_else(gone)?;
                is_current &= Basis::of(&basis, source) == Basis::of(&snapshot, source);
                if one.event.subject.is_some() {
                    keys.entry(source.stamp.key).or_default().add(std::slice::from_ref(one), &[]);
                }
            }
            if !is_current {
                continue;
            }
            let mut pages = PagedLog::new(log);
            for (source, keys) in &keys {
                pages.read_state(*source, keys).await?;
            }
            // A keyed record is known by its version, and may rightly come again after its removal.
            let plain = routed.iter().filter(|it| it.event.subject.is_none()).map(|it| it.event.id.clone());
            let mut new = pages.log.note_arrivals(plain.collect()).await?;
            routed.retain(|it| it.event.subject.is_some() || new.remove(&it.event.id));

            let registry = Arc::clone(&snapshot);
            let (pages, ()) =
                pages.run(move |pages| enter(routed, &fan_out, basis.position, &registry, pages, &limits)).await?;
            pages.commit(&self.delivery, &snapshot).await?;
            return Ok(refused);
        }
        Ok(Vec::new())
    }
}
