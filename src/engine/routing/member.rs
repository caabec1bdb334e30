//! Entries that take part in routes, compiled: publishers, sources, subscribers, consumers and subscriptions.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{EntryContent, EntryReference, EntryTable, ReferenceRule, Snapshot, VisibleRegistry};
use crate::engine::filter::{
    Catalogue, CatalogueWithDefault, FieldPaths, Filter, ParseContext, PartyRecord, PathRoot, bind_names,
};
use crate::engine::formats::records::Row;
use crate::model::collections::{Interner, hash};
use crate::model::{
    BoundTerm, Consumer, Error, Id, Kind, Limits, Profile, PropertyVocabularies, Publisher, Result, Subscriber,
    VocabularyKind,
};

/// What one kind of member has beside its [`Profile`].
pub trait MemberDetails: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    /// Its expressions, compiled.
    type Plan: Send + Sync;

    fn table(snapshot: &Snapshot) -> &EntryTable<Member<Self>>;

    fn into_content(member: Member<Self>) -> EntryContent;

    fn plan(&self, scope: ParseContext<'_>) -> Result<Self::Plan>;

    /// The vocabulary by which its expressions read the event.
    fn vocabulary(&self) -> Option<&Id> {
        None
    }

    /// The vocabulary of all the events that it will see, where it names none itself.
    fn assumed<'a>(&self, _: &VisibleRegistry<'a>) -> Option<&'a Id> {
        None
    }

    /// Whether it names a field of the event outside its expressions.
    fn names_a_field(&self) -> bool {
        false
    }

    fn vocabularies_in_query(&self) -> BTreeSet<Id> {
        BTreeSet::new()
    }

    /// One of the fields that it names outside its filters, which a schema names `before` and no longer does `after`.
    fn find_removed_field(
        &self,
        _: &Self::Plan,
        _before: &VisibleRegistry<'_>,
        _after: &VisibleRegistry<'_>,
    ) -> Option<String> {
        None
    }

    fn references(&self) -> Vec<EntryReference> {
        Vec::new()
    }

    fn paths(_: &Self::Plan) -> Vec<&FieldPaths> {
        Vec::new()
    }

    /// Holds the plan against the vocabularies, and gives its warnings.
    fn validate(&self, _: &Self::Plan, _: &VisibleRegistry<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

pub struct Member<S: MemberDetails> {
    pub profile: Arc<Profile>,
    pub details: S,
    pub party: Arc<Party>,
    pub plan: Arc<S::Plan>,
}

/// What others' constraints see of a member, and its own.
#[derive(Default)]
pub struct Party {
    pub facts: PartyRecord,
    pub constraint: Option<Box<Filter>>,
    /// The property vocabularies that any of its expressions reads.
    pub properties_read: Box<[Id]>,
    /// The data vocabularies whose fields it names.
    pub fields_read: Box<[Id]>,
}

impl Party {
    /// The one value for all that are like it. It must have no facts and no constraint.
    fn shared(self) -> Arc<Self> {
        static PARTIES: Interner<Party> = Interner::new();
        let is_like = |one: &Self, other: &Self| {
            (&one.properties_read, &one.fields_read) == (&other.properties_read, &other.fields_read)
        };
        PARTIES.intern_by(hash((&self.properties_read, &self.fields_read)), self.into(), is_like)
    }
}

impl<S: MemberDetails> Clone for Member<S> {
    fn clone(&self) -> Self {
        Self {
            profile: Arc::clone(&self.profile),
            details: self.details.clone(),
            party: Arc::clone(&self.party),
            plan: Arc::clone(&self.plan),
        }
    }
}

impl<S: MemberDetails> Deref for Member<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.details
    }
}

