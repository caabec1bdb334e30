//! What the forms of publishers, sources, subscribers, consumers and subscriptions share.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::admission::check_sight;
use super::form::{Draft, Identified, Reading};
use super::properties::instance;
use super::transaction::Transaction;
use super::{Form, Registry, Target, claims_lapse};
use crate::engine::access::{Principal, Role};
use crate::engine::filter::Catalogue;
use crate::engine::formats::records::Row;
use crate::engine::routing::{AnyMember, EntryContent, EntryTable, Member, MemberDetails, Snapshot};
use crate::engine::scalar::Place;
use crate::model::{Entry, EntryMetadata, Id, Json, Kind, Marking, Owner, Profile, Result};

/// The shared fields of a form.
pub struct Shared<'a> {
    pub id: &'a mut Option<Id>,
    pub owner: &'a mut Option<Owner>,
    pub name: &'a mut Option<String>,
    pub description: &'a mut Option<String>,
    pub location: &'a mut Option<Value>,
    pub label: &'a mut Option<Marking>,
    pub properties: &'a mut BTreeMap<Id, Value>,
    pub constraint: &'a mut Option<String>,
    pub notify: &'a mut Option<Id>,
    pub warnings: &'a mut Vec<String>,
}

/// What [`member_form`] gives every form.
pub trait HasShared {
    fn shared(&mut self) -> Shared<'_>;
    fn stated_label(&self) -> Option<&Marking>;
}

