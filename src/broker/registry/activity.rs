//! A subscription's counts and its last match, as its owner and `admin` see them.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::form::Identified;
use super::{Registry, SubscriptionForm};
use crate::engine::access::Principal;
use crate::engine::routing::Snapshot;
use crate::model::{Id, Kind, Position, Result, Timestamp};
use crate::storage::{Tallied, Tally};

/// Of what has a label that the reader passes.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// The events that it has been sent.
    matches: u64,
    /// Its notifications that wait in its consumers' queues.
    queued: u64,
    dead_letters: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_match: Option<LastMatch>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
struct LastMatch {
    /// When it was queued.
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
    /// Until retention deletes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<Id>,
    #[serde(skip)]
    position: Position,
}

impl Activity {
    fn add(&mut self, Tally { count, what, .. }: Tally) {
        match what {
            Tallied::Queued => self.queued += count,
            Tallied::DeadLetters => self.dead_letters += count,
            Tallied::Matches(position, time, event) => {
                self.matches += count;
                if self.last_match.as_ref().is_none_or(|last| (last.time, last.position) < (time, position)) {
                    self.last_match = Some(LastMatch { time, event, position });
                }
            }
        }
    }
}

impl Registry {
    /// Fills in those that have an `activity`.
    pub(super) async fn count_activity(
        &self,
        reader: &Principal,
        snapshot: &Snapshot,
        forms: &mut [SubscriptionForm],
    ) -> Result<()> {
        let shown = forms.iter_mut().filter_map(|form| {
            let entry = snapshot.subscriptions.table.get(form.identity().0?)?;
            Some((entry.meta.key, (entry, form.activity.as_mut()?)))
        });
        let mut shown: HashMap<_, _> = shown.collect();
        if shown.is_empty() {
            return Ok(());
        }
        // All of one owner's for "*" have the same consumers.
        let audiences: HashMap<_, _> =
            shown.values().map(|(it, _)| ((&it.meta.owner, it.spec.consumers.named()), *it)).collect();
        let consumers = audiences.into_values().flat_map(|entry| snapshot.consumers_of(entry));
        let seen = snapshot.visible_to(snapshot.access.caller_reader(reader));
        let consumers =
            consumers.filter(|it| seen.is_visible(Kind::Consumer, &it.meta.id)).map(|it| it.meta.key).collect();
        let tallies = self.replica.store.tallies(shown.keys().copied().collect(), consumers).await?;
        for tally in tallies.into_iter().filter(|tally| seen.reader.passes(&tally.label)) {
            if let Some((_, activity)) = shown.get_mut(&tally.subscription) {
                activity.add(tally);
            }
        }
        Ok(())
    }
}
