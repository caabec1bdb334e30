//! What the members have in common: publishers, sources, subscribers, consumers and subscriptions.
//!
//! A member is a [`Profile`] (name, location, properties, constraint, `notify`) and the details of its kind. A kind
//! implements [`MemberForm`] for its details, and gets [`Form`] from the blanket implementation here.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::form::{BuildContext, Form, ViewContext};
use super::properties::validate_property_record;
use crate::broker::registry::Registry;
use crate::broker::registry::checks::{check_visibility, validate_place};
use crate::broker::registry::principals::lapse_warning;
use crate::broker::registry::request::Target;
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::{Principal, Role};
use crate::engine::filter::Catalogue;
use crate::engine::formats::records::Row;
use crate::engine::routing::{AnyMember, EntryContent, EntryTable, Member, MemberDetails, MemberKind, Snapshot};
use crate::model::forms::{HasIdentity, HasMemberFields, MemberFields};
use crate::model::{Entry, EntryMetadata, Id, Json, Kind, Marking, Profile, Result};

/// The [`BuildContext`] of a member whose details are `S`.
pub type MemberBuildContext<'a, S> = BuildContext<'a, Member<S>>;

/// The part of [`Form`] that differs between kinds of member. A method of the same name means the same.
pub trait MemberForm:
    HasIdentity + HasMemberFields + Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
    type Details: MemberKind;

    fn precheck(&self, _: &Registry) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Asks the server that the entry names for its consent, before the caller writes the entry under this id.
    fn ask_consent(&self, _: &Registry, _: &Principal, _: &Id) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Validates the kind's own fields, and turns them into the details that are stored.
    fn build_details(self, context: &MemberBuildContext<'_, Self::Details>) -> Result<Self::Details>;

    /// Makes the access checks that need the compiled member.
    fn check_access(_: &Member<Self::Details>, _: &MemberBuildContext<'_, Self::Details>) -> Result<()> {
        Ok(())
    }

    fn after_write(_: &mut Transaction<'_>, _: &Target) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Makes a form with only the kind's own fields filled in.
    fn show_details(entry: &Entry<Member<Self::Details>>, view: &ViewContext<'_>) -> Self;

    fn add_runtime_state(
        _: &mut [Self],
        _: &Registry,
        _: &Principal,
        _: &Snapshot,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

impl<M: MemberForm> Form for M {
    const KIND: Kind = M::Details::KIND;
    type Spec = Member<M::Details>;

    fn table(snapshot: &Snapshot) -> &EntryTable<Self::Spec> {
        M::Details::table(snapshot)
    }

    fn name(spec: &Self::Spec) -> Option<&str> {
        spec.profile.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        self.stated_label()
    }

    async fn precheck(&self, registry: &Registry) -> Result<()> {
        MemberForm::precheck(self, registry).await
    }

    async fn ask_consent(&self, registry: &Registry, caller: &Principal, id: &Id) -> Result<()> {
        MemberForm::ask_consent(self, registry, caller, id).await
    }

    fn build(mut self, context: &BuildContext<'_, Self::Spec>) -> Result<EntryContent> {
        let BuildContext { id, previous, ref visible, limits, .. } = *context;
        let profile = build_profile(self.member_fields(), context)?;
        let member = Member::compile(id, profile, self.build_details(context)?, limits)?;
        let member = member.resolve_names(id, previous.map(|entry| &*entry.spec.profile), visible, limits)?;
        check_visibility(&member, visible)?;
        M::check_access(&member, context)?;
        AnyMember::validate(&member, visible)?;
        Ok(M::Details::into_content(member))
    }

    async fn after_write(transaction: &mut Transaction<'_>, target: &Target) -> Result<()> {
        <M as MemberForm>::after_write(transaction, target).await
    }

    async fn add_runtime_state(
        forms: &mut [Self],
        registry: &Registry,
        reader: &Principal,
        snapshot: &Snapshot,
    ) -> Result<()> {
        <M as MemberForm>::add_runtime_state(forms, registry, reader, snapshot).await
    }

    fn show(entry: &Entry<Self::Spec>, view: &ViewContext<'_>) -> Self {
        let mut form = M::show_details(entry, view);
        let profile = &entry.spec.profile;
        let fields = form.member_fields();
        *fields.id = Some(entry.meta.id.clone());
        *fields.owner = Some(entry.meta.owner.clone());
        *fields.name = profile.name.clone();
        *fields.description = profile.description.clone();
        *fields.location = profile.location.as_ref().map(Json::value);
        *fields.label = entry.meta.label.to_marking();
        let records = profile.properties.iter().filter(|(id, _)| view.visible.is_visible(Kind::Vocabulary, id));
        *fields.properties = records.map(|(id, record)| (id.clone(), record.value())).collect();
        *fields.constraint = profile.constraint.clone();
        *fields.notify = profile.notify.clone();
        if view.caller.owns(&entry.meta) || view.caller.has_role(Role::Admin) {
            fields.warnings.extend(claims_warning(&entry.meta, view.visible.snapshot).map(str::to_owned));
            let inactive_reason = view.visible.snapshot.access.entry_reader(&entry.meta).inactive_reason();
            fields.warnings.extend(inactive_reason.map(|why| format!("nothing passes through it, as {why}")));
            fields.warnings.extend(lapse_warning(Self::KIND, &entry.meta, view.visible.snapshot));
        }
        let checked = AnyMember::validate(&entry.spec, &view.visible);
        fields
            .warnings
            .extend(checked.unwrap_or_else(|error| vec![format!("it no longer fits its vocabularies: {error}")]));
        form
    }
}

/// Warns the owner when an entry's stored claims are lower than they may expect.
fn claims_warning(
    EntryMetadata { owner, stored_claims, .. }: &EntryMetadata,
    snapshot: &Snapshot,
) -> Option<&'static str> {
    if stored_claims.is_lowered {
        return Some(
            "its stored claims are lowered to those of the token that last replaced it; a PUT with more restores them",
        );
    }
    let lacks_a_record = stored_claims.is_vouched && !owner.is_peer() && snapshot.access.record(owner).is_none();
    lacks_a_record.then_some(
        "its owner has no principal record to give it claims; write one and PUT it again, or have its owner PUT it",
    )
}

/// Validates the common fields of a form, and takes them out of it into a profile.
fn build_profile<S: MemberDetails>(
    fields: MemberFields<'_>,
    BuildContext { caller, previous, visible, .. }: &MemberBuildContext<'_, S>,
) -> Result<Profile> {
    let previous_profile = previous.map(|entry| &*entry.spec.profile);
    let visible_to_caller = visible.snapshot.visible_to(visible.snapshot.access.caller_reader(caller));
    // A `PUT` keeps attested records, and those that the caller cannot see and so could not have sent back.
    let is_kept = |id: &Id| visible_to_caller.vocabulary(id).is_none_or(|vocabulary| vocabulary.spec.attested);
    let mut profile = Profile {
        name: fields.name.take(),
        description: fields.description.take(),
        location: validate_place("location", fields.location.as_ref())?,
        properties: previous_profile
            .iter()
            .flat_map(|previous_profile| &previous_profile.properties)
            .filter(|(id, _)| is_kept(id))
            .cloned()
            .collect(),
        constraint: fields.constraint.take(),
        notify: fields.notify.take(),
        names: Vec::new(),
        terms: Vec::new(),
    };
    for (id, record) in std::mem::take(fields.properties) {
        let record = Row::from_json(record)
            .and_then(|row| validate_property_record(caller, &id, row, previous_profile, &visible_to_caller));
        profile.set_property_record(&id, Some(record.map_err(|error| error.in_field(&format!("properties.{id}")))?));
    }
    Ok(profile)
}
