//! Sends a subscription with `since` the past events, a page at a time, and then hands it over to live routing.
//!
//! While a subscription replays, live routing skips it, and a stored cursor says how far it has come. The last page is
//! read under the log's lock, in the transaction that ends the replay. A publication that was routed before that
//! transaction is routed to the subscription when it commits. So the handover has no gap and no duplicate.
//!
//! If the subscription changes meanwhile, its retired definition replays up to the position of that change.

use std::sync::Arc;

use super::{Definitions, StreamRunner};
use crate::broker::commit::LogTransaction;
use crate::broker::registry::Transaction;
use crate::engine::routing::{
    EntryContent, HistoryMatcher, RetiredDefinition, Retirement, RoutedEvent, Snapshot, StreamDefinition,
    SubscriptionEntry,
};
use crate::model::{Entry, Key, Kind, Position, Result};
use crate::runtime::workers;
use crate::storage::{Page, ReplayCursor};

/// How many replays get a page in one step. It is small so that compositions and patterns do not wait long.
const MAX_REPLAYS_PER_STEP: usize = 4;

/// One definition of a subscription that is owed past events.
struct Replay {
    subscription: Arc<SubscriptionEntry>,
    /// `None` for the current definition.
    retirement: Option<Retirement>,
}

impl Replay {
    /// The subscription's replay, if its next page is due. A replay waits while the subscription is paused, or while
    /// its owner or all its consumers are inactive.
    fn due(key: Key, definitions: &Definitions, snapshot: &Snapshot) -> Option<Self> {
        let current = snapshot.subscriptions.table.by_key(key);
        let replay = match definitions.retired(key) {
            _ if current.is_some_and(|entry| entry.spec.paused) => None,
            Some(RetiredDefinition { definition: StreamDefinition::Subscription(entry), retirement })
                if retirement.is_replaying =>
            {
                Some(Self { subscription: Arc::clone(entry), retirement: Some(*retirement) })
            }
            Some(_) => None,
            None => Some(Self {
                subscription: Arc::clone(current.filter(|it| it.spec.is_catching_up())?),
                retirement: None,
            }),
        };
        replay.filter(|replay| {
            let is_active = |meta| snapshot.access.entry_reader(meta).is_active();
            let consumers = snapshot.consumers_of(&replay.subscription);
            is_active(&replay.subscription.meta)
                && (consumers.is_empty() || consumers.iter().any(|it| is_active(&it.meta)))
        })
    }

    fn matcher(&self, runner: &StreamRunner<'_>, snapshot: &Snapshot) -> Option<HistoryMatcher> {
        let snapshot = snapshot.with_subscription_version(&self.subscription);
        HistoryMatcher::new(snapshot.into(), self.subscription.meta.key, runner.replica.limits)
    }

    /// The next events to replay, and whether there may be more.
    async fn page(
        &self,
        runner: &StreamRunner<'_>,
        cursor: ReplayCursor,
        snapshot: &Snapshot,
    ) -> Result<Page<(Position, RoutedEvent)>> {
        let Page { items: mut events, has_more } = runner.replica.history.events_after(cursor, snapshot).await?;
        let count = events.len();
        events.retain(|(position, _)| self.retirement.is_none_or(|retirement| *position < retirement.until));
        let has_more = has_more && events.len() == count;
        Ok(Page { items: events, has_more })
    }
}