/// As [`entry_form`](super::form::entry_form), with the fields that all members have.
macro_rules! member_form {
    ($(#[$attribute:meta])* $name:ident { $($own:tt)* }) => {
        $crate::broker::registry::form::entry_form! {
            #[derive(Default)]
            $(#[$attribute])*
            $name {
                /// A GeoJSON geometry, WKT, `{"lat", "lon"}`, `{"bbox"}`, or a polygon or circle as in CAP.
                #[serde(skip_serializing_if = "Option::is_none")]
                location: Option<serde_json::Value>,
                /// It is shown only to those who pass this. A source's also labels its events, and a subscription's its notifications.
                #[serde(skip_serializing_if = "Option::is_none")]
                label: Option<$crate::model::Marking>,
                /// A record for each of some property vocabularies. A `PUT` keeps those that are attested.
                #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
                #[schema(value_type = Object)]
                properties: std::collections::BTreeMap<$crate::model::Id, serde_json::Value>,
                /// A filter over the parties and the event, which all that passes through this entry must satisfy.
                #[serde(skip_serializing_if = "Option::is_none")]
                #[schema(examples("consumer.CreditRating > 700"))]
                constraint: Option<String>,
                /// One of the owner's consumers, which is told when a route through this entry comes, changes or goes.
                #[serde(skip_serializing_if = "Option::is_none")]
                notify: Option<$crate::model::Id>,
                $($own)*
                #[serde(default)]
                #[schema(read_only)]
                warnings: Vec<String>,
            }
        }

        impl $crate::broker::registry::member::HasShared for $name {
            fn shared(&mut self) -> $crate::broker::registry::member::Shared<'_> {
                let Self { id, owner, name, description, location, label, properties, constraint, notify, warnings, .. } = self;
                $crate::broker::registry::member::Shared { id, owner, name, description, location, label, properties, constraint, notify, warnings }
            }

            fn stated_label(&self) -> Option<&$crate::model::Marking> {
                self.label.as_ref()
            }
        }
    };
}
pub(super) use member_form;

pub type MemberDraft<'a, S> = Draft<'a, Member<S>>;

/// The part of [`Form`] that is each kind's own.
pub trait MemberForm: Identified + HasShared + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    type Details: MemberDetails;

    fn screen(&self, _: &Registry) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    fn details(self, draft: &MemberDraft<'_, Self::Details>) -> Result<Self::Details>;

    /// Checks of access that need it compiled.
    fn admit(_: &Member<Self::Details>, _: &MemberDraft<'_, Self::Details>) -> Result<()> {
        Ok(())
    }

    fn follow_up(_: &mut Transaction<'_>, _: &Target) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// With only its own fields.
    fn shown(entry: &Entry<Member<Self::Details>>, reading: &Reading<'_>) -> Self;

    fn complete(_: &mut [Self], _: &Registry, _: &Principal, _: &Snapshot) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

impl<M: MemberForm> Form for M {
    const KIND: Kind = M::Details::KIND;
    type Spec = Member<M::Details>;

    fn shelf(snapshot: &Snapshot) -> &EntryTable<Self::Spec> {
        M::Details::table(snapshot)
    }

    fn name(spec: &Self::Spec) -> Option<&str> {
        spec.profile.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        self.stated_label()
    }

    async fn screen(&self, registry: &Registry) -> Result<()> {
        MemberForm::screen(self, registry).await
    }

    fn build(mut self, draft: &Draft<'_, Self::Spec>) -> Result<EntryContent> {
        let Draft { id, previous, ref seen, limits, .. } = *draft;
        let profile = profile(self.shared(), draft)?;
        let member = Member::compile(id, profile, self.details(draft)?, limits)?;
        let member = member.resolve_names(id, previous.map(|entry| &*entry.spec.profile), seen, limits)?;
        check_sight(&member, seen)?;
        M::admit(&member, draft)?;
        AnyMember::validate(&member, seen)?;
        Ok(M::Details::into_content(member))
    }

    async fn follow_up(transaction: &mut Transaction<'_>, target: &Target) -> Result<()> {
        <M as MemberForm>::follow_up(transaction, target).await
    }

    async fn complete(forms: &mut [Self], registry: &Registry, reader: &Principal, snapshot: &Snapshot) -> Result<()> {
        <M as MemberForm>::complete(forms, registry, reader, snapshot).await
    }

    fn show(entry: &Entry<Self::Spec>, reading: &Reading<'_>) -> Self {
        let mut form = M::shown(entry, reading);
        let profile = &entry.spec.profile;
        let shared = form.shared();
        *shared.id = Some(entry.meta.id.clone());
        *shared.owner = Some(entry.meta.owner.clone());
        (*shared.name, *shared.description) = (profile.name.clone(), profile.description.clone());
        *shared.location = profile.location.as_ref().map(Json::value);
        *shared.label = entry.meta.label.to_marking();
        let instances = profile.properties.iter().filter(|(id, _)| reading.seen.is_visible(Kind::Vocabulary, id));
        *shared.properties = instances.map(|(id, record)| (id.clone(), record.value())).collect();
        (*shared.constraint, *shared.notify) = (profile.constraint.clone(), profile.notify.clone());
        if reading.reader.owns(&entry.meta) || reading.reader.has_role(Role::Admin) {
            shared.warnings.extend(about_claims(&entry.meta, reading.seen.snapshot).map(str::to_owned));
            let barred = reading.seen.snapshot.access.entry_reader(&entry.meta).inactive_reason();
            shared.warnings.extend(barred.map(|why| format!("nothing passes through it, as {why}")));
            shared.warnings.extend(claims_lapse::warning(Self::KIND, &entry.meta, reading.seen.snapshot));
        }
        let checked = AnyMember::validate(&entry.spec, &reading.seen);
        shared
            .warnings
            .extend(checked.unwrap_or_else(|error| vec![format!("it no longer fits its vocabularies: {error}")]));
        form
    }
}

fn about_claims(
    EntryMetadata { owner, stored_claims: standing, .. }: &EntryMetadata,
    snapshot: &Snapshot,
) -> Option<&'static str> {
    if standing.is_lowered {
        return Some(
            "its stored claims are lowered to those of the token that last replaced it; a PUT with more restores them",
        );
    }
    let lacks_a_record = standing.is_vouched && !owner.is_peer() && snapshot.access.record(owner).is_none();
    lacks_a_record.then_some(
        "its owner has no principal record to give it claims; write one and PUT it again, or have its owner PUT it",
    )
}

/// One that is valid, as it is stored.
pub(super) fn place(field: &str, given: Option<&Value>) -> Result<Option<Json>> {
    given
        .map(|value| Place::parse_strict(value).map(|_| Json::new(value)))
        .transpose()
        .map_err(|error| error.in_field(field))
}

fn profile<S: MemberDetails>(
    shared: Shared<'_>,
    Draft { caller, previous, seen, .. }: &MemberDraft<'_, S>,
) -> Result<Profile> {
    let earlier = previous.map(|entry| &*entry.spec.profile);
    let by_caller = seen.snapshot.visible_to(seen.snapshot.access.caller_reader(caller));
    // What the caller cannot see, they cannot give back.
    let is_kept = |id: &Id| by_caller.vocabulary(id).is_none_or(|vocabulary| vocabulary.spec.attested);
    let mut profile = Profile {
        name: shared.name.take(),
        description: shared.description.take(),
        location: place("location", shared.location.as_ref())?,
        properties: earlier
            .iter()
            .flat_map(|earlier| &earlier.properties)
            .filter(|(id, _)| is_kept(id))
            .cloned()
            .collect(),
        constraint: shared.constraint.take(),
        notify: shared.notify.take(),
        names: Vec::new(),
        terms: Vec::new(),
    };
    for (id, record) in std::mem::take(shared.properties) {
        let record = Row::from_json(record).and_then(|row| instance(caller, &id, row, earlier, &by_caller));
        profile.set_property_record(&id, Some(record.map_err(|error| error.in_field(&format!("properties.{id}")))?));
    }
    Ok(profile)
}
