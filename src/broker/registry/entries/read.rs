//! Reading and listing entries of any kind.

use std::sync::Arc;

use super::form::{Form, ViewContext};
use crate::broker::registry::Registry;
use crate::broker::registry::request::{EntryView, ListRequest, Listed, Versioned};
use crate::engine::access::Principal;
use crate::engine::routing::Snapshot;
use crate::model::{Id, Kind, Result};

/// Why an entry is shown, which decides what a caller gets who does not pass its label.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadPurpose {
    /// The caller asked for it, and is refused.
    Read,
    /// The caller has just created it, so it holds only what they sent, and is shown.
    Created,
    /// The caller could see it, and has replaced it. It holds only what they sent or could see, and is shown.
    Replaced,
    /// The caller has changed it in another way, and gets only its id and owner.
    Changed,
}

impl ReadPurpose {
    /// The purpose of showing an entry that the caller has written over the registry `before`.
    pub fn of_write(caller: &Principal, kind: Kind, id: &Id, before: &Snapshot) -> Self {
        match before.meta(kind, id) {
            None => Self::Created,
            Some(_) if before.visible_to(before.access.caller_reader(caller)).is_visible(kind, id) => Self::Replaced,
            Some(_) => Self::Changed,
        }
    }
}

impl Registry {
    /// Shows an entry of `snapshot`. That validates it against its vocabularies, so it runs on a worker.
    pub(in crate::broker::registry) async fn read<F: Form>(
        &self,
        caller: &Principal,
        snapshot: Arc<Snapshot>,
        id: &Id,
        purpose: ReadPurpose,
    ) -> Result<Versioned<EntryView<F>>> {
        let snapshot_used = Arc::clone(&snapshot);
        let reader = caller.clone();
        let id = id.clone();
        let is_creator = purpose == ReadPurpose::Created;
        let read = move || {
            let entry = F::table(&snapshot).require(&id)?;
            let visible = snapshot.visible_to(snapshot.access.caller_reader(&reader));
            let view = match (visible.require_visible(F::KIND, &id), purpose) {
                (Err(refusal), ReadPurpose::Read) => return Err(refusal),
                (Err(refusal), ReadPurpose::Changed) => EntryView::Withheld {
                    id,
                    owner: entry.meta.owner.clone(),
                    warnings: [format!("it is changed, but not shown: {refusal}")],
                },
                _ => EntryView::Full(F::show(entry, &ViewContext { caller: &reader, visible, is_creator })),
            };
            Ok(Versioned::new(view, &entry.meta, is_creator))
        };
        let mut read = self.workers.run(caller.name(), read).await?;
        if !is_creator && let EntryView::Full(form) = &mut read.value {
            F::add_runtime_state(std::slice::from_mut(form), self, caller, &snapshot_used).await?;
        }
        Ok(read)
    }

    /// Reads one entry, if the caller passes its label.
    pub async fn get<F: Form>(&self, caller: &Principal, id: &Id) -> Result<Versioned<EntryView<F>>> {
        self.read(caller, self.replica.fresh().await?, id, ReadPurpose::Read).await
    }

    /// Lists a page of the entries whose labels the caller passes.
    pub async fn list<F: Form>(&self, caller: &Principal, request: ListRequest) -> Result<Listed<F>> {
        let reader = caller.clone();
        let snapshot = self.replica.fresh().await?;
        let snapshot_used = Arc::clone(&snapshot);
        let list = move || {
            let visible = snapshot.visible_to(snapshot.access.caller_reader(&reader));
            let view = ViewContext { caller: &reader, visible, is_creator: false };
            Ok(request.page(
                F::table(&snapshot),
                |id| visible.is_visible(F::KIND, id),
                F::name,
                |entry| F::show(entry, &view),
            ))
        };
        let mut page = self.workers.run(caller.name(), list).await?;
        F::add_runtime_state(&mut page.items, self, caller, &snapshot_used).await?;
        Ok(page)
    }
}
