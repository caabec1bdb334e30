//! Counting and skipping the chunks of long queues without reading them.
//!
//! Whether a notification may be seen depends only on its access attributes, and a queue has few distinct ones. A chunk's
//! *class* is a digest of those that occur in it. So what holds for all entries of one chunk holds for all entries of
//! every chunk of that class, and one chunk of each class can stand for the rest.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use hashbrown::{HashMap, HashSet};

use super::entry::{QueueEntry, unpack_entries};
use crate::model::{AccessAttributes, Fingerprint, Key, Position, Result, Timestamp};
use crate::storage::backend::{Connection, Query, Row, in_list, query, values, visit_batched};

/// A lane with more classes is read chunk by chunk.
const MAX_CLASSES: usize = 256;

/// The class of a chunk. It also tells replayed dead letters apart, which a bound on the backlog does not count.
pub(super) fn class_of(entries: &[QueueEntry]) -> i64 {
    let mut distinct = Vec::new();
    for entry in entries {
        let kind = (&entry.attributes, entry.progress.is_replayed);
        if !distinct.iter().rev().any(|known| *known == kind) {
            distinct.push(kind);
        }
    }
    let digest = |(attributes, is_replayed): (&AccessAttributes, bool)| {
        let AccessAttributes {
            label,
            term_label,
            is_barred,
            kind,
            source,
            vocabulary,
            origins,
            subscription,
            sending_owner,
        } = attributes;
        let subscription = subscription.as_ref().map(|(id, key)| (id, key.0));
        let texts = [label.json(), term_label.json(), kind.name(), sending_owner.as_str()];
        Fingerprint::of_json(&(texts, source, vocabulary, origins, subscription, is_barred, is_replayed))
    };
    Fingerprint::of_set(&distinct.into_iter().map(digest).collect::<BTreeSet<_>>()).0.cast_signed()
}

/// Where a scan of one lane can go on.
pub(super) enum Skip {
    To(Position),
    /// The rest of the lane has only the classes that are to be skipped.
    Lane,
    /// The lane has too many classes to tell.
    Unknown,
}

/// Finds the first chunk after a position whose class is not among `skipped`, with a look-up for each class of the lane.
pub(super) async fn skip_classes(
    connection: &mut Connection,
    (consumer, lane): (Key, i64),
    after: Position,
    skipped: &HashSet<i64>,
) -> Result<Skip> {
    let sql = "WITH RECURSIVE classes (class) AS (
            SELECT (SELECT class FROM chunks WHERE consumer = $1 AND lane = $2 ORDER BY class LIMIT 1)
            UNION ALL SELECT (SELECT c.class FROM chunks c WHERE consumer = $1 AND lane = $2 AND c.class > classes.class
                ORDER BY c.class LIMIT 1) FROM classes WHERE classes.class IS NOT NULL)
        SELECT class, (SELECT position FROM chunks c WHERE consumer = $1 AND lane = $2
                AND (c.class, position) > (classes.class, $3) AND c.class <= classes.class ORDER BY c.class, position LIMIT 1) AS position
        FROM classes WHERE class IS NOT NULL LIMIT $4";
    let rows = query(sql, values![consumer, lane, after, MAX_CLASSES]).fetch_all(connection).await?;
    if rows.len() == MAX_CLASSES {
        return Ok(Skip::Unknown);
    }
    let mut next = None;
    for row in rows {
        if !skipped.contains(&row.integer("class")?) {
            next = next.into_iter().chain(row.optional_integer("position")?).min();
        }
    }
    Ok(next.map_or(Skip::Lane, |position| Skip::To(Position(position))))
}

/// Some entries that a count need not tell apart.
pub(super) struct Group<'a> {
    /// One of them.
    pub sample: &'a QueueEntry,
    pub count: u64,
    /// When the first was queued.
    pub oldest: Timestamp,
}

impl<'a> Group<'a> {
    pub fn of(entry: &'a QueueEntry) -> Self {
        Self { sample: entry, count: 1, oldest: entry.queued }
    }
}

fn entries_of(row: &Row) -> Result<Vec<QueueEntry>> {
    unpack_entries(row.bytes("entries")?, row.position("position")?)
}

/// Passes `add` the entries of one queue, or of all, that have not expired by `time`. The entries of a group are in the
/// same lane of the same queue, and have the same `key`, which must depend only on what makes a class.
///
/// The connection must see the queues as they are at one moment.
pub(super) async fn visit_groups<K: PartialEq>(
    connection: &mut Connection,
    consumer: Option<Key>,
    time: Timestamp,
    key: impl Fn(&QueueEntry) -> K,
    mut add: impl FnMut(Group<'_>),
) -> Result<()> {
    let (first, last) = consumer.map_or((Key(0), Key(i64::MAX)), |consumer| (consumer, consumer));
    let sql = "SELECT consumer, lane, class, MIN(position) AS sample, COUNT(*) AS chunks, CAST(SUM(count) AS BIGINT) AS count,
            MIN(first_queued) AS oldest
        FROM chunks WHERE consumer >= $1 AND consumer <= $2 AND (first_expiry IS NULL OR first_expiry + 0 > $3)
        GROUP BY consumer, lane, class";
    let classes = query(sql, values![first, last, time]).fetch_all(&mut *connection).await?;
    let classes: HashMap<_, _> = classes.iter().map(|row| Ok((row.position("sample")?, row))).collect::<Result<_>>()?;

    let sql =
        "SELECT position, entries FROM chunks WHERE first_expiry <= $3 AND consumer + 0 >= $1 AND consumer + 0 <= $2";
    let mut one_by_one: Vec<Query> = vec![query(sql, values![first, last, time])];
    let add_class = |row: &Row| {
        let entries = entries_of(row)?;
        let (Some(class), Some((sample, others))) = (classes.get(&row.position("position")?), entries.split_first())
        else {
            return Ok(ControlFlow::Continue(()));
        };
        let of_sample = key(sample);
        if others.iter().all(|other| key(other) == of_sample) {
            add(Group { sample, count: class.amount("count")?, oldest: class.time("oldest")? });
        } else if class.integer("chunks")? == 1 {
            entries.iter().map(Group::of).for_each(&mut add);
        } else {
            let sql = "SELECT position, entries FROM chunks
                WHERE consumer = $1 AND lane = $2 AND class = $3 AND (first_expiry IS NULL OR first_expiry + 0 > $4)";
            one_by_one.push(query(
                sql,
                values![class.key("consumer")?, class.integer("lane")?, class.integer("class")?, time],
            ));
        }
        Ok(ControlFlow::Continue(()))
    };
    let samples = in_list(classes.keys().copied());
    visit_batched(connection, "SELECT position, entries FROM chunks WHERE position IN", &[], samples, add_class)
        .await?;

    for select in one_by_one {
        let add_entries = |row: &Row| {
            entries_of(row)?.iter().filter(|entry| !entry.has_expired(time)).map(Group::of).for_each(&mut add);
            Ok(ControlFlow::Continue(()))
        };
        let _ = select.visit(connection, add_entries).await?;
    }
    Ok(())
}