impl<S: MemberDetails> Member<S> {
    pub fn compile(id: &Id, profile: Profile, details: S, limits: &Limits) -> Result<Self> {
        let names = profile.names.iter().cloned().collect();
        let scope = ParseContext { vocabulary: details.vocabulary(), names: &names, terms: &profile.terms, limits };
        let constraint = profile.constraint.as_deref().map(|text| Filter::parse(text, scope));
        // No expression reads a subscription's own facts, so one with no profile is spared them.
        let facts = (S::KIND != Kind::Subscription || !profile.is_empty())
            .then(|| PartyRecord::new(id, &profile))
            .transpose()?;
        let constraint = constraint.transpose().map_err(|error| error.in_field("constraint"))?.map(Box::new);
        let plan = details.plan(scope)?;
        let paths: Vec<_> = constraint.iter().map(|constraint| &*constraint.paths).chain(S::paths(&plan)).collect();
        let properties_read: BTreeSet<_> = paths.iter().flat_map(|paths| paths.property_vocabularies()).collect();
        let names_a_field = details.names_a_field() || paths.iter().any(|paths| paths.mentions(PathRoot::Event));
        let of_fields = details.vocabulary().filter(|_| names_a_field).cloned();
        let of_terms = profile.terms.iter().map(|term| term.vocabulary.clone());
        let fields_read = of_fields.into_iter().chain(details.vocabularies_in_query()).chain(of_terms).collect();
        let is_bare = facts.is_none();
        let properties_read = properties_read.into_iter().collect();
        let party = Party { facts: facts.unwrap_or_default(), constraint, properties_read, fields_read };
        Ok(Self {
            party: if is_bare { party.shared() } else { party.into() },
            plan: plan.into(),
            profile: profile.shared(),
            details,
        })
    }

    /// With the properties and the terms that its expressions name found in the vocabularies. It keeps what `earlier` had, where that still fits.
    pub fn resolve_names(
        mut self,
        id: &Id,
        earlier: Option<&Profile>,
        seen: &VisibleRegistry<'_>,
        limits: &Limits,
    ) -> Result<Self> {
        let names_before: PropertyVocabularies =
            earlier.iter().flat_map(|earlier| earlier.names.iter().cloned()).collect();
        if let Some(constraint) = &self.party.constraint {
            bind_names([&*constraint.paths].into_iter(), &names_before, seen)
                .map_err(|error| error.in_field("constraint"))?;
        }
        let names = bind_names(self.paths().into_iter(), &names_before, seen)?;
        if !names.is_empty() {
            let profile = Profile { names: names.into_iter().collect(), ..Profile::clone(&self.profile) };
            self = Self::compile(id, profile, self.details, limits)?;
        }
        let terms_before = earlier.map_or(&[][..], |it| &it.terms);
        let catalogue = CatalogueWithDefault(seen, self.details.assumed(seen));
        let terms = self
            .paths()
            .into_iter()
            .map(|paths| paths.bind_terms(terms_before, &catalogue))
            .collect::<Result<Vec<_>>>()?
            .concat();
        match terms.is_empty() {
            true => Ok(self),
            false => Self::compile(id, Profile { terms, ..Profile::clone(&self.profile) }, self.details, limits),
        }
    }
}

/// A member, whatever its kind.
pub trait AnyMember: Sync {
    fn profile(&self) -> &Profile;

    fn party(&self) -> &Party;

    /// Of all its expressions.
    fn paths(&self) -> Vec<&FieldPaths>;

    fn references(&self) -> Vec<EntryReference>;

    /// Holds it against the vocabularies that are seen, and gives its warnings. The member itself must be seen.
    fn validate(&self, seen: &VisibleRegistry<'_>) -> Result<Vec<String>>;

    /// One of the fields that it reads, which a schema names `before` and no longer does `after`.
    fn find_removed_field(&self, before: &VisibleRegistry<'_>, after: &VisibleRegistry<'_>) -> Option<String>;

    fn with_profile(&self, id: &Id, profile: Profile, limits: &Limits) -> Result<EntryContent>;

    fn encode(&self) -> serde_json::Result<Vec<u8>>;
}

impl<S: MemberDetails> AnyMember for Member<S> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn party(&self) -> &Party {
        &self.party
    }

    fn paths(&self) -> Vec<&FieldPaths> {
        self.party.constraint.iter().map(|constraint| &*constraint.paths).chain(S::paths(&self.plan)).collect()
    }

