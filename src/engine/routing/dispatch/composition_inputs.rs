//! Finding the compositions that receive an event as an input.

use super::routed_event::RoutedEvent;
use crate::engine::routing::entries::CompiledComposition;
use crate::engine::routing::snapshot::Snapshot;
use crate::model::{Audience, Entry, Event, EventKind, Label, Limits, Result, StreamInput};

impl Snapshot {
    /// An administrator's composition sees every event whose audience is everyone. Any other composition sees only what
    /// its owner may see.
    fn is_visible_to_composition(&self, event: &Event, composition: &Entry<CompiledComposition>) -> bool {
        let meta = &composition.meta;
        let reader = self.access.entry_reader(&composition.meta);
        match (&event.audience, self.access.is_owned_by_admin(meta)) {
            (Audience::All, true) => reader.passes(&Label::default()),
            (Audience::All, false) => reader.passes(&event.label),
            (Audience::Owner(owner), false) => *owner == meta.owner && reader.passes(&event.label),
            _ => false,
        }
    }

    /// Gives the event one input for each composition that it may trigger.
    pub(super) fn add_composition_inputs(&self, routed: &mut RoutedEvent, limits: &Limits) -> Result<()> {
        let RoutedEvent { event, reasoned, follow_ups, ancestors, .. } = routed;
        let compositions = &self.compositions;
        follow_ups.composition_inputs.clear();
        if compositions.table.is_empty() {
            return Ok(());
        }
        let recomputed = reasoned.is_none().then(|| self.parse_and_reason(event, None, limits)).transpose()?;
        let Some(reasoned) = reasoned.as_ref().or(recomputed.as_ref()) else { return Ok(()) };
        let Some(entailed) = reasoned.entailed.as_ref().filter(|_| event.kind != EventKind::Match) else {
            return Ok(());
        };
        let mut triggered = compositions.triggered_by(entailed);
        if self.knowledge.has_labels() && self.knowledge.may_differ(&reasoned.reads) {
            match self.reason_under(self.knowledge.whole(), event, limits).ok().and_then(|it| it.entailed) {
                Some(whole) => triggered.extend(compositions.triggered_by(&whole)),
                None => triggered.extend(compositions.table.iter().map(|entry| entry.meta.key)),
            }
        }
        let entries: Vec<_> = triggered
            .into_iter()
            .filter_map(|key| compositions.table.by_key(key))
            .filter(|entry| self.is_visible_to_composition(event, entry))
            // The producers' constraints apply to inputs too. Otherwise an overrun or an omission in the window would
            // tell the composition's owner about an event that is kept from them.
            .filter(|entry| {
                self.access.is_owned_by_admin(&entry.meta)
                    || self.producers_release_to(
                        &entry.meta.owner,
                        &self.labels_of(&entry.meta),
                        event,
                        reasoned,
                        ancestors,
                        limits,
                    )
            })
            .collect();
        // A composite's allowance is shared only among its own owner's compositions, so that nobody can use up another
        // owner's.
        let inherited = event.lineage.as_ref().filter(|lineage| lineage.depth > 0).map(|lineage| lineage.allowance);
        let same_owner_count = entries.iter().filter(|entry| entry.meta.owner == event.publisher).count();
        follow_ups.composition_inputs.extend(entries.into_iter().map(|entry| {
            let share = inherited.filter(|_| entry.meta.owner == event.publisher).map(|all| all / same_owner_count);
            StreamInput {
                processor: entry.meta.key,
                version: entry.meta.position,
                label: event.label.clone(),
                allowance: share.unwrap_or(limits.batch_events),
                ..StreamInput::default()
            }
        }));
        Ok(())
    }
}
