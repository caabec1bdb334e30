//! What the readers of past events share: a matcher, and the form of a result.

use std::sync::Arc;

use super::QueryService;
use crate::broker::delivery::CloudEvent;
use crate::broker::registry::add_temporary_subscription;
use crate::engine::access::{Cleared, Principal};
use crate::engine::routing::{HistoryMatcher, Snapshot};
use crate::model::forms::SubscriptionForm;
use crate::model::{Error, Id, Kind, QueuedNotification, Recipients, Result};

impl QueryService {
    /// Makes a matcher for stored events from a temporary subscription of the caller's.
    ///
    /// Constraints see `consumer`, which must be the caller's. Without one, all that they ask of a consumer is unknown.
    pub(super) async fn history_matcher(
        &self,
        caller: &Principal,
        mut form: SubscriptionForm,
        consumer: Option<Id>,
    ) -> Result<Arc<HistoryMatcher>> {
        let mut snapshot = Snapshot::clone(&*self.replica.fresh().await?);
        let name = caller.name();
        let caller = caller.clone();
        let limits = self.replica.limits;
        let prepare = move || {
            let consumer = match consumer {
                Some(id) => {
                    let entry = snapshot.consumers.require(&id).map_err(Error::invalid);
                    entry
                        .and_then(|entry| caller.require_owner(Kind::Consumer, &entry.meta))
                        .map_err(|error| error.in_field("consumer"))
                        .map(|()| id)?
                }
                None => snapshot.add_placeholder_consumer(&caller, &limits)?,
            };
            form.consumers = Recipients::of(vec![consumer]);
            let key = add_temporary_subscription(&mut snapshot, &caller, form, &limits)?.key;
            Ok((snapshot, key))
        };
        let (mut snapshot, key) = self.workers.run(name, prepare).await?;
        self.replica.read_missing_tables(&mut snapshot).await?;
        HistoryMatcher::new(snapshot.into(), key, limits)
            .map(Arc::new)
            .ok_or_else(|| Error::internal("a query is not in its own snapshot"))
    }

    /// Presents a found event in the form in which it would be delivered.
    pub(super) fn envelope(
        &self,
        queued: &Cleared<QueuedNotification>,
        consumer: Option<&Id>,
        snapshot: &Snapshot,
    ) -> CloudEvent {
        CloudEvent::new(queued, consumer, false, &self.delivery.settings.public_url, &snapshot.access.policy)
    }
}
