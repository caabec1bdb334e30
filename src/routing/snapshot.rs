//! The registry at one position of the log.

use std::sync::Arc;

use imbl::OrdSet;

use super::subscriptions::Subscriptions;
use super::{Change, Item, Shelf};
use crate::model::{Consumer, Entry, Id, Key, Kind, Limits, Owner, Position, Result, Source, Stamp};
use crate::reasoning::{Document, Knowledge};

#[derive(Clone)]
pub struct Snapshot {
    /// Of the last change that it holds.
    pub position: Position,
    pub knowledge: Arc<Knowledge>,
    pub documents: Shelf<Arc<Document>>,
    pub sources: Shelf<Source>,
    pub consumers: Shelf<Consumer>,
    pub subscriptions: Subscriptions,
    /// Consumers under their owner, or under `None` if they are shared.
    audiences: OrdSet<(Option<Owner>, Key)>,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            position: Position::default(),
            knowledge: Arc::default(),
            documents: Shelf::new(Kind::Knowledge),
            sources: Shelf::new(Kind::Source),
            consumers: Shelf::new(Kind::Consumer),
            subscriptions: Subscriptions::default(),
            audiences: OrdSet::new(),
        }
    }
}

fn audience(consumer: &Entry<Consumer>) -> (Option<Owner>, Key) {
    ((!consumer.spec.shared).then(|| consumer.stamp.owner.clone()), consumer.stamp.key)
}

impl Snapshot {
    pub fn stamp(&self, kind: Kind, id: &Id) -> Option<&Stamp> {
        Some(match kind {
            Kind::Knowledge => &self.documents.get(id)?.stamp,
            Kind::Source => &self.sources.get(id)?.stamp,
            Kind::Consumer => &self.consumers.get(id)?.stamp,
            Kind::Subscription => &self.subscriptions.shelf.get(id)?.stamp,
        })
    }

    /// The owner's own consumers, and the shared ones.
    pub fn consumers_open_to(&self, owner: &Owner) -> impl Iterator<Item = &Arc<Entry<Consumer>>> {
        let under =
            |owner: Option<Owner>| self.audiences.range((owner.clone(), Key(i64::MIN))..=(owner, Key(i64::MAX)));
        under(Some(owner.clone())).chain(under(None)).filter_map(|(_, key)| self.consumers.by_key(*key))
    }

    /// The knowledge once some documents are written or, with `None`, deleted.
    ///
    /// Adding costs what follows from the new documents. Taking anything away costs a rebuild.
    pub fn knowledge_with(&self, edits: &[(&Id, Option<&Document>)], limits: &Limits) -> Result<Arc<Knowledge>> {
        let written = edits.iter().filter_map(|(_, document)| *document);
        if edits.is_empty() {
            return Ok(Arc::clone(&self.knowledge));
        }
        if edits.iter().all(|(id, _)| self.documents.get(id).is_none()) {
            return Knowledge::clone(&self.knowledge).extended(written, limits).map(Arc::new);
        }
        let kept = self.documents.after(None).filter(|entry| edits.iter().all(|(id, _)| **id != entry.stamp.id));
        Knowledge::default().extended(kept.map(|entry| &*entry.spec).chain(written), limits).map(Arc::new)
    }

    /// `knowledge` is what [`Self::knowledge_with`] gave for the documents among the changes.
    pub fn with(&self, changes: Vec<Change>, knowledge: Arc<Knowledge>) -> Self {
        let mut next = Self { knowledge, ..self.clone() };
        for Change { kind, stamp, item } in changes {
            next.position = stamp.position;
            next.remove(kind, &stamp.id);
            match item {
                None => {}
                Some(Item::Document(spec, _)) => drop(next.documents.insert(Entry { stamp, spec })),
                Some(Item::Source(spec)) => drop(next.sources.insert(Entry { stamp, spec })),
                Some(Item::Consumer(spec)) => {
                    drop(next.audiences.insert(audience(&next.consumers.insert(Entry { stamp, spec }))))
                }
                Some(Item::Subscription(spec, selector)) => next.subscriptions.insert(Entry { stamp, spec }, selector),
            }
        }
        next
    }

    fn remove(&mut self, kind: Kind, id: &Id) {
        match kind {
            Kind::Knowledge => drop(self.documents.remove(id)),
            Kind::Source => drop(self.sources.remove(id)),
            Kind::Consumer => {
                if let Some(consumer) = self.consumers.remove(id) {
                    self.audiences.remove(&audience(&consumer));
                }
            }
            Kind::Subscription => self.subscriptions.remove(id),
        }
    }
}
