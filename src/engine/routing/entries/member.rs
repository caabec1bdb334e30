//! Members: the entries that take part in routes. They are publishers, sources, subscribers, consumers and
//! subscriptions.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::reference::{EntryReference, ReferenceRule};
use super::registry_view::RegistryView;
use crate::engine::filter::{
    CatalogueWithDefault, FieldPaths, Filter, ParseContext, PartyRecord, PathRoot, bind_names,
};
use crate::engine::formats::records::Row;
use crate::model::collections::{Interner, hash};
use crate::model::{
    BoundTerm, Consumer, Entry, EntryMetadata, Error, Id, Kind, Limits, Profile, PropertyVocabularies, Publisher,
    Result, Source, Subscriber, Subscription, VocabularyKind,
};

/// The part of a member that is specific to its kind, as opposed to the [`Profile`] that all members have.
///
/// The model's types, such as [`Source`], implement it to say how they are compiled and validated.
pub trait MemberDetails: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    /// The compiled form of this kind's expressions.
    type Plan: Send + Sync;

    /// Compiles the expressions.
    fn plan(&self, context: ParseContext<'_>) -> Result<Self::Plan>;

    /// The vocabulary by which the member's expressions read an event.
    fn vocabulary(&self) -> Option<&Id> {
        None
    }

    /// The vocabulary to assume if the member names none: the one that all the events it can see will have.
    fn default_vocabulary<'a>(&self, _: &'a dyn RegistryView) -> Option<&'a Id> {
        None
    }

    /// Whether the member names a field of the event outside its expressions, as a source's `key` does.
    fn names_a_field(&self) -> bool {
        false
    }

    /// The sources whose current records the member reads.
    fn joined_sources(&self) -> BTreeSet<Id> {
        BTreeSet::new()
    }

    /// The vocabularies whose fields the member names outside its filters: in a SPARQL query, or by `deliver_as`.
    fn vocabularies_in_query(&self) -> BTreeSet<Id> {
        BTreeSet::new()
    }

    /// Finds a field that the member names outside its filters, and that a vocabulary has in `before` but not in
    /// `after`.
    fn find_removed_field(
        &self,
        _: &Self::Plan,
        _before: &dyn RegistryView,
        _after: &dyn RegistryView,
    ) -> Option<String> {
        None
    }

    /// The other entries that these details name.
    fn references(&self) -> Vec<EntryReference> {
        Vec::new()
    }

    /// The field paths that each of the plan's expressions reads.
    fn paths(_: &Self::Plan) -> Vec<&FieldPaths> {
        Vec::new()
    }

    /// Checks the plan against the vocabularies, and returns its warnings.
    fn validate(&self, _: &Self::Plan, _: &dyn RegistryView) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// A compiled publisher, source, subscriber, consumer or subscription. It dereferences to its `details`.
pub struct Member<S: MemberDetails> {
    pub profile: Arc<Profile>,
    pub details: S,
    pub party: Arc<Party>,
    pub plan: Arc<S::Plan>,
}

/// A compiled source with its metadata.
pub type SourceEntry = Entry<Member<Source>>;

/// A compiled consumer with its metadata.
pub type ConsumerEntry = Entry<Member<Consumer>>;

/// A compiled subscription with its metadata.
pub type SubscriptionEntry = Entry<Member<Subscription>>;

/// A member's compiled profile: what other members' constraints can read of it, and its own constraint.
#[derive(Default)]
pub struct Party {
    /// The member as a record that expressions can read.
    pub facts: PartyRecord,
    pub constraint: Option<Box<Filter>>,
    /// The property vocabularies that any of the member's expressions reads.
    pub properties_read: Box<[Id]>,
    /// The data vocabularies whose fields the member names.
    pub fields_read: Box<[Id]>,
    /// The sources that the member joins.
    pub sources_read: Box<[Id]>,
}

impl Party {
    fn all_read(&self) -> [&[Id]; 3] {
        [&self.properties_read, &self.fields_read, &self.sources_read]
    }

