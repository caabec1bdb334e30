//! Data sources: the entries through which events are published.

use std::sync::Arc;

use super::input::check_input;
use super::release::{add_release_warnings, build_release, check_release_settings};
use crate::broker::registry::Registry;
use crate::broker::registry::entries::{MemberBuildContext, MemberForm, ViewContext};
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::{Principal, Role};
use crate::engine::formats::text;
use crate::engine::routing::{Member, Snapshot};
use crate::model::forms::{InputForm, SourceForm};
use crate::model::{Entry, Error, Id, Kind, Registration, Result, Source};

impl MemberForm for SourceForm {
    type Details = Source;

    /// The gateway polls a feed, and calls a publisher that publishes on demand. It must be allowed to reach both.
    async fn precheck(&self, registry: &Registry) -> Result<()> {
        if let Some(input) = &self.input {
            input.precheck(registry).await?;
        }
        let on_demand = self.registration.iter().filter(|registration| registration.demand_key.is_some());
        let Some(publisher) = on_demand.flat_map(|registration| &registration.publisher).next() else { return Ok(()) };
        registry.check_address("PublisherReference", &publisher.address).await
    }

    fn build_details(self, context: &MemberBuildContext<'_, Source>) -> Result<Source> {
        if context.visible.reader.name.is_others_implicit_source(context.id) {
            return Err(Error::forbidden(format!(
                "the id `{}` is kept for someone else's implicit source",
                context.id
            )));
        }
        if let Some(charset) = &self.charset {
            text::encoding_by_name(charset.as_bytes())
                .map_err(|error| Error::invalid(error.detail).in_field("charset"))?;
        }
        if self.knowledge && !context.caller.has_role(Role::Admin) {
            return Err(Error::forbidden("it changes what every event means, so it needs the role `admin`")
                .in_field("knowledge"));
        }
        let before = context.previous.and_then(|previous| previous.spec.input.as_deref());
        let release = self.release.map(|release| build_release(release, context).map(Box::new)).transpose();
        let source = Source {
            release: release.map_err(|error| error.in_field("release"))?,
            has_input: self.input.is_some(),
            input: self.input.map(|input| input.build(context.id, before)).transpose()?.map(Box::new),
            is_streaming: self.history == Some(false),
            is_knowledge: self.knowledge,
            registration: self.registration.map(Box::new).or_else(|| context.previous?.spec.registration.clone()),
            publisher: self.publisher,
            vocabulary: self.vocabulary,
            key: self.key,
            records: self.records,
            replaces: self.replaces,
            charset: self.charset,
            csv: self.csv,
            offer: self.offer,
            mirrors: None,
            derive: self.derive.map(Box::new),
        };
        check_release_settings(&source)?;
        check_input(&source, &context.visible).map(|()| source)
    }

    fn check_access(source: &Member<Source>, context: &MemberBuildContext<'_, Source>) -> Result<()> {
        source.plan.release.iter().try_for_each(|release| release.validate(&context.visible).map(drop))
    }

    async fn add_runtime_state(
        forms: &mut [Self],
        registry: &Registry,
        _: &Principal,
        snapshot: &Snapshot,
    ) -> Result<()> {
        for form in forms {
            add_release_warnings(form, registry, snapshot).await?;
        }
        Ok(())
    }

    /// Refuses another key or vocabulary while the source holds records, as those were read by the old ones.
    async fn after_write(transaction: &mut Transaction<'_>, Target { id, .. }: &Target) -> Result<()> {
        transaction.follow_release_change(id).await?;
        let Some((old, new)) = transaction.before.sources.get(id).zip(transaction.after.sources.get(id)) else {
            return Ok(());
        };
        let (old, new) = (Arc::clone(old), Arc::clone(new));
        if old.spec.is_knowledge != new.spec.is_knowledge
            && let Some(author) = &transaction.author
        {
            let before = &transaction.before;
            before.visible_to(before.access.caller_reader(author)).require_visible(Kind::Source, id)?;
        }
        transaction.follow_input_change(&old, &new).await?;
        if new.spec.has_same_record_keys(&old.spec) || !transaction.log.writer().has_records(old.meta.key).await? {
            return Ok(());
        }
        let advice = if new.spec.release.is_some() { "delete it first" } else { "publish `[]` with ?snapshot=true" };
        Err(Error::conflict(format!(
            "the data source `{id}` holds records, so its `key` and `vocabulary` must stay; to remove them all, {advice}"
        )))
    }

    fn show_details(
        entry: &Entry<Member<Source>>,
        ViewContext { caller, is_creator, visible, .. }: &ViewContext<'_>,
    ) -> Self {
        let Source {
            publisher,
            vocabulary,
            key,
            records,
            replaces,
            charset,
            csv,
            derive,
            offer,
            input,
            has_input,
            is_streaming,
            is_knowledge,
            release,
            ..
        } = entry.spec.details.clone();
        let sees_secrets = caller.owns(&entry.meta) || *is_creator;
        let lost = "its `input` was discarded with a lost encryption key; PUT it again";
        let mut warnings = Vec::from_iter((has_input && input.is_none()).then(|| lost.to_owned()));
        let release = release.filter(|_| visible.reader.passes(&visible.snapshot.release_label(entry)));
        if let Some(plan) = entry.spec.plan.release.as_ref().filter(|_| release.is_some()) {
            warnings.extend(
                plan.validate(visible).unwrap_or_else(|error| vec![format!("it no longer fits its original: {error}")]),
            );
        }
        let input = input.filter(|_| sees_secrets || caller.has_role(Role::Admin));
        Self {
            input: input.map(|input| InputForm::show(*input, sees_secrets)),
            history: is_streaming.then_some(false),
            knowledge: is_knowledge,
            release: release.map(|release| release.stated),
            warnings,
            publisher,
            vocabulary,
            key,
            records,
            replaces,
            charset,
            csv,
            offer,
            derive: derive.map(|derive| *derive),
            ..Self::default()
        }
    }
}

impl Registry {
    /// Reads what a source's publisher stated in WS-BrokeredNotification's RegisterPublisher, for its owner or `admin`.
    ///
    /// A source that was created in another way has an empty registration.
    pub async fn registration(&self, caller: &Principal, id: &Id) -> Result<Registration> {
        let snapshot = self.replica.fresh().await?;
        let source = snapshot.sources.require(id)?;
        caller.require_owner_or_admin(Kind::Source, &source.meta)?;
        snapshot.visible_to(snapshot.access.caller_reader(caller)).require_visible(Kind::Source, id)?;
        let mut registration = source.spec.registration.as_deref().cloned().unwrap_or_default();
        // Reference parameters may be credentials, which an administrator does not see.
        if !caller.owns(&source.meta) {
            registration.publisher.iter_mut().for_each(|publisher| publisher.parameters.clear());
        }
        Ok(registration)
    }
}
