//! Compositions: events that are made from others.

use std::time::{Duration, Instant};

use super::admission::check_query;
use super::form::{Draft, Reading, entry_form};
use super::transaction::Transaction;
use super::troubles::warning;
use super::{Form, Registry, Target};
use crate::engine::access::Principal;
use crate::engine::routing::{CompiledComposition, EntryContent, EntryTable, Snapshot};
use crate::model::{Composition, Entry, EntryMetadata, Error, Id, Kind, Marking, Period, Position, Result};

const MAX_RULES: usize = 100;
/// A change stops waiting for the compositions once they have read nothing for this long.
const MAX_STALL: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

entry_form! {
    /// A rule over the knowledge and a window of events. Each of its solutions fires once, as an event.
    ///
    /// An administrator's sees every event and serves everyone. Another's sees what its owner may, and serves only their subscriptions.
    #[schema(as = Composition)]
    CompositionForm {
        /// It is shown only to those who pass this, which its composites carry too.
        #[serde(skip_serializing_if = "Option::is_none")]
        label: Option<Marking>,
        /// How long an event stays after it arrives, and how far apart in time two may be.
        window: Period,
        /// A CONSTRUCT of triple patterns, GRAPH, FILTER and BIND.
        #[schema(examples(
            "CONSTRUCT { [] a <urn:x:Meeting> } WHERE { ?a <urn:x:at> ?place . ?b <urn:x:at> ?place FILTER(STR(?a) < STR(?b)) }"
        ))]
        construct: String,
        /// An ontology, facts and SWRL rules in Turtle, for this composition alone.
        #[serde(skip_serializing_if = "Option::is_none")]
        knowledge: Option<String>,
        /// Likewise, rules as CONSTRUCTs.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rules: Vec<String>,
        /// One of the owner's consumers, which is told when the composition has to give something up.
        #[serde(skip_serializing_if = "Option::is_none")]
        notify: Option<Id>,
        /// `everyone`, or `owner`.
        #[schema(read_only)]
        serves: Option<String>,
        #[serde(default)]
        #[schema(read_only)]
        warnings: Vec<String>,
    }
}

impl Form for CompositionForm {
    const KIND: Kind = Kind::Composition;
    type Spec = CompiledComposition;

    fn shelf(snapshot: &Snapshot) -> &EntryTable<CompiledComposition> {
        &snapshot.compositions.table
    }

    fn name(composer: &CompiledComposition) -> Option<&str> {
        composer.spec.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        self.label.as_ref()
    }

    fn build(self, Draft { id, seen, limits, .. }: &Draft<'_, CompiledComposition>) -> Result<EntryContent> {
        let Self { name, description, window, construct, knowledge, rules, notify, .. } = self;
        if rules.len() > MAX_RULES {
            return Err(Error::over_limit(format!("`rules`: a composition may have {MAX_RULES}")));
        }
        let composer = CompiledComposition::compile(
            id,
            Composition { name, description, window, construct, knowledge, rules, notify, trouble: None },
            limits,
        )?;
        check_query(&composer.spec.construct, seen, limits).map_err(|error| error.in_field("construct"))?;
        composer
            .spec
            .rules
            .iter()
            .try_for_each(|rule| check_query(rule, seen, limits))
            .map_err(|error| error.in_field("rules"))?;
        let knowledge = seen.snapshot.composition_knowledge(&composer.plan, id, seen.reader.name, limits);
        knowledge.map_err(|error| error.in_field("knowledge"))?;
        Ok(EntryContent::Composition(composer))
    }

    /// It counts as a subscription.
    async fn follow_up(transaction: &mut Transaction<'_>, target: &Target) -> Result<()> {
        transaction.check_count(&transaction.after.compositions.table.require(&target.id)?.meta)
    }

    fn show(Entry { meta, spec }: &Entry<CompiledComposition>, Reading { seen, .. }: &Reading<'_>) -> Self {
        let Composition { name, description, window, construct, knowledge, rules, notify, trouble } =
            Composition::clone(&spec.spec);
        Self {
            id: Some(meta.id.clone()),
            owner: Some(meta.owner.clone()),
            name,
            description,
            label: meta.label.to_marking(),
            window,
            construct,
            knowledge,
            rules,
            notify,
            serves: Some(if seen.snapshot.access.is_owned_by_admin(meta) { "everyone" } else { "owner" }.to_owned()),
            warnings: warning(trouble.as_ref(), seen).into_iter().collect(),
        }
    }
}

impl Registry {
    /// Before a subscription is changed, waits for the composites of all that has been accepted. They are routed when they
    /// fire, so the change would otherwise take away some that it was owed.
    pub(super) async fn await_composites(&self, caller: &Principal, kind: Kind, id: &Id) -> Result<()> {
        let snapshot = self.replica.cached();
        let Some(Entry { meta, spec }) = snapshot.subscriptions.table.get(id).map(|entry| &**entry) else {
            return Ok(());
        };
        let serves_it = |composition: &EntryMetadata| {
            composition.owner == meta.owner || snapshot.access.is_owned_by_admin(composition)
        };
        let may_get_some = kind == Kind::Subscription
            && spec.sources.is_none()
            && !spec.paused
            && snapshot.compositions.table.iter().any(|entry| serves_it(&entry.meta));
        if !may_get_some || caller.require_owner_or_admin(kind, meta).is_err() {
            return Ok(());
        }
        let (mut waiting, last) = self.replica.store.window_backlog(Position(i64::MAX)).await?;
        let mut moved = Instant::now();
        while waiting > 0 && moved.elapsed() < MAX_STALL {
            tokio::time::sleep(POLL_INTERVAL).await;
            let (left, _) = self.replica.store.window_backlog(last).await?;
            if left < waiting {
                (waiting, moved) = (left, Instant::now());
            }
        }
        Ok(())
    }
}
