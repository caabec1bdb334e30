//! Entries that take part in routes, compiled: publishers, sources, subscribers, consumers and subscriptions.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Item, Need, Reference, Seen, Shelf, Snapshot};
use crate::engine::filter::{Assuming, Catalogue, Facts, Filter, Paths, Root, Scope, bind_names};
use crate::engine::formats::records::Row;
use crate::model::collections::{Pool, hash};
use crate::model::{
    BoundTerm, Consumer, Error, Id, Kind, Limits, Names, Profile, Publisher, Result, Subscriber, VocabularyKind,
};

/// What one kind of member has beside its [`Profile`].
pub trait Details: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    /// Its expressions, compiled.
    type Plan: Send + Sync;

    fn shelf(snapshot: &Snapshot) -> &Shelf<Member<Self>>;

    fn item(member: Member<Self>) -> Item;

    fn plan(&self, scope: Scope<'_>) -> Result<Self::Plan>;

    /// The vocabulary by which its expressions read the event.
    fn vocabulary(&self) -> Option<&Id> {
        None
    }

    /// The vocabulary of all the events that it will see, where it names none itself.
    fn assumed<'a>(&self, _: &Seen<'a>) -> Option<&'a Id> {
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
    fn field_lost(&self, _: &Self::Plan, _before: &Seen<'_>, _after: &Seen<'_>) -> Option<String> {
        None
    }

    fn references(&self) -> Vec<Reference> {
        Vec::new()
    }

    fn paths(_: &Self::Plan) -> Vec<&Paths> {
        Vec::new()
    }

    /// Holds the plan against the vocabularies, and gives its warnings.
    fn check(&self, _: &Self::Plan, _: &Seen<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

pub struct Member<S: Details> {
    pub profile: Arc<Profile>,
    pub details: S,
    pub party: Arc<Party>,
    pub plan: Arc<S::Plan>,
}

/// What others' constraints see of a member, and its own.
#[derive(Default)]
pub struct Party {
    pub facts: Facts,
    pub constraint: Option<Box<Filter>>,
    /// The property vocabularies that any of its expressions reads.
    pub properties_read: Box<[Id]>,
    /// The data vocabularies whose fields it names.
    pub fields_read: Box<[Id]>,
}

impl Party {
    /// The one value for all that are like it. It must have no facts and no constraint.
    fn shared(self) -> Arc<Self> {
        static PARTIES: Pool<Party> = Pool::new();
        let is_like = |one: &Self, other: &Self| {
            (&one.properties_read, &one.fields_read) == (&other.properties_read, &other.fields_read)
        };
        PARTIES.share_by(hash((&self.properties_read, &self.fields_read)), self.into(), is_like)
    }
}

impl<S: Details> Clone for Member<S> {
    fn clone(&self) -> Self {
        Self {
            profile: Arc::clone(&self.profile),
            details: self.details.clone(),
            party: Arc::clone(&self.party),
            plan: Arc::clone(&self.plan),
        }
    }
}

impl<S: Details> Deref for Member<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.details
    }
}