impl StreamRunner<'_> {
    /// Sends a page to each of a few replays, chosen at random, and says whether any was due.
    pub(super) async fn replay(&self, definitions: &mut Definitions) -> Result<bool> {
        let snapshot = self.replica.cached();
        let current = snapshot.subscriptions.replaying().map(|entry| entry.meta.key);
        let retired = definitions.all_retired().map(|retired| retired.retirement.processor);
        let keys = current.filter(|key| definitions.retired(*key).is_none()).chain(retired);
        let due = keys.filter_map(|key| Replay::due(key, definitions, &snapshot));
        // The backlog quota works by pausing subscriptions, which would not stop the replay of a deleted one.
        let mut due: Vec<_> = due.filter(|it| !self.registry.is_over_backlog(&it.subscription.meta.owner)).collect();
        fastrand::shuffle(&mut due);
        for replay in due.iter().take(MAX_REPLAYS_PER_STEP) {
            self.replay_page(replay, definitions).await?;
        }
        Ok(!due.is_empty())
    }

    /// Takes the log's lock, unless the replay is no longer due or has been moved on from `cursor`.
    async fn begin_replay(
        &self,
        replay: &Replay,
        cursor: Option<ReplayCursor>,
        definitions: &mut Definitions,
    ) -> Result<Option<Transaction<'_>>> {
        let transaction = self.registry.begin(None).await?;
        let meta = &replay.subscription.meta;
        definitions.refresh(self.replica).await?;
        let is_the_same = Replay::due(meta.key, definitions, &transaction.before)
            .is_some_and(|due| (due.subscription.meta.position, due.retirement) == (meta.position, replay.retirement));
        Ok((is_the_same && self.replica.store.replay_cursor(meta.key).await? == cursor).then_some(transaction))
    }

    /// Stores the cursor of a replay that has none yet.
    async fn open_replay(&self, replay: &Replay, definitions: &mut Definitions) -> Result<()> {
        let Entry { meta, spec } = &*replay.subscription;
        let (Some(since), Some(mut transaction)) =
            (spec.extras().since, self.begin_replay(replay, None, definitions).await?)
        else {
            return Ok(());
        };
        transaction.log.writer().open_replay(meta, since, spec.plan.is_processed()).await?;
        transaction.commit().await.map(drop)
    }

    /// Matches a page outside the log's lock, and commits its notifications together with the cursor.
    async fn replay_page(&self, replay: &Replay, definitions: &mut Definitions) -> Result<()> {
        let Entry { meta, spec } = &*replay.subscription;
        let snapshot = self.replica.fresh().await?;
        let Some(cursor) = self.replica.store.replay_cursor(meta.key).await? else {
            return self.open_replay(replay, definitions).await;
        };
        let Some(matcher) = replay.matcher(self, &snapshot) else { return Ok(()) };
        let Page { items: mut events, has_more } = replay.page(self, cursor, &snapshot).await?;
        let (mut events, may_finish) = workers::run_unqueued(move || {
            let count = matcher.route_for_replay(&mut events);
            let may_finish = count == events.len() && !has_more;
            events.truncate(count);
            Ok((events, may_finish))
        })
        .await?;

        let Some(mut transaction) = self.begin_replay(replay, Some(cursor), definitions).await? else { return Ok(()) };
        let is_outdated = transaction.before.position != snapshot.position;
        let snapshot = Arc::clone(&transaction.before);
        let Some(current) = replay.matcher(self, &snapshot) else { return Ok(()) };
        // Read the events that were committed since the page was read. That is worth doing under the lock only if it
        // may finish the replay.
        let Page { items: mut remaining, has_more } = match may_finish {
            true => {
                replay
                    .page(
                        self,
                        events.last().map_or(cursor, |(position, routed)| cursor.past(*position, routed.event.time)),
                        &snapshot,
                    )
                    .await?
            }
            false => Page { items: Vec::new(), has_more: true },
        };
        let add = move |log: &mut LogTransaction| {
            let mut count = if is_outdated { current.route_for_replay(&mut events) } else { events.len() };
            let all = events.len() + remaining.len();
            if count == events.len() && !has_more {
                count += current.route_for_replay(&mut remaining);
                events.append(&mut remaining);
            }
            events.truncate(count);
            let last = events.last().map(|(position, routed)| cursor.past(*position, routed.event.time));
            events.into_iter().for_each(|(position, routed)| log.journal.replay(position, routed));
            Ok((last, count == all && !has_more))
        };
        let progress;
        (transaction.log, progress) = transaction.log.run_blocking(add).await?;
        let (last, is_done) = progress;
        transaction.log.flush().await?;
        match last {
            _ if is_done && !replay.retirement.is_some_and(|it| it.keeps_cursor) => {
                transaction.log.writer().close_replay(meta.key).await?
            }
            Some(last) => transaction.log.writer().advance_replay(meta.key, last).await?,
            None => {}
        }
        match replay.retirement {
            _ if !is_done => {}
            Some(retirement) => transaction.log.writer().end_retired_replay(retirement.until).await?,
            None => {
                let mut spec = spec.clone();
                spec.details.change_extras(|extras| extras.is_replaying = false);
                transaction.rewrite(Kind::Subscription, &meta.id, Some(EntryContent::Subscription(spec)))?;
            }
        }
        transaction.commit().await.map(drop)
    }
}
