//! Explaining why an event matches a subscription, or why not. Nothing is stored or delivered.
//!
//! The subscription may be registered or a draft, and the event a past one or a new one. Whatever the request brings is
//! added to a private copy of the snapshot, on which [`MatchExplainer`] then works.

use std::sync::Arc;

use super::QueryService;
use super::deliveries::fetch_record;
use crate::broker::ingest::{Lifted, Publication, lift};
use crate::broker::registry::add_temporary_subscription;
use crate::engine::access::Principal;
use crate::engine::routing::{KeyLedger, KeysToLoad, MatchExplainer, Snapshot, SourceEntry};
use crate::model::forms::SubscriptionForm;
use crate::model::{Error, ErrorCode, Explanation, Id, Kind, Limits, Recipients, Result, Source, VocabularyKind};

/// Each record is routed and has its proof sought, so a request may have only a few.
const MAX_RECORDS: usize = 100;

/// The subscription that an explanation is about.
pub enum ExplainedSubscription {
    Registered(Id),
    /// A draft that lasts for this request. If it names no `consumers`, constraints know nothing of the consumer.
    Temporary(Box<SubscriptionForm>),
}

/// The event that an explanation is about.
pub enum ExplainedEvent {
    Past(Id),
    /// An event that is treated as if it were published.
    New(ExplainedSource, Box<Publication>),
}

/// The source that a new event would come through.
pub enum ExplainedSource {
    Source(Id),
    /// A source of the caller's that lasts for this request, and has this vocabulary or none.
    Temporary(Option<Id>),
}

/// Makes the events that a publication would, if they are few enough to be explained.
pub(super) fn lift_samples(
    publication: &Publication,
    source: &SourceEntry,
    snapshot: &Snapshot,
    limits: &Limits,
) -> Result<Lifted> {
    if publication.is_snapshot {
        return Err(Error::invalid("explain tries records one by one, and not what a batch lacks; leave it out")
            .in_field("snapshot"));
    }
    let limits = Limits { batch_events: limits.batch_events.min(MAX_RECORDS + 1), ..*limits };
    match lift(publication, source, snapshot, None, &limits) {
        Ok(lifted) if lifted.count() <= MAX_RECORDS => Ok(lifted),
        Err(error) if error.code != Some(ErrorCode::TooManyEvents) => Err(error),
        _ => Err(Error::over_limit(format!("explain takes up to {MAX_RECORDS} records at a time"))),
    }
}

/// A private copy of the snapshot, with the temporary entries of one request.
struct Sandbox {
    snapshot: Snapshot,
    caller: Principal,
    subscription: Id,
    /// A consumer of which constraints know nothing.
    placeholder_consumer: Id,
    is_draft: bool,
    /// Whether the new event comes through a temporary source, because the request names none.
    lacks_source: bool,
    limits: Limits,
}

impl Sandbox {
    fn new(
        mut snapshot: Snapshot,
        caller: Principal,
        explained: ExplainedSubscription,
        limits: Limits,
    ) -> Result<Self> {
        let placeholder_consumer = snapshot.add_placeholder_consumer(&caller, &limits)?;
        let is_draft = matches!(explained, ExplainedSubscription::Temporary(_));
        let subscription = match explained {
            ExplainedSubscription::Registered(id) => {
                caller.require_owner_or_admin(Kind::Subscription, &snapshot.subscriptions.table.require(&id)?.meta)?;
                snapshot.visible_to(snapshot.access.caller_reader(&caller)).require_visible(Kind::Subscription, &id)?;
                id
            }
            ExplainedSubscription::Temporary(mut form) => {
                if matches!(&form.consumers, Recipients::Named(ids) if ids.is_empty()) {
                    form.consumers = Recipients::of(vec![placeholder_consumer.clone()]);
                }
                add_temporary_subscription(&mut snapshot, &caller, *form, &limits)
                    .map_err(|error| error.in_field("subscription"))?
                    .id
            }
        };
        if !snapshot.may_explain_joins(snapshot.subscriptions.table.require(&subscription)?, caller.name()) {
            return Err(Error::forbidden(
                "the subscription joins a source that has a constraint, so only the owner of all its consumers may have it explained",
            ));
        }
        Ok(Self { snapshot, caller, subscription, placeholder_consumer, is_draft, lacks_source: false, limits })
    }

