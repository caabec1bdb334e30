//! All compositions, and which of them an event is for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::subscription::field_lost_to_query;
use super::{EntryTable, RoutedEvent, Snapshot, VisibleRegistry};
use crate::engine::graph::record_terms;
use crate::engine::patterns::{CompositionPlan, event_triggers};
use crate::engine::reasoning::Knowledge;
use crate::model::collections::{PersistentMap, SmallOrdMap};
use crate::model::{
    Audience, Composition, Entry, Event, EventKind, Id, Key, Kind, Label, Limits, Owner, Position, Result, StreamInput,
};

#[derive(Clone)]
pub struct CompiledComposition {
    pub spec: Box<Composition>,
    pub plan: Arc<CompositionPlan>,
    /// Those whose fields it names.
    vocabularies: BTreeSet<Id>,
}

#[derive(Clone)]
pub struct Compositions {
    pub table: EntryTable<CompiledComposition>,
    /// Of their last change.
    pub(super) position: Position,
    by_trigger: PersistentMap<u64, SmallOrdMap<Key, ()>>,
}

impl CompiledComposition {
    pub fn compile(id: &Id, spec: Composition, limits: &Limits) -> Result<Self> {
        let texts = [&spec.construct].into_iter().chain(&spec.knowledge).chain(&spec.rules);
        let vocabularies = texts.flat_map(|text| record_terms::vocabularies_in(text)).collect();
        Ok(Self { plan: CompositionPlan::compile(id, &spec, limits)?.into(), vocabularies, spec: spec.into() })
    }

    /// A field that it reads, which a schema names `before` and no longer does `after`.
    pub fn find_removed_field(&self, before: &VisibleRegistry<'_>, after: &VisibleRegistry<'_>) -> Option<String> {
        let mut queries =
            [&self.spec.construct].into_iter().chain(&self.spec.rules).filter(|_| !self.vocabularies.is_empty());
        queries.find_map(|text| field_lost_to_query(text, None, before, after))
    }
}

impl Default for Compositions {
    fn default() -> Self {
        Self {
            table: EntryTable::new(Kind::Composition),
            position: Position::default(),
            by_trigger: PersistentMap::default(),
        }
    }
}

impl Compositions {
    pub(super) fn insert(&mut self, entry: Entry<CompiledComposition>) {
        let entry = self.table.insert(entry);
        for trigger in entry.spec.plan.triggers() {
            self.by_trigger.update(&trigger, |keys| keys.insert(entry.meta.key, ()));
        }
    }

    pub(super) fn remove(&mut self, id: &Id) {
        let Some(entry) = self.table.remove(id) else { return };
        for trigger in entry.spec.plan.triggers() {
            self.by_trigger.update_or_remove(&trigger, |keys| {
                keys.remove(&entry.meta.key);
                !keys.is_empty()
            });
        }
    }
}

impl Snapshot {
    /// How many subscriptions and compositions someone has.
    pub fn count_subscriptions_and_compositions(&self, owner: &Owner) -> u64 {
        let compositions = self.compositions.table.iter().filter(|entry| entry.meta.owner == *owner);
        self.subscriptions.count_owned_by(owner) + compositions.count() as u64
    }

    /// The knowledge with a composition's own, if its owner has room for that, and the memory that its own takes.
    pub fn composition_knowledge(
        &self,
        plan: &CompositionPlan,
        id: &Id,
        owner: &Owner,
        limits: &Limits,
    ) -> Result<(Arc<Knowledge>, usize)> {
        let others = self.compositions.table.iter().filter(|other| other.meta.owner == *owner && other.meta.id != *id);
        plan.knowledge(&self.knowledge, others.map(|other| &*other.spec.plan), limits)
    }

    /// Its text gives away the names of the fields that it reads.
    pub fn composition_label(&self, entry: &Entry<CompiledComposition>) -> Label {
        self.join_vocabulary_labels(&entry.meta.label, &entry.spec.vocabularies)
    }

    /// An administrator's sees every event that is for all. Another's sees what its owner may.
    fn is_seen_by(&self, event: &Event, composition: &Entry<CompiledComposition>) -> bool {
        let meta = &composition.meta;
        let reader = self.access.entry_reader(&composition.meta);
        match (&event.audience, self.access.is_owned_by_admin(meta)) {
            (Audience::All, true) => reader.passes(&Label::default()),
            (Audience::All, false) => reader.passes(&event.label),
            (Audience::Owner(owner), false) => *owner == meta.owner && reader.passes(&event.label),
            _ => false,
        }
    }

    /// Gives the event an input for each composition that it may bear on.
    pub(super) fn feed_compositions(&self, routed: &mut RoutedEvent, limits: &Limits) -> Result<()> {
        let RoutedEvent { event, reasoned: understood, follow_ups: sequel, ancestors, .. } = routed;
        let compositions = &self.compositions;
        sequel.for_compositions.clear();
        if compositions.table.is_empty() {
            return Ok(());
        }
        let again = understood.is_none().then(|| self.parse_and_reason(event, None, limits)).transpose()?;
        let entailed = understood.as_ref().or(again.as_ref()).and_then(|understood| understood.entailed.as_ref());
        let Some(entailed) = entailed.filter(|_| event.kind != EventKind::Match) else { return Ok(()) };
        let filed = event_triggers(entailed).into_iter().filter_map(|trigger| compositions.by_trigger.get(&trigger));
        let keys: BTreeSet<_> = filed.flat_map(SmallOrdMap::iter).map(|(key, ())| *key).collect();
        let entries: Vec<_> = keys
            .into_iter()
            .filter_map(|key| compositions.table.by_key(key))
            .filter(|entry| self.is_seen_by(event, entry))
            // What its window overran on, or left out, would tell its owner of what it held.
            .filter(|entry| {
                self.access.is_owned_by_admin(&entry.meta)
                    || self.is_let_out_to(&entry.meta.owner, event, Some(entailed), ancestors, limits)
            })
            .collect();
        // A composite's allowance is shared among its own owner's compositions, so that nobody can use up another's.
        let inherited = event.lineage.as_ref().filter(|lineage| lineage.depth > 0).map(|lineage| lineage.allowance);
        let heirs = entries.iter().filter(|entry| entry.meta.owner == event.publisher).count();
        sequel.for_compositions.extend(entries.into_iter().map(|entry| {
            let share = inherited.filter(|_| entry.meta.owner == event.publisher).map(|all| all / heirs);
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
