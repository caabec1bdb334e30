//! A subscription's counts and its last match, as its owner and `admin` see them.

use hashbrown::HashMap;

use crate::broker::registry::Registry;
use crate::engine::access::Principal;
use crate::engine::routing::Snapshot;
use crate::model::forms::{Activity, LastMatch, SubscriptionForm};
use crate::model::{Kind, Result};
use crate::storage::{ActivityCount, ActivityKind};

impl Activity {
    fn add(&mut self, ActivityCount { count, kind, .. }: ActivityCount) {
        match kind {
            ActivityKind::Queued => self.queued += count,
            ActivityKind::DeadLetters => self.dead_letters += count,
            ActivityKind::Matches { last_position: position, last_time: time, last_event: event } => {
                self.matches += count;
                if self.last_match.as_ref().is_none_or(|last| (last.time, last.position) < (time, position)) {
                    self.last_match = Some(LastMatch { time, event, position });
                }
            }
        }
    }
}

impl Registry {
    /// Fills in the counts of those forms that have an `activity`. Only what the caller may see is counted.
    pub(super) async fn add_activity(
        &self,
        caller: &Principal,
        snapshot: &Snapshot,
        forms: &mut [SubscriptionForm],
    ) -> Result<()> {
        let shown = forms.iter_mut().filter_map(|form| {
            let entry = snapshot.subscriptions.table.get(form.id.as_ref()?)?;
            Some((entry.meta.key, (entry, form.activity.as_mut()?)))
        });
        let mut shown: HashMap<_, _> = shown.collect();
        if shown.is_empty() {
            return Ok(());
        }
        // All of one owner's subscriptions for "*" have the same consumers, so those are looked up only once.
        let audiences: HashMap<_, _> =
            shown.values().map(|(it, _)| ((&it.meta.owner, it.spec.consumers.named()), *it)).collect();
        let consumers = audiences.into_values().flat_map(|entry| snapshot.consumers_of(entry));
        let visible = snapshot.visible_to(snapshot.access.caller_reader(caller));
        let consumers =
            consumers.filter(|it| visible.is_visible(Kind::Consumer, &it.meta.id)).map(|it| it.meta.key).collect();
        let counts = self.replica.store.activity_counts(shown.keys().copied().collect(), consumers).await?;
        for count in counts.into_iter().filter(|count| visible.reader.passes(&count.label)) {
            if let Some((_, activity)) = shown.get_mut(&count.subscription) {
                activity.add(count);
            }
        }
        Ok(())
    }
}
