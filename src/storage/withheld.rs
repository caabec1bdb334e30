//! Reading a queue past the notifications that are held back from its reader.
//!
//! Nothing marks them, as the answer depends on the token and changes with the registry. They stay where they are,
//! and a read that meets one asks for one row of each class, judges those, and leaves the refused classes out.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Row};

use super::extras::EventExtras;
use super::queues::notification_id;
use super::sql::{Columns, Value, listed, query, read_for, values};
use crate::engine::access::Cleared;
use crate::engine::routing::{Journal, ReleaseCheck, ReviewVerdict};
use crate::model::{AccessAttributes, Error, Key, Label, Notification, NotificationId, Payloads, Position, Result};

/// The columns that [`read_attributes`] needs, of notifications `n` and their events `e`.
macro_rules! attributes {
    () => {
        "n.class, n.label, n.term_label, n.barred, n.subscription, n.subscription_key, n.sender, e.kind, e.source, e.vocabulary, e.extras"
    };
}
pub(super) use attributes;

pub(super) fn read_attributes(row: &AnyRow) -> Result<AccessAttributes> {
    let key: Option<i64> = row.try_get("subscription_key")?;
    Ok(AccessAttributes {
        label: row.label()?,
        term_label: Label::from_json(row.try_get::<Option<&str>, _>("term_label")?.unwrap_or("{}"))
            .map_err(Error::internal)?,
        is_barred: row.flag("barred")?,
        kind: row.parsed("kind")?,
        source: row.parsed("source")?,
        vocabulary: row.parsed_if_any("vocabulary")?,
        lineage: EventExtras::read(row)?.lineage,
        subscription: row.parsed_if_any("subscription")?.zip(key.map(Key)),
        sender: row.parsed("sender")?,
    })
}

static KEYED: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Equal only for equal bearings. It is keyed, so that nobody can aim at another's class and have that held back.
pub(super) fn class_of(notification: &Notification, event: Position, journal: &Journal) -> i64 {
    let origin = journal.origin_digest(event).ok_or(event);
    let subscription = notification.subscription.as_ref().map(|(_, key)| key);
    (KEYED.hash_one((notification.label.json(), subscription, &notification.sender, origin)) >> 1).cast_signed()
}

/// That of a notification to which a review has given another verdict.
pub(super) fn class_after(class: i64, verdict: &ReviewVerdict) -> i64 {
    (KEYED.hash_one((class, verdict.term_label.json(), verdict.is_barred)) >> 1).cast_signed()
}

/// Leaves out of its statements the classes that it has found to be held back.
pub(super) struct Sieve<'a> {
    release: ReleaseCheck<'a>,
    /// Finds one row of each class.
    classes: &'static str,
    withheld: BTreeSet<i64>,
}

macro_rules! classes {
    ($failed:literal) => {
        concat!(
            "SELECT ",
            attributes!(),
            " FROM notifications n JOIN events e ON e.position = n.event WHERE n.position IN (
                SELECT MIN(position) FROM notifications WHERE consumer = $1 AND failed ",
            $failed,
            " GROUP BY class)"
        )
    };
}

impl<'a> Sieve<'a> {
    pub fn of_queue(release: ReleaseCheck<'a>) -> Self {
        Self { release, classes: classes!("IS NULL"), withheld: BTreeSet::new() }
    }

    pub fn of_dead_letters(release: ReleaseCheck<'a>) -> Self {
        Self { release, classes: classes!("IS NOT NULL"), withheld: BTreeSet::new() }
    }

    pub fn wants_payloads_inline(&self) -> bool {
        let consumer = self.release.snapshot.consumers.by_key(self.consumer());
        consumer.is_some_and(|entry| entry.spec.options().payloads == Payloads::Inline)
    }

    pub fn consumer(&self) -> Key {
        self.release.consumer.key
    }

    /// `sql`, with `{released}` standing for a condition on `n`.
    pub fn statement(&self, sql: &str, parameters: &[Value]) -> Query<'static, Any, AnyArguments> {
        let classes: Vec<_> = self.withheld.iter().map(i64::to_string).collect();
        let condition =
            if classes.is_empty() { String::new() } else { format!("AND n.class NOT IN ({})", classes.join(", ")) };
        query(AssertSqlSafe(sql.replace("{released}", &condition)), parameters.to_vec()).persistent(classes.is_empty())
    }

    pub async fn find_withheld(&mut self, connection: &mut AnyConnection) -> Result<()> {
        for row in query(self.classes, values![self.consumer()]).fetch_all(connection).await? {
            if self.release.clear(read_attributes(&row)?).is_none() {
                self.withheld.insert(row.integer("class")?);
            }
        }
        Ok(())
    }

    /// What `sql` would give if the queue had only what may be released.
    pub async fn read<T: AsMut<AccessAttributes>>(
        &mut self,
        connection: &mut AnyConnection,
        sql: &str,
        parameters: &[Value],
        read: fn(&AnyRow) -> Result<T>,
    ) -> Result<Vec<Cleared<T>>> {
        loop {
            let mut released = Vec::new();
            let known = self.withheld.len();
            for row in self.statement(sql, parameters).fetch_all(&mut *connection).await? {
                match self.release.clear(read(&row)?) {
                    Some(item) => released.push(item),
                    None => _ = self.withheld.insert(row.integer("class")?),
                }
            }
            if self.withheld.len() == known {
                return Ok(released);
            }
            self.find_withheld(connection).await?;
        }
    }

    /// The positions of those of the notifications that are the consumer's, and may be released.
    pub async fn among(&self, connection: &mut AnyConnection, ids: &[NotificationId]) -> Result<Vec<Position>> {
        let sql = concat!(
            "SELECT n.position, e.id AS event, ",
            attributes!(),
            " FROM notifications n JOIN events e ON e.position = n.event WHERE n.consumer = $1 AND n.position IN"
        );
        let list = listed(ids.iter().map(|id| id.position));
        let read = |row: &AnyRow| Ok((notification_id(row)?, read_attributes(row)?));
        let found = read_for(connection, sql, &values![self.consumer()], list, read).await?;
        let named: hashbrown::HashSet<_> = ids.iter().map(|id| (id.position, &id.event)).collect();
        let released = found.into_iter().filter_map(|(id, attributes)| self.release.clear(attributes).map(|_| id));
        Ok(released.filter(|id| named.contains(&(id.position, &id.event))).map(|id| id.position).collect())
    }
}