    /// Interns the party, so that all equal ones share one allocation. It must have no facts and no constraint.
    fn shared(self) -> Arc<Self> {
        static PARTIES: Interner<Party> = Interner::new();
        let is_like = |one: &Self, other: &Self| one.all_read() == other.all_read();
        PARTIES.intern_by(hash(self.all_read()), self.into(), is_like)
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
    /// Parses the member's constraint and its other expressions.
    pub fn compile(id: &Id, profile: Profile, details: S, limits: &Limits) -> Result<Self> {
        let names = profile.names.iter().cloned().collect();
        let context =
            ParseContext { vocabulary: details.vocabulary(), names: &names, terms: &profile.terms, joins: &[], limits };
        let constraint = profile.constraint.as_deref().map(|text| Filter::parse(text, context));
        // No expression reads a subscription's own facts, so they are not built for one with an empty profile.
        let facts = (S::KIND != Kind::Subscription || !profile.is_empty())
            .then(|| PartyRecord::new(id, &profile))
            .transpose()?;
        let constraint = constraint.transpose().map_err(|error| error.in_field("constraint"))?.map(Box::new);
        let plan = details.plan(context)?;
        let paths: Vec<_> = constraint.iter().map(|constraint| &*constraint.paths).chain(S::paths(&plan)).collect();
        let properties_read: BTreeSet<_> = paths.iter().flat_map(|paths| paths.property_vocabularies()).collect();
        let names_a_field = details.names_a_field() || paths.iter().any(|paths| paths.mentions(PathRoot::Event));
        let of_fields = details.vocabulary().filter(|_| names_a_field).cloned();
        let of_terms = profile.terms.iter().map(|term| term.vocabulary.clone());
        let fields_read = of_fields.into_iter().chain(details.vocabularies_in_query()).chain(of_terms).collect();
        let is_bare = facts.is_none();
        let properties_read = properties_read.into_iter().collect();
        let sources_read = details.joined_sources().into_iter().collect();
        let party = Party { facts: facts.unwrap_or_default(), constraint, properties_read, fields_read, sources_read };
        Ok(Self {
            party: if is_bare { party.shared() } else { party.into() },
            plan: plan.into(),
            profile: profile.shared(),
            details,
        })
    }

    /// Finds the vocabulary of each property and term that the member's expressions name, stores that in the profile,
    /// and compiles the member again. A choice in the `earlier` profile is kept as long as it still fits.
    pub fn resolve_names(
        mut self,
        id: &Id,
        earlier: Option<&Profile>,
        registry: &dyn RegistryView,
        limits: &Limits,
    ) -> Result<Self> {
        let names_before: PropertyVocabularies =
            earlier.iter().flat_map(|earlier| earlier.names.iter().cloned()).collect();
        if let Some(constraint) = &self.party.constraint {
            bind_names([&*constraint.paths].into_iter(), &names_before, registry)
                .map_err(|error| error.in_field("constraint"))?;
        }
        let names = bind_names(self.paths().into_iter(), &names_before, registry)?;
        if !names.is_empty() {
            let profile = Profile { names: names.into_iter().collect(), ..Profile::clone(&self.profile) };
            self = Self::compile(id, profile, self.details, limits)?;
        }
        let terms_before = earlier.map_or(&[][..], |it| &it.terms);
        let catalogue = CatalogueWithDefault(registry, self.details.default_vocabulary(registry));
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

/// A [`Member`] of any kind, as a trait object.
pub trait AnyMember: Sync {
    fn profile(&self) -> &Profile;

    fn party(&self) -> &Party;

    /// The field paths that each of its expressions reads, the constraint included.
    fn paths(&self) -> Vec<&FieldPaths>;

    fn uses_taxonomy(&self) -> bool {
        self.paths().iter().any(|paths| paths.uses_taxonomy())
    }

    /// The other entries that it names.
    fn references(&self) -> Vec<EntryReference>;

    /// Checks the member against the visible vocabularies, and returns its warnings. The member itself must be visible
    /// in `registry`.
    fn validate(&self, registry: &dyn RegistryView) -> Result<Vec<String>>;

    /// Finds a field that the member reads, and that a vocabulary has in `before` but not in `after`.
    fn find_removed_field(&self, before: &dyn RegistryView, after: &dyn RegistryView) -> Option<String>;

    /// The member as it is stored.
    fn encode(&self) -> serde_json::Result<Vec<u8>>;
}

/// An entry's metadata, and its member as a trait object.
pub fn as_any_member<S: MemberDetails>(entry: &Entry<Member<S>>) -> (&EntryMetadata, &dyn AnyMember) {
    (&entry.meta, &entry.spec)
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

    fn validate(&self, registry: &dyn RegistryView) -> Result<Vec<String>> {
        if let Some(id) = self.details.vocabulary().filter(|id| registry.is_visible(Kind::Vocabulary, id)) {
            registry.vocabulary_of_kind(id, VocabularyKind::Data).map_err(|error| error.in_field("vocabulary"))?;
        }
        for (id, record) in self.profile.properties.iter().filter(|(id, _)| registry.is_visible(Kind::Vocabulary, id)) {
            let vocabulary = registry.vocabulary_of_kind(id, VocabularyKind::Property);
            let accepted = vocabulary
                .and_then(|vocabulary| vocabulary.with_validator(|accept| accept(Row::from_json(record.value())?)));
            accepted.map_err(|error| error.in_field(&format!("properties.{id}")))?;
        }
        let is_gone = |term: &&BoundTerm| {
            registry.vocabulary(&term.vocabulary).is_some_and(|it| it.spec.shape_of(term).is_none())
        };
        if let Some(BoundTerm { path, name, .. }) = self.profile.terms.iter().find(is_gone) {
            return Err(Error::invalid(format!("`{path}` has no term '{name}'")));
        }
        let of_constraint = self.party.constraint.as_ref().map(|constraint| constraint.check(registry)).transpose();
        let of_constraint = of_constraint.map_err(|error| error.in_field("constraint"))?.unwrap_or_default();
        Ok([self.details.validate(&self.plan, registry)?, of_constraint].concat())
    }

    fn find_removed_field(&self, before: &dyn RegistryView, after: &dyn RegistryView) -> Option<String> {
        let old = CatalogueWithDefault(before, self.details.default_vocabulary(before));
        let new = CatalogueWithDefault(after, self.details.default_vocabulary(after));
        let of_paths = self.paths().into_iter().find_map(|paths| paths.removed_field(&old, &new));
        of_paths.or_else(|| self.details.find_removed_field(&self.plan, before, after))
    }

    fn encode(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&Stored {
            profile: Some(&self.profile).filter(|profile| !profile.is_empty()),
            details: &self.details,
        })
    }
}

/// The JSON form in which a member is stored.
#[derive(Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<P, S> {
    profile: P,
    details: S,
}

/// Compiles a member from its stored form.
pub(super) fn decode_member<S: MemberDetails>(id: &Id, bytes: &[u8], limits: &Limits) -> Result<Member<S>> {
    let Stored::<Option<Profile>, S> { profile, details } = serde_json::from_slice(bytes).map_err(Error::internal)?;
    Member::compile(id, profile.unwrap_or_default(), details, limits)
}

/// Implements [`MemberDetails`] for the kinds whose only expression is the profile's constraint.
macro_rules! without_expressions {
    ($($kind:ident),*) => {$(
        impl MemberDetails for $kind {
            const KIND: Kind = Kind::$kind;
            type Plan = ();

            fn plan(&self, _: ParseContext<'_>) -> Result<()> {
                Ok(())
            }
        }
    )*};
}

without_expressions!(Publisher, Subscriber);

impl MemberDetails for Consumer {
    const KIND: Kind = Kind::Consumer;
    type Plan = ();

    fn plan(&self, _: ParseContext<'_>) -> Result<()> {
        Ok(())
    }

    fn references(&self) -> Vec<EntryReference> {
        let connection = self.output_topic().map(|(connection, _)| connection);
        EntryReference::each("endpoint.connection", Kind::Connection, ReferenceRule::Exists, connection).collect()
    }
}
