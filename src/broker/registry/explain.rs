//! Trying an event on a subscription, which delivers nothing.

use std::sync::Arc;

use super::history::add_passing_subscription;
use super::{Registry, SubscriptionForm};
use crate::broker::ingest::{Lifted, Publication, lift};
use crate::engine::access::Principal;
use crate::engine::routing::{KeyLedger, KeysToLoad, MatchExplainer, Snapshot};
use crate::model::{Error, ErrorCode, Explanation, Id, Kind, Limits, Recipients, Result, Source, VocabularyKind};

/// Each is routed, and has its reasons sought.
const MAX_RECORDS: usize = 100;

/// The subscription that is tried.
pub enum ExplainedSubscription {
    Registered(Id),
    /// It lasts for this request. With no `consumers`, constraints find the consumer absent.
    Temporary(Box<SubscriptionForm>),
}

/// The event that it is tried on.
pub enum ExplainedEvent {
    Past(Id),
    /// As if it were published.
    New(ExplainedSource, Box<Publication>),
}

/// The source that a new event would come through.
pub enum ExplainedSource {
    Source(Id),
    /// A source of the caller's that lasts for this request, with a vocabulary or none.
    Temporary(Option<Id>),
}

/// A snapshot with what a request adds to it.
struct Bench {
    snapshot: Snapshot,
    caller: Principal,
    subscription: Id,
    /// A consumer of which constraints know nothing.
    absent: Id,
    is_passing: bool,
    lacks_source: bool,
    limits: Limits,
}

impl Bench {
    fn new(mut snapshot: Snapshot, caller: Principal, asker: ExplainedSubscription, limits: Limits) -> Result<Self> {
        let absent = snapshot.add_placeholder_consumer(&caller, &limits)?;
        let is_passing = matches!(asker, ExplainedSubscription::Temporary(_));
        let subscription = match asker {
            ExplainedSubscription::Registered(id) => {
                caller.require_owner_or_admin(Kind::Subscription, &snapshot.subscriptions.table.require(&id)?.meta)?;
                snapshot.visible_to(snapshot.access.caller_reader(&caller)).require_visible(Kind::Subscription, &id)?;
                id
            }
            ExplainedSubscription::Temporary(mut form) => {
                if matches!(&form.consumers, Recipients::Named(ids) if ids.is_empty()) {
                    form.consumers = Recipients::of(vec![absent.clone()]);
                }
                add_passing_subscription(&mut snapshot, &caller, *form, &limits)
                    .map_err(|error| error.in_field("subscription"))?
                    .id
            }
        };
        Ok(Self { snapshot, caller, subscription, absent, is_passing, lacks_source: false, limits })
    }

    fn trial(&self) -> Result<MatchExplainer<'_>> {
        Ok(MatchExplainer {
            visible: self.snapshot.visible_to(self.snapshot.access.caller_reader(&self.caller)),
            subscription: self.snapshot.subscriptions.table.require(&self.subscription)?,
            placeholder_consumer: &self.absent,
            is_draft: self.is_passing,
            lacks_source: self.lacks_source,
            limits: &self.limits,
        })
    }

    /// An event of the caller's choice would probe what a hidden entry on the way asks for.
    fn open(&mut self, inlet: ExplainedSource) -> Result<Id> {
        self.lacks_source = matches!(inlet, ExplainedSource::Temporary(_));
        let seen = self.trial()?.visible;
        let id = match inlet {
            ExplainedSource::Source(id) => id,
            ExplainedSource::Temporary(vocabulary) => {
                if let Some(id) = &vocabulary {
                    seen.vocabulary_of_kind(id, VocabularyKind::Data).map_err(|error| error.in_field("vocabulary"))?;
                }
                self.snapshot.add_temporary_member(
                    &self.caller,
                    Source { vocabulary, ..Source::default() },
                    &self.limits,
                )?
            }
        };
        let MatchExplainer { visible: seen, subscription, .. } = self.trial()?;
        let source = &seen.snapshot.sources.require(&id).map_err(|error| error.in_field("source"))?.spec;
        let named = [
            (Kind::Source, Some(&id)),
            (Kind::Vocabulary, source.vocabulary.as_ref()),
            (Kind::Publisher, source.publisher.as_ref()),
            (Kind::Subscriber, subscription.spec.subscriber.as_ref()),
        ];
        named
            .into_iter()
            .filter_map(|(kind, id)| Some((kind, id?)))
            .try_for_each(|(kind, id)| seen.require_visible(kind, id))?;
        Ok(id)
    }
}

impl Registry {
    /// For the subscription's owner, and for `admin`.
    pub async fn explain(
        &self,
        caller: &Principal,
        asker: ExplainedSubscription,
        sample: ExplainedEvent,
    ) -> Result<Explanation> {
        caller.require_role_for(Kind::Subscription)?;
        let snapshot = Snapshot::clone(&*self.replica.fresh().await?);
        let caller = caller.clone();
        let limits = self.replica.limits;
        let bench = self.workers.run(move || Bench::new(snapshot, caller, asker, limits)).await?;
        match sample {
            ExplainedEvent::Past(id) => {
                let found = self.replica.store.event_by_id(&id, &bench.snapshot).await?;
                self.workers.run(move || bench.trial()?.explain_past_event(&id, found)).await
            }
            ExplainedEvent::New(inlet, publication) => self.explain_new(bench, inlet, *publication).await,
        }
    }

    async fn explain_new(
        &self,
        mut bench: Bench,
        inlet: ExplainedSource,
        publication: Publication,
    ) -> Result<Explanation> {
        if publication.is_snapshot {
            return Err(Error::invalid(
                "`snapshot`: explain tries records one by one, and not what a batch lacks; leave it out",
            ));
        }
        let id = bench.open(inlet)?;
        let source = Arc::clone(bench.snapshot.sources.require(&id)?);
        let reading = bench.snapshot.without_subscriptions_or_compositions();
        let read = Arc::clone(&source);
        let limits = Limits { batch_events: bench.limits.batch_events.min(MAX_RECORDS + 1), ..bench.limits };
        let too_many = || Error::over_limit(format!("explain takes up to {MAX_RECORDS} records at a time"));
        let Lifted { events, warnings, .. } =
            match self.workers.run(move || lift(&publication, &read, &reading, None, &limits)).await {
                Ok(lifted) if lifted.count() <= MAX_RECORDS => lifted,
                Err(error) if error.code != Some(ErrorCode::TooManyEvents) => return Err(error),
                _ => return Err(too_many()),
            };
        let mut state = source.spec.key.is_some().then(|| (source.meta.key, KeyLedger::default()));
        if let Some((key, ledger)) = &mut state {
            let mut keys = KeysToLoad::default();
            keys.add_batch(&events, &[]);
            self.replica.store.read_key_state(ledger, *key, &keys).await?;
            // Of another's source, the caller knows only the records that their own consumers hold.
            let is_own =
                |consumer| bench.snapshot.consumers.by_key(consumer).is_some_and(|it| bench.caller.owns(&it.meta));
            if !bench.caller.owns(&source.meta) {
                ledger.retain_sent_to(is_own);
            }
        }
        let mut explanation = self.workers.run(move || bench.trial()?.explain_new_events(events, state)).await?;
        explanation.warnings.extend(warnings);
        Ok(explanation)
    }
}
