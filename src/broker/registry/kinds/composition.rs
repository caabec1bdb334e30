//! Compositions: rules that make new events from a window of others.

use super::faults::fault_warning;
use crate::broker::registry::checks::check_query;
use crate::broker::registry::entries::{BuildContext, Form, ViewContext};
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::routing::{CompiledComposition, EntryContent, EntryTable, Snapshot};
use crate::model::forms::CompositionForm;
use crate::model::{Composition, Entry, Error, Kind, Marking, Result};

const MAX_RULES: usize = 100;

impl Form for CompositionForm {
    const KIND: Kind = Kind::Composition;
    type Spec = CompiledComposition;

    fn table(snapshot: &Snapshot) -> &EntryTable<CompiledComposition> {
        &snapshot.compositions.table
    }

    fn name(composition: &CompiledComposition) -> Option<&str> {
        composition.spec.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        self.label.as_ref()
    }

    fn build(
        self,
        BuildContext { id, visible, limits, .. }: &BuildContext<'_, CompiledComposition>,
    ) -> Result<EntryContent> {
        let Self { name, description, window, construct, knowledge, rules, notify, .. } = self;
        if rules.len() > MAX_RULES {
            return Err(Error::over_limit(format!("a composition may have {MAX_RULES}")).in_field("rules"));
        }
        let composition = CompiledComposition::compile(
            id,
            Composition { name, description, window, construct, knowledge, rules, notify, trouble: None },
            limits,
        )?;
        check_query(&composition.spec.construct, visible, limits).map_err(|error| error.in_field("construct"))?;
        composition
            .spec
            .rules
            .iter()
            .try_for_each(|rule| check_query(rule, visible, limits))
            .map_err(|error| error.in_field("rules"))?;
        let knowledge = visible.snapshot.composition_knowledge(&composition.plan, id, visible.reader.name, limits);
        knowledge.map_err(|error| error.in_field("knowledge"))?;
        Ok(EntryContent::Composition(composition))
    }

    /// A composition counts towards its owner's quota of subscriptions.
    async fn after_write(transaction: &mut Transaction<'_>, target: &Target) -> Result<()> {
        transaction.check_subscription_count(&transaction.after.compositions.table.require(&target.id)?.meta)
    }

    fn show(Entry { meta, spec }: &Entry<CompiledComposition>, ViewContext { visible, .. }: &ViewContext<'_>) -> Self {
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
            serves: Some(if visible.snapshot.access.is_owned_by_admin(meta) { "everyone" } else { "owner" }.to_owned()),
            warnings: fault_warning(trouble.as_ref(), visible).into_iter().collect(),
        }
    }
}