impl<S: Details> Member<S> {
    pub fn compile(id: &Id, profile: Profile, details: S, limits: &Limits) -> Result<Self> {
        let names = profile.names.iter().cloned().collect();
        let scope = Scope { vocabulary: details.vocabulary(), names: &names, terms: &profile.terms, limits };
        let constraint = profile.constraint.as_deref().map(|text| Filter::parse(text, scope));
        // No expression reads a subscription's own facts, so one with no profile is spared them.
        let facts =
            (S::KIND != Kind::Subscription || !profile.is_empty()).then(|| Facts::of(id, &profile)).transpose()?;
        let constraint = constraint.transpose().map_err(|error| error.in_field("constraint"))?.map(Box::new);
        let plan = details.plan(scope)?;
        let paths: Vec<_> = constraint.iter().map(|constraint| &*constraint.paths).chain(S::paths(&plan)).collect();
        let properties_read: BTreeSet<_> = paths.iter().flat_map(|paths| paths.property_vocabularies()).collect();
        let names_a_field = details.names_a_field() || paths.iter().any(|paths| paths.mentions(Root::Event));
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
    pub fn bound(mut self, id: &Id, earlier: Option<&Profile>, seen: &Seen<'_>, limits: &Limits) -> Result<Self> {
        let names_before: Names = earlier.iter().flat_map(|earlier| earlier.names.iter().cloned()).collect();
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
        let catalogue = Assuming(seen, self.details.assumed(seen));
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
    fn paths(&self) -> Vec<&Paths>;

    fn references(&self) -> Vec<Reference>;

    /// Holds it against the vocabularies that are seen, and gives its warnings. The member itself must be seen.
    fn check(&self, seen: &Seen<'_>) -> Result<Vec<String>>;

    /// One of the fields that it reads, which a schema names `before` and no longer does `after`.
    fn field_lost(&self, before: &Seen<'_>, after: &Seen<'_>) -> Option<String>;

    fn with_profile(&self, id: &Id, profile: Profile, limits: &Limits) -> Result<Item>;

    fn encode(&self) -> serde_json::Result<Vec<u8>>;
}

impl<S: Details> AnyMember for Member<S> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn party(&self) -> &Party {
        &self.party
    }

    fn paths(&self) -> Vec<&Paths> {
        self.party.constraint.iter().map(|constraint| &*constraint.paths).chain(S::paths(&self.plan)).collect()
    }

    fn references(&self) -> Vec<Reference> {
        let mut references = self.details.references();
        let mut name = |field, ids: &mut dyn Iterator<Item = &Id>| {
            references.extend(Reference::each(field, Kind::Vocabulary, Need::Exists, ids));
        };
        name("vocabulary", &mut self.details.vocabulary().into_iter());
        name("properties", &mut self.profile.properties.iter().map(|(id, _)| id));
        name("constraint", &mut self.party.properties_read.iter());
        name("filter", &mut self.profile.terms.iter().map(|term| &term.vocabulary));
        references.extend(Reference::each("notify", Kind::Consumer, Need::Own, &self.profile.notify));
        references
    }

    fn check(&self, seen: &Seen<'_>) -> Result<Vec<String>> {
        if let Some(id) = self.details.vocabulary().filter(|id| seen.sees(Kind::Vocabulary, id)) {
            seen.vocabulary_of_kind(id, VocabularyKind::Data).map_err(|error| error.in_field("vocabulary"))?;
        }
        for (id, record) in self.profile.properties.iter().filter(|(id, _)| seen.sees(Kind::Vocabulary, id)) {
            let vocabulary = seen.vocabulary_of_kind(id, VocabularyKind::Property);
            let accepted =
                vocabulary.and_then(|vocabulary| vocabulary.accepting(|accept| accept(Row::of_json(record.value())?)));
            accepted.map_err(|error| error.in_field(&format!("properties.{id}")))?;
        }
        let is_gone =
            |term: &&BoundTerm| seen.vocabulary(&term.vocabulary).is_some_and(|it| it.spec.shape_of(term).is_none());
        if let Some(BoundTerm { path, name, .. }) = self.profile.terms.iter().find(is_gone) {
            return Err(Error::invalid(format!("`{path}` has no term '{name}'")));
        }
        let of_constraint = self.party.constraint.as_ref().map(|constraint| constraint.check(seen)).transpose();
        let of_constraint = of_constraint.map_err(|error| error.in_field("constraint"))?.unwrap_or_default();
        Ok([self.details.check(&self.plan, seen)?, of_constraint].concat())
    }

    fn field_lost(&self, before: &Seen<'_>, after: &Seen<'_>) -> Option<String> {
        let old = Assuming(before, self.details.assumed(before));
        let new = Assuming(after, self.details.assumed(after));
        let of_paths = self.paths().into_iter().find_map(|paths| paths.field_lost(&old, &new));
        of_paths.or_else(|| self.details.field_lost(&self.plan, before, after))
    }

    fn with_profile(&self, id: &Id, profile: Profile, limits: &Limits) -> Result<Item> {
        Self::compile(id, profile, self.details.clone(), limits).map(S::item)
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

pub(super) fn decode<S: Details>(id: &Id, bytes: &[u8], limits: &Limits) -> Result<Item> {
    let Stored::<Option<Profile>, S> { profile, details } = serde_json::from_slice(bytes).map_err(Error::internal)?;
    Member::compile(id, profile.unwrap_or_default(), details, limits).map(S::item)
}

macro_rules! without_expressions {
    ($($kind:ident in $shelf:ident),*) => {$(
        impl Details for $kind {
            const KIND: Kind = Kind::$kind;
            type Plan = ();

            fn shelf(snapshot: &Snapshot) -> &Shelf<Member<Self>> {
                &snapshot.$shelf
            }

            fn item(member: Member<Self>) -> Item {
                Item::$kind(member)
            }

            fn plan(&self, _: Scope<'_>) -> Result<()> {
                Ok(())
            }
        }
    )*};
}

without_expressions!(Publisher in publishers, Subscriber in subscribers, Consumer in consumers);