    fn references(&self) -> Vec<EntryReference> {
        let mut references = self.details.references();
        let mut name = |field, ids: &mut dyn Iterator<Item = &Id>| {
            references.extend(EntryReference::each(field, Kind::Vocabulary, ReferenceRule::Exists, ids));
        };
        name("vocabulary", &mut self.details.vocabulary().into_iter());
        name("properties", &mut self.profile.properties.iter().map(|(id, _)| id));
        name("constraint", &mut self.party.properties_read.iter());
        name("filter", &mut self.profile.terms.iter().map(|term| &term.vocabulary));
        references.extend(EntryReference::each(
            "notify",
            Kind::Consumer,
            ReferenceRule::SameOwner,
            &self.profile.notify,
        ));
        references
    }

    fn validate(&self, seen: &VisibleRegistry<'_>) -> Result<Vec<String>> {
        if let Some(id) = self.details.vocabulary().filter(|id| seen.is_visible(Kind::Vocabulary, id)) {
            seen.vocabulary_of_kind(id, VocabularyKind::Data).map_err(|error| error.in_field("vocabulary"))?;
        }
        for (id, record) in self.profile.properties.iter().filter(|(id, _)| seen.is_visible(Kind::Vocabulary, id)) {
            let vocabulary = seen.vocabulary_of_kind(id, VocabularyKind::Property);
            let accepted = vocabulary
                .and_then(|vocabulary| vocabulary.with_validator(|accept| accept(Row::from_json(record.value())?)));
            accepted.map_err(|error| error.in_field(&format!("properties.{id}")))?;
        }
        let is_gone =
            |term: &&BoundTerm| seen.vocabulary(&term.vocabulary).is_some_and(|it| it.spec.shape_of(term).is_none());
        if let Some(BoundTerm { path, name, .. }) = self.profile.terms.iter().find(is_gone) {
            return Err(Error::invalid(format!("`{path}` has no term '{name}'")));
        }
        let of_constraint = self.party.constraint.as_ref().map(|constraint| constraint.check(seen)).transpose();
        let of_constraint = of_constraint.map_err(|error| error.in_field("constraint"))?.unwrap_or_default();
        Ok([self.details.validate(&self.plan, seen)?, of_constraint].concat())
    }

    fn find_removed_field(&self, before: &VisibleRegistry<'_>, after: &VisibleRegistry<'_>) -> Option<String> {
        let old = CatalogueWithDefault(before, self.details.assumed(before));
        let new = CatalogueWithDefault(after, self.details.assumed(after));
        let of_paths = self.paths().into_iter().find_map(|paths| paths.removed_field(&old, &new));
        of_paths.or_else(|| self.details.find_removed_field(&self.plan, before, after))
    }

    fn with_profile(&self, id: &Id, profile: Profile, limits: &Limits) -> Result<EntryContent> {
        Self::compile(id, profile, self.details.clone(), limits).map(S::into_content)
    }

    fn encode(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&Stored {
            profile: Some(&self.profile).filter(|profile| !profile.is_empty()),
            details: &self.details,
        })
    }
}

#[derive(Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<P, S> {
    profile: P,
    details: S,
}

pub(super) fn decode<S: MemberDetails>(id: &Id, bytes: &[u8], limits: &Limits) -> Result<EntryContent> {
    let Stored::<Option<Profile>, S> { profile, details } = serde_json::from_slice(bytes).map_err(Error::internal)?;
    Member::compile(id, profile.unwrap_or_default(), details, limits).map(S::into_content)
}

macro_rules! without_expressions {
    ($($kind:ident in $shelf:ident),*) => {$(
        impl MemberDetails for $kind {
            const KIND: Kind = Kind::$kind;
            type Plan = ();

            fn table(snapshot: &Snapshot) -> &EntryTable<Member<Self>> {
                &snapshot.$shelf
            }

            fn into_content(member: Member<Self>) -> EntryContent {
                EntryContent::$kind(member)
            }

            fn plan(&self, _: ParseContext<'_>) -> Result<()> {
                Ok(())
            }
        }
    )*};
}

without_expressions!(Publisher in publishers, Subscriber in subscribers, Consumer in consumers);
