//! Classes of notifications, which let a statement skip many rows that the broker has refused by one example.
//!
//! The notifications of a class have the same [`AccessAttributes`], so any reader may see either all of them or none.
//! A class is a hash of those attributes, and is stored in each row. Equal attributes may have several classes, for
//! example after a restart, which only costs one more example.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::engine::routing::{Journal, ReviewVerdict};
use crate::model::{AccessAttributes, Error, Key, Label, Notification, Position, Result};
use crate::storage::backend::{Query, Row, Value};
use crate::storage::events::EventExtras;

/// The hash has a random key, so that nobody can craft a notification in another's class and have that class withheld.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Names a set of notifications that have the same [`AccessAttributes`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClassId(pub(super) i64);

/// The classes that a statement is to skip.
pub type ClassSet = BTreeSet<ClassId>;

/// What was read of one notification, with its class.
pub struct Classified<T> {
    pub class: ClassId,
    pub item: T,
}

impl ClassId {
    fn hash_of(attributes: impl std::hash::Hash) -> Self {
        Self((HASHER.hash_one(attributes) >> 1).cast_signed())
    }

    /// The class of a new notification. If the journal does not know its event's origin, the event has a class of its
    /// own.
    pub(super) fn of(notification: &Notification, event: Position, journal: &Journal) -> Self {
        let origin = journal.origin_digest(event).ok_or(event);
        let subscription = notification.subscription.as_ref().map(|(_, key)| key);
        Self::hash_of((notification.label.json(), subscription, &notification.sending_owner, origin))
    }

    /// The class that a notification of this class moves to when a review changes its verdict.
    pub fn after_review(self, verdict: &ReviewVerdict) -> Self {
        Self::hash_of((self.0, verdict.term_label.json(), verdict.is_barred))
    }

    pub(super) fn decode(row: &Row) -> Result<Self> {
        row.integer("class").map(Self)
    }
}

/// The columns of `notifications n` and its `events e` that [`decode_attributes`] and [`ClassId::decode`] read.
macro_rules! attribute_columns {
    () => {
        "n.class, n.label, n.term_label, n.barred, n.subscription, n.subscription_key, n.sender, e.kind, e.source, e.vocabulary, e.extras"
    };
}
pub(super) use attribute_columns;

pub(super) fn decode_attributes(row: &Row) -> Result<AccessAttributes> {
    let term_label = row.optional_text("term_label")?.unwrap_or("{}");
    Ok(AccessAttributes {
        label: row.label()?,
        term_label: Label::from_json(term_label).map_err(Error::internal)?,
        is_barred: row.flag("barred")?,
        kind: row.parsed("kind")?,
        source: row.parsed("source")?,
        vocabulary: row.optional_parsed("vocabulary")?,
        lineage: EventExtras::decode(row, "extras")?.lineage,
        subscription: row.optional_parsed("subscription")?.zip(row.optional_integer("subscription_key")?.map(Key)),
        sending_owner: row.parsed("sender")?,
    })
}

/// Makes a query of `sql`, in which `{skip}` stands for a condition that `notifications n` is in none of the classes.
pub(super) fn query_skipping(
    sql: &'static str,
    skipped: &ClassSet,
    parameters: impl IntoIterator<Item = Value>,
) -> Query {
    if skipped.is_empty() {
        return Query::generated(sql.replace("{skip}", ""), parameters);
    }
    let classes: Vec<_> = skipped.iter().map(|class| class.0.to_string()).collect();
    let condition = format!("AND n.class NOT IN ({})", classes.join(", "));
    Query::generated(sql.replace("{skip}", &condition), parameters).uncached()
}
