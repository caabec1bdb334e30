//! Events that peers bring. They are events already, and go the rest of the way as any other.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Pipeline;
use super::basis::Basis;
use crate::model::{Error, ErrorKind, Event, Key, Limits, Result};
use crate::replica::Locked;
use crate::routing::{Keys, Ledger, Routed, Snapshot};
use crate::workers;

/// A keyed record's removal is an event without content.
fn is_removal(event: &Event) -> bool {
    event.content.bytes.is_empty() && event.subject.is_some()
}

/// Those that can be reasoned over, and why each of the others cannot.
fn route(events: &[Event], snapshot: &Snapshot, limits: &Limits) -> (Vec<Routed>, Vec<(usize, Error)>) {
    let (mut taken, mut refused) = (Vec::new(), Vec::new());
    for (index, event) in events.iter().enumerate() {
        let mut routed = Routed::new(event.clone(), None);
        routed.is_time_stated = true;
        let outcome = if is_removal(event) { Ok(()) } else { snapshot.route_derived(&mut routed, limits) };
        if let Err(error) = outcome {
            refused.push((index, error));
            continue;
        }
        if taken.len() >= Routed::MOST_GRAPHS_KEPT {
            routed.let_go();
        }
        taken.push(routed);
    }
    (taken, refused)
}

impl Pipeline {
    /// Commits those that have not come before, in their order, and says which are refused. Their sources must exist.
    pub async fn relay(&self, events: Vec<Event>) -> Result<Vec<(usize, Error)>> {
        let (events, limits) = (Arc::new(events), self.replica.limits);
        while !events.is_empty() {
            let (basis, all) = (self.replica.fresh().await?, Arc::clone(&events));
            let snapshot = Arc::clone(&basis);
            let (mut routed, refused) = self.workers.run(move || Ok(route(&all, &snapshot, &limits))).await?;
            let Locked { mut log, snapshot } = self.replica.lock().await?;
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
            let mut ledger = Ledger::default();
            for (source, keys) in &keys {
                log.read_into(&mut ledger, *source, keys).await?;
            }
            // A keyed record is known by its version, and may rightly come again after its removal.
            let plain = routed.iter().filter(|it| it.event.subject.is_none()).map(|it| it.event.id.clone());
            let mut new = log.note_arrivals(plain.collect()).await?;
            routed.retain(|it| it.event.subject.is_some() || new.remove(&it.event.id));

            let (mut journal, registry) = (log.journal(), Arc::clone(&snapshot));
            let enter = move || {
                for mut one in routed {
                    if basis.position != registry.position && !is_removal(&one.event) {
                        registry.reroute(std::slice::from_mut(&mut one), basis.position, &limits)?;
                    }
                    let keyed_source = registry.sources.get(&one.event.source).filter(|_| one.event.subject.is_some());
                    match keyed_source.map(|source| source.stamp.key) {
                        Some(source) if is_removal(&one.event) => {
                            ledger.remove_before(source, one.event, &registry, &mut journal, &limits)
                        }
                        Some(source) => _ = ledger.publish(one, source, &registry, &mut journal, &limits),
                        None => journal.append_routed(one),
                    }
                }
                Ok(journal)
            };
            let journal = workers::at_once(enter).await?;
            self.delivery.commit(log, &snapshot, &journal).await?;
            return Ok(refused);
        }
        Ok(Vec::new())
    }
}
