//! All compositions, and which of them an event is for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::subscription::field_lost_to_query;
use super::{Routed, Seen, Shelf, Snapshot};
use crate::engine::graph::record_terms;
use crate::engine::patterns::{Plan, triggers_of};
use crate::engine::reasoning::Knowledge;
use crate::model::collections::{Bag, Map};
use crate::model::{
    Composition, Entry, Event, EventKind, Id, Input, Key, Kind, Label, Limits, Owner, Position, Readership, Result,
};

#[derive(Clone)]
pub struct Composer {
    pub spec: Box<Composition>,
    pub plan: Arc<Plan>,
    /// Those whose fields it names.
    vocabularies: BTreeSet<Id>,
}

#[derive(Clone)]
pub struct Compositions {
    pub shelf: Shelf<Composer>,
    /// Of their last change.
    pub(super) position: Position,
    by_trigger: Map<u64, Bag<Key, ()>>,
}

impl Composer {
    pub fn compile(id: &Id, spec: Composition, limits: &Limits) -> Result<Self> {
        let texts = [&spec.construct].into_iter().chain(&spec.knowledge).chain(&spec.rules);
        let vocabularies = texts.flat_map(|text| record_terms::vocabularies_in(text)).collect();
        Ok(Self { plan: Plan::compile(id, &spec, limits)?.into(), vocabularies, spec: spec.into() })
    }

    /// A field that it reads, which a schema names `before` and no longer does `after`.
    pub fn field_lost(&self, before: &Seen<'_>, after: &Seen<'_>) -> Option<String> {
        let mut queries =
            [&self.spec.construct].into_iter().chain(&self.spec.rules).filter(|_| !self.vocabularies.is_empty());
        queries.find_map(|text| field_lost_to_query(text, None, before, after))
    }
}

impl Default for Compositions {
    fn default() -> Self {
        Self { shelf: Shelf::new(Kind::Composition), position: Position::default(), by_trigger: Map::default() }
    }
}

impl Compositions {
    pub(super) fn insert(&mut self, entry: Entry<Composer>) {
        let entry = self.shelf.insert(entry);
        for trigger in entry.spec.plan.triggers() {
            self.by_trigger.update(&trigger, |keys| keys.insert(entry.stamp.key, ()));
        }
    }

    pub(super) fn remove(&mut self, id: &Id) {
        let Some(entry) = self.shelf.remove(id) else { return };
        for trigger in entry.spec.plan.triggers() {
            self.by_trigger.shrink(&trigger, |keys| {
                keys.remove(&entry.stamp.key);
                !keys.is_empty()
            });
        }
    }
}

impl Snapshot {
    /// How many subscriptions and compositions someone has.
    pub fn wishes_of(&self, owner: &Owner) -> u64 {
        let compositions = self.compositions.shelf.iter().filter(|entry| entry.stamp.owner == *owner);
        self.subscriptions.count(owner) + compositions.count() as u64
    }

    /// The knowledge with a composition's own, if its owner has room for that, and the memory that its own takes.
    pub fn knowledge_for(
        &self,
        plan: &Plan,
        id: &Id,
        owner: &Owner,
        limits: &Limits,
    ) -> Result<(Arc<Knowledge>, usize)> {
        let others =
            self.compositions.shelf.iter().filter(|other| other.stamp.owner == *owner && other.stamp.id != *id);
        plan.knowledge(&self.knowledge, others.map(|other| &*other.spec.plan), limits)
    }

    /// Its text gives away the names of the fields that it reads.
    pub fn composition_label(&self, entry: &Entry<Composer>) -> Label {
        self.with_vocabularies(&entry.stamp.label, &entry.spec.vocabularies)
    }

    /// An administrator's sees every event that is for all. Another's sees what its owner may.
    fn is_seen_by(&self, event: &Event, composition: &Entry<Composer>) -> bool {
        let stamp = &composition.stamp;
        let reader = self.access.behind(&composition.stamp);
        match (&event.readership, self.access.is_of_admin(stamp)) {
            (Readership::All, true) => reader.passes(&Label::default()),
            (Readership::All, false) => reader.passes(&event.label),
            (Readership::Owner(owner), false) => *owner == stamp.owner && reader.passes(&event.label),
            _ => false,
        }
    }

    /// Gives the event an input for each composition that it may bear on.
    pub(super) fn feed_compositions(&self, routed: &mut Routed, limits: &Limits) -> Result<()> {
        let Routed { event, understood, sequel, ancestors, .. } = routed;
        let compositions = &self.compositions;
        sequel.for_compositions.clear();
        if compositions.shelf.is_empty() {
            return Ok(());
        }
        let again = understood.is_none().then(|| self.understand(event, None, limits)).transpose()?;
        let entailed = understood.as_ref().or(again.as_ref()).and_then(|understood| understood.entailed.as_ref());
        let Some(entailed) = entailed.filter(|_| event.kind != EventKind::Match) else { return Ok(()) };
        let filed = triggers_of(entailed).into_iter().filter_map(|trigger| compositions.by_trigger.get(&trigger));
        let keys: BTreeSet<_> = filed.flat_map(Bag::iter).map(|(key, ())| *key).collect();
        let entries: Vec<_> = keys
            .into_iter()
            .filter_map(|key| compositions.shelf.by_key(key))
            .filter(|entry| self.is_seen_by(event, entry))
            // What its window overran on, or left out, would tell its owner of what it held.
            .filter(|entry| {
                self.access.is_of_admin(&entry.stamp)
                    || self.is_let_out_to(&entry.stamp.owner, event, Some(entailed), ancestors, limits)
            })
            .collect();
        // A composite's allowance is shared among its own owner's compositions, so that nobody can use up another's.
        let inherited = event.lineage.as_ref().filter(|lineage| lineage.depth > 0).map(|lineage| lineage.allowance);
        let heirs = entries.iter().filter(|entry| entry.stamp.owner == event.publisher).count();
        sequel.for_compositions.extend(entries.into_iter().map(|entry| {
            let share = inherited.filter(|_| entry.stamp.owner == event.publisher).map(|all| all / heirs);
            Input {
                reader: entry.stamp.key,
                version: entry.stamp.position,
                label: event.label.clone(),
                allowance: share.unwrap_or(limits.batch_events),
                ..Input::default()
            }
        }));
        Ok(())
    }
}
