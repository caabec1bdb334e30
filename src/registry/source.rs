//! Data sources: the doors through which events are published.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::form::{Admission, Reading};
use super::{Form, Registry};
use crate::model::{Entry, Id, Kind, Owner, Result, Source};
use crate::routing::{Item, Shelf, Snapshot};

/// A stream of events. Only its owner publishes through it.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = DataSource)]
pub struct SourceForm {
    #[schema(read_only)]
    id: Option<Id>,
    /// Its creator, unless `admin` names another.
    owner: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

impl Form for SourceForm {
    const KIND: Kind = Kind::Source;
    const UNSUPPORTED: &[&str] = &[
        "location",
        "label",
        "properties",
        "constraint",
        "notify",
        "publisher",
        "vocabulary",
        "key",
        "records",
        "derive",
        "replaces",
        "offer",
    ];

    type Spec = Source;
    type Prepared = Source;

    fn shelf(snapshot: &Snapshot) -> &Shelf<Source> {
        &snapshot.sources
    }

    fn identity(&self) -> (Option<&Id>, Option<&Owner>) {
        (self.id.as_ref(), self.owner.as_ref())
    }

    async fn prepare(self, _: &Registry) -> Result<Source> {
        Ok(Source { name: self.name, description: self.description })
    }

    fn admit(source: Source, _: &Admission<'_, Source>) -> Result<Item> {
        Ok(Item::Source(source))
    }

    fn show(Entry { stamp, spec }: &Entry<Source>, _: &Reading<'_>) -> Self {
        let Source { name, description } = spec.clone();
        Self { id: Some(stamp.id.clone()), owner: Some(stamp.owner.clone()), name, description }
    }
}