    fn explainer(&self) -> Result<MatchExplainer<'_>> {
        Ok(MatchExplainer {
            visible: self.snapshot.visible_to(self.snapshot.access.caller_reader(&self.caller)),
            subscription: self.snapshot.subscriptions.table.require(&self.subscription)?,
            placeholder_consumer: &self.placeholder_consumer,
            is_draft: self.is_draft,
            lacks_source: self.lacks_source,
            limits: &self.limits,
        })
    }

    /// Returns the id of the source that a new event comes through, after adding it if it is temporary.
    ///
    /// The caller must see every entry on the event's way. Otherwise they could probe a hidden entry's constraint with
    /// events of their choice.
    fn choose_source(&mut self, source: ExplainedSource) -> Result<Id> {
        self.lacks_source = matches!(source, ExplainedSource::Temporary(_));
        let visible = self.explainer()?.visible;
        let id = match source {
            ExplainedSource::Source(id) => id,
            ExplainedSource::Temporary(vocabulary) => {
                if let Some(id) = &vocabulary {
                    visible
                        .vocabulary_of_kind(id, VocabularyKind::Data)
                        .map_err(|error| error.in_field("vocabulary"))?;
                }
                self.snapshot.add_temporary_member(
                    &self.caller,
                    Source { vocabulary, ..Source::default() },
                    &self.limits,
                )?
            }
        };
        let MatchExplainer { visible, subscription, .. } = self.explainer()?;
        let source = &visible.snapshot.sources.require(&id).map_err(|error| error.in_field("source"))?.spec;
        let named = [
            (Kind::Source, Some(&id)),
            (Kind::Vocabulary, source.vocabulary.as_ref()),
            (Kind::Publisher, source.publisher.as_ref()),
            (Kind::Subscriber, subscription.spec.subscriber.as_ref()),
        ];
        named
            .into_iter()
            .filter_map(|(kind, id)| Some((kind, id?)))
            .try_for_each(|(kind, id)| visible.require_visible(kind, id))?;
        Ok(id)
    }
}

impl QueryService {
    /// Explains an event's match with a subscription, to the subscription's owner or to `admin`.
    pub async fn explain(
        &self,
        caller: &Principal,
        explained: ExplainedSubscription,
        event: ExplainedEvent,
    ) -> Result<Explanation> {
        caller.require_role_for(Kind::Subscription)?;
        let snapshot = Snapshot::clone(&*self.replica.fresh().await?);
        let name = caller.name();
        let caller = caller.clone();
        let limits = self.replica.limits;
        let mut sandbox = self.workers.run(name, move || Sandbox::new(snapshot, caller, explained, limits)).await?;
        self.replica.read_missing_tables(&mut sandbox.snapshot).await?;
        match event {
            ExplainedEvent::Past(id) => {
                let found = self.replica.history.event_by_id(&id, &sandbox.snapshot).await?;
                // An explanation quotes the event.
                let record =
                    Vec::from_iter(found.iter().map(|(_, routed)| fetch_record(&sandbox.caller, &routed.event)));
                let explain = move || Ok((sandbox.explainer()?.explain_past_event(&id, found)?, sandbox));
                let (explanation, sandbox) = self.workers.run(name, explain).await?;
                let explanation = self.with_partitions(explanation, &sandbox).await?;
                self.replica.store.record_deliveries(&record).await.map(|()| explanation)
            }
            ExplainedEvent::New(source, publication) => self.explain_new(sandbox, source, *publication).await,
        }
    }

    async fn explain_new(
        &self,
        mut sandbox: Sandbox,
        source: ExplainedSource,
        publication: Publication,
    ) -> Result<Explanation> {
        let name = &sandbox.caller.name().clone();
        // Otherwise the caller could probe the rest with events of their choice, through the labels that it gives them.
        let restrict = move || {
            let labels = sandbox.snapshot.knowledge.labels_passed_by(&sandbox.explainer()?.visible.reader);
            sandbox.snapshot.restrict_knowledge(&labels);
            Ok(sandbox)
        };
        let mut sandbox = self.workers.run(name, restrict).await?;
        let id = sandbox.choose_source(source)?;
        let source = Arc::clone(sandbox.snapshot.sources.require(&id)?);
        let lift_snapshot = sandbox.snapshot.without_subscriptions_or_compositions();
        let lift_source = Arc::clone(&source);
        let limits = sandbox.limits;
        let Lifted { events, warnings, .. } =
            self.workers.run(name, move || lift_samples(&publication, &lift_source, &lift_snapshot, &limits)).await?;
        let mut state = source.spec.key.is_some().then(|| (source.meta.key, KeyLedger::default()));
        if let Some((key, ledger)) = &mut state {
            let mut keys = KeysToLoad::default();
            keys.add_batch(&events, &[]);
            self.replica.store.read_key_state(ledger, *key, &keys).await?;
            // Of another owner's source, the caller may know only the records that were sent to their own consumers.
            let is_own =
                |consumer| sandbox.snapshot.consumers.by_key(consumer).is_some_and(|it| sandbox.caller.owns(&it.meta));
            if !sandbox.caller.owns(&source.meta) {
                ledger.retain_sent_to(is_own);
            }
        }
        let explain = move || Ok((sandbox.explainer()?.explain_new_events(events, state)?, sandbox));
        let (mut explanation, sandbox) = self.workers.run(name, explain).await?;
        explanation.warnings.extend(warnings);
        self.with_partitions(explanation, &sandbox).await
    }

    /// Adds where an alert's partitions stand.
    async fn with_partitions(&self, mut explanation: Explanation, sandbox: &Sandbox) -> Result<Explanation> {
        let key = sandbox.snapshot.subscriptions.table.require(&sandbox.subscription)?.meta.key;
        let mut stored = Vec::new();
        for (id, _) in &explanation.partition_ids {
            stored.push(self.replica.store.partition(key, id).await?);
        }
        sandbox.explainer()?.add_partitions(stored, sandbox.caller.claims(), &mut explanation);
        Ok(explanation)
    }
}
