//! What each kind of entry supplies, so that one set of use cases serves them all.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::transaction::Transaction;
use super::{Registry, Target};
use crate::engine::access::Principal;
use crate::engine::routing::{EntryContent, EntryTable, Snapshot, VisibleRegistry};
use crate::model::{Entry, EntryMetadata, Id, Kind, Limits, Marking, Owner, Position, Result};

/// What [`entry_form`] gives every form.
pub trait Identified {
    /// The `id` and `owner` that the form states.
    fn identity(&self) -> (Option<&Id>, Option<&Owner>);
}

/// Defines a form with the fields that every entry has, and then its own. Serde could not refuse unknown fields of a flattened one.
macro_rules! entry_form {
    ($(#[$attribute:meta])* $name:ident { $($own:tt)* }) => {
        #[derive(Clone, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$attribute])*
        pub struct $name {
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schema(read_only)]
            id: Option<$crate::model::Id>,
            /// Its creator, unless `admin` names another.
            #[serde(skip_serializing_if = "Option::is_none")]
            owner: Option<$crate::model::Owner>,
            #[serde(skip_serializing_if = "Option::is_none")]
            name: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            description: Option<String>,
            $($own)*
        }

        impl $crate::broker::registry::form::Identified for $name {
            fn identity(&self) -> (Option<&$crate::model::Id>, Option<&$crate::model::Owner>) {
                (self.id.as_ref(), self.owner.as_ref())
            }
        }
    };
}
pub(super) use entry_form;

/// An entry as callers write it and read it. What is read can be written back.
pub trait Form: Identified + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    type Spec: Send + Sync;

    fn shelf(snapshot: &Snapshot) -> &EntryTable<Self::Spec>;

    /// The `name` of an entry, which a search looks in.
    fn name(spec: &Self::Spec) -> Option<&str>;

    /// The `label` that the form states.
    fn label(&self) -> Option<&Marking>;

    /// Checks what only the world outside can say.
    fn screen(&self, _: &Registry) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Checks the form against the vocabularies, and compiles it. Runs outside the log's lock, and
    /// again if they or the entry change meanwhile.
    fn build(self, draft: &Draft<'_, Self::Spec>) -> Result<EntryContent>;

    /// Sees to what else the entry bears on, once it is written in the transaction.
    fn follow_up(_: &mut Transaction<'_>, _: &Target) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    fn show(entry: &Entry<Self::Spec>, reading: &Reading<'_>) -> Self;

    /// Adds to what is shown what only the database knows.
    fn complete(_: &mut [Self], _: &Registry, _: &Principal, _: &Snapshot) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

pub struct Draft<'a, T> {
    pub caller: &'a Principal,
    pub id: &'a Id,
    /// What it replaces.
    pub previous: Option<&'a Entry<T>>,
    /// The registry as the entry's owner sees it.
    pub seen: VisibleRegistry<'a>,
    pub limits: &'a Limits,
}

pub struct Reading<'a> {
    pub reader: &'a Principal,
    pub seen: VisibleRegistry<'a>,
    /// The reader has just created the entry.
    pub is_creator: bool,
}

/// The answer to a change of an entry.
#[derive(Serialize)]
#[serde(untagged)]
pub enum EntryView<F> {
    Whole(F),
    /// The caller may change it, but does not pass its label.
    Withheld {
        id: Id,
        owner: Owner,
        warnings: [String; 1],
    },
}

/// A resource, with where in the log it last changed.
pub struct Versioned<T> {
    pub value: T,
    pub id: Id,
    pub version: Position,
    pub is_new: bool,
}

impl<T> Versioned<T> {
    pub(super) fn new(value: T, meta: &EntryMetadata, is_new: bool) -> Self {
        Self { value, id: meta.id.clone(), version: meta.position, is_new }
    }
}
