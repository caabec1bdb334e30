//! The reviews of queues: noting that they are due, and carrying them out before a queue is read.
//!
//! A change of the registry commits with a row for each queue that it bears on. Whoever reads a queue with a snapshot that has
//! the change therefore finds that row, and first writes a [`ReviewVerdict`] to each notification concerned. The work holds no lock
//! on the log, and is not lost if it is cut short. A verdict is never replaced by that of an older snapshot.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashSet;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::events::{event, event_columns};
use super::sql::{Columns, Value, for_rows, listed, query, read_for, values};
use super::withheld::{attributes, class_after, read_attributes};
use super::{LogWriter, Store};
use crate::engine::routing::{ConstraintCheck, ReleaseCheck, ReviewCase, ReviewCause, ReviewVerdict, Snapshot};
use crate::model::{
    AccessAttributes, Event, EventKind, Id, Key, Label, Limits, Position, RecordChange, Result, Timestamp,
};
use crate::runtime::workers;

/// How many notifications get their verdicts in one transaction.
const ROWS_AT_ONCE: usize = 512;
/// How many events are in memory at once.
const EVENTS_AT_ONCE: usize = 32;

/// What this process keeps for reviews.
pub(super) struct Reviewer {
    limits: Limits,
    /// The queues that are known to need none while the registry is at `position`. It spares most reads a statement.
    settled: HashSet<Key>,
    position: Position,
}

impl Reviewer {
    pub fn new() -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { limits: Limits::DEFAULT, settled: HashSet::new(), position: Position::default() }))
    }
}

/// A notification under review.
struct Reviewed {
    position: Position,
    class: i64,
    /// With the verdict that it has so far.
    attributes: AccessAttributes,
    change: Option<RecordChange>,
    received: Timestamp,
    /// Those that have content, of its event and of the one that it shows.
    events: Vec<Id>,
    /// It shows a record that its consumer has had already.
    is_repetition: bool,
}

fn reviewed(row: &AnyRow) -> Result<Reviewed> {
    let own = if row.try_get::<&str, _>("media_type")?.is_empty() { None } else { Some(row.parsed("id")?) };
    let change = row.parsed_if_any("change")?;
    Ok(Reviewed {
        position: row.position("position")?,
        class: row.integer("class")?,
        attributes: read_attributes(row)?,
        change,
        received: row.time("received")?,
        events: own.into_iter().chain(row.parsed_if_any("shown_id")?).collect(),
        is_repetition: change == Some(RecordChange::Removed) && row.integer("waiting")? == 0,
    })
}

impl Reviewed {
    /// `constrained` has the sources with a new constraint, each with the last notification that came before it.
    fn case(&self, consumer: Key, constrained: &BTreeMap<Id, Position>) -> ReviewCase {
        let AccessAttributes { kind, source, lineage, subscription, is_barred, .. } = &self.attributes;
        let sources: Vec<_> = match lineage {
            Some(lineage) => lineage.sources_and_vocabularies().map(|(source, _)| source.clone()).collect(),
            None if *kind == EventKind::Published => vec![source.clone()],
            None => return ReviewCase::default(),
        };
        let is_new = |source| constrained.get(source).is_some_and(|last| self.position <= *last);
        let is_tried = (*is_barred || sources.iter().any(is_new)) && !self.is_repetition;
        let subscription = subscription.as_ref().map(|(_, key)| *key);
        // A match's own content is not reasoned over.
        let own = self.events.iter().filter(|_| *kind != EventKind::Match);
        ReviewCase {
            events: own.chain(lineage.iter().flat_map(|lineage| lineage.events())).cloned().collect(),
            constraints: is_tried.then_some(ConstraintCheck {
                sources,
                subscription,
                consumer,
                received: self.received,
            }),
            verdict: ReviewVerdict::default(),
        }
    }
}

impl LogWriter {
    /// For the changes that it has written, and all notifications so far.
    pub async fn schedule_review(&mut self, cause: &ReviewCause) -> Result<()> {
        macro_rules! for_queues {
            ($condition:literal) => {
                concat!(
                    "INSERT INTO reviews (consumer, cause, source, position, last) SELECT consumer, $1, $2, $3, $4 FROM queues q WHERE ",
                    $condition,
                    " ON CONFLICT (consumer, cause, source) DO UPDATE SET position = excluded.position, last = excluded.last"
                )
            };
        }
        let filled = for_queues!(
            "EXISTS (SELECT 1 FROM notifications WHERE consumer = q.consumer AND failed IS NULL)
             OR EXISTS (SELECT 1 FROM notifications WHERE consumer = q.consumer AND failed IS NOT NULL)"
        );
        let (sql, name, source) = match cause {
            ReviewCause::Terms => (filled, "terms", ""),
            ReviewCause::Constraint(source) => (filled, "constraint", source.as_str()),
            ReviewCause::Parties(None) => {
                (for_queues!("consumer IN (SELECT consumer FROM notifications WHERE barred = 1)"), "parties", "")
            }
            ReviewCause::Parties(Some(_)) => (
                for_queues!(
                    "consumer = $5 AND EXISTS (SELECT 1 FROM notifications WHERE consumer = $5 AND barred = 1)"
                ),
                "parties",
                "",
            ),
        };
        let consumer = if let ReviewCause::Parties(consumer) = cause { consumer.map(Value::from) } else { None };
        let parameters = values![name, source, self.registry_position, self.position].into_iter().chain(consumer);
        query(sql, parameters).execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Gives each holding the label under which it was sent.
    pub async fn reset_holding_labels(&mut self) -> Result<()> {
        let sql = "UPDATE holdings SET label = sent_label, sent_label = NULL WHERE sent_label IS NOT NULL";
        query(sql, []).execute(&mut *self.transaction).await?;
        Ok(())
    }

    /// Adds the labels of its record's terms to each holding, as a later `removed` shows that record again.
    pub async fn relabel_holdings(&mut self, snapshot: &Snapshot, limits: &Limits) -> Result<()> {
        if snapshot.term_labels.is_empty() {
            return Ok(());
        }
        let sql = "SELECT DISTINCT h.event, e.id, h.label FROM holdings h JOIN events e ON e.position = h.event ORDER BY h.event";
        let rows = query(sql, []).fetch_all(&mut *self.transaction).await?;
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let case = |row: &AnyRow| Ok(ReviewCase { events: [row.parsed("id")?].into(), ..ReviewCase::default() });
            let cases = rows.iter().map(case).collect::<Result<_>>()?;
            for (row, verdict) in rows.iter().zip(judge(&mut self.transaction, cases, snapshot, *limits).await?) {
                let sent = row.label()?;
                if !snapshot.access.policy.covers(&sent, &verdict.term_label) {
                    let sql = "UPDATE holdings SET sent_label = label, label = $3 WHERE event = $1 AND label = $2 AND sent_label IS NULL";
                    let raised = snapshot.join_labels(&sent, &verdict.term_label);
                    query(sql, values![row.position("event")?, &sent, &raised]).execute(&mut *self.transaction).await?;
                }
            }
        }
        Ok(())
    }
}

/// Reads the events of the cases, and gives the verdict on each.
async fn judge(
    connection: &mut AnyConnection,
    mut cases: Vec<ReviewCase>,
    snapshot: &Snapshot,
    limits: Limits,
) -> Result<Vec<ReviewVerdict>> {
    let is_open = |case: &&ReviewCase| case.constraints.is_some() || !snapshot.term_labels.is_empty();
    let ids: std::collections::BTreeSet<_> = cases.iter().filter(is_open).flat_map(|it| &it.events).cloned().collect();
    let ids = Vec::from_iter(ids);
    let snapshot = Arc::new(snapshot.clone());
    for ids in ids.chunks(EVENTS_AT_ONCE) {
        let sql =
            concat!("SELECT e.expires, ", event_columns!(), " FROM events e WHERE e.media_type <> '' AND e.id IN");
        let found = read_for(connection, sql, &[], listed(ids.iter().map(Id::as_str)), event).await?;
        let ids = ids.to_vec();
        let snapshot = Arc::clone(&snapshot);
        cases = workers::run_unqueued(move || {
            for id in &ids {
                // A peer chooses its events' ids, so several may have one.
                let stored = found.iter().filter(|(_, event)| event.id == *id).map(|(_, event)| Some(event));
                let mut stored: Vec<Option<&Event>> = stored.collect();
                stored.resize(stored.len().max(1), None);
                for event in stored {
                    snapshot.review(event, cases.iter_mut().filter(|case| case.events.contains(id)), &limits);
                }
            }
            Ok(cases)
        })
        .await?;
    }
    Ok(cases.into_iter().map(|case| case.verdict).collect())
}

impl Store {
    fn reviewer(&self) -> MutexGuard<'_, Reviewer> {
        self.reviewer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn review_within(&self, limits: Limits) {
        self.reviewer().limits = limits;
    }

    /// Adds to derived events the labels that the terms of their ancestors have got since they were made.
    pub async fn relabel_derived(&self, events: Vec<(Position, &mut Event)>, snapshot: &Snapshot) -> Result<()> {
        if snapshot.term_labels.is_empty() {
            return Ok(());
        }
        // Deleting a document raises no label.
        let changed = snapshot.documents.iter().map(|entry| entry.meta.position).max();
        let older = events.into_iter().filter(|(position, event)| event.lineage.is_some() && Some(*position) < changed);
        let older: Vec<_> = older.map(|(_, event)| event).collect();
        if older.is_empty() {
            return Ok(());
        }
        let made_from = |event: &Event| event.lineage.iter().flat_map(|lineage| lineage.events()).cloned().collect();
        let cases =
            older.iter().map(|event| ReviewCase { events: made_from(event), ..ReviewCase::default() }).collect();
        let limits = self.reviewer().limits;
        let verdicts = judge(&mut *self.readers.acquire().await?, cases, snapshot, limits).await?;
        for (event, verdict) in older.into_iter().zip(verdicts) {
            event.label = snapshot.join_labels(&event.label, &verdict.term_label);
        }
        Ok(())
    }

    /// Carries out the reviews that a queue is due. Every read of a queue starts with it.
    pub(super) async fn review(&self, release: ReleaseCheck<'_>) -> Result<()> {
        let consumer = release.consumer.key;
        let now = release.snapshot.position;
        let is_settled = |reviewer: &Reviewer| reviewer.position == now && reviewer.settled.contains(&consumer);
        if is_settled(&self.reviewer()) {
            return Ok(());
        }
        let due =
            query("SELECT * FROM reviews WHERE consumer = $1", values![consumer]).fetch_all(&self.readers).await?;
        if !due.is_empty() {
            let mut positions = std::collections::BTreeSet::new();
            let mut constrained = BTreeMap::new();
            for review in &due {
                positions.extend(self.concerned(review, now).await?);
                if review.try_get::<&str, _>("cause")? == "constraint" {
                    constrained.insert(review.parsed("source")?, review.position("last")?);
                }
            }
            for positions in Vec::from_iter(positions).chunks(ROWS_AT_ONCE) {
                self.review_rows(release, positions, &constrained).await?;
            }
            let done = "DELETE FROM reviews WHERE consumer = $1 AND position <= $2";
            query(done, values![consumer, now]).execute(&self.writers).await?;
        }
        let mut reviewer = self.reviewer();
        if reviewer.position < now {
            reviewer.position = now;
            reviewer.settled.clear();
        }
        if reviewer.position == now {
            reviewer.settled.insert(consumer);
        }
        Ok(())
    }

    /// The notifications that one review has yet to look at. One that is newer than the snapshot may have taken the place of
    /// an older one, so it is carried out as far as the snapshot goes.
    async fn concerned(&self, review: &AnyRow, now: Position) -> Result<Vec<Position>> {
        let sql = "SELECT n.position FROM (
                SELECT position, event, barred, reviewed FROM notifications WHERE consumer = $1 AND failed IS NULL UNION ALL
                SELECT position, event, barred, reviewed FROM notifications WHERE consumer = $1 AND failed IS NOT NULL
            ) n WHERE n.position <= $2 AND n.reviewed < $3 AND ($4 = 'terms' OR n.barred = 1 OR ($4 = 'constraint' AND EXISTS (
                SELECT 1 FROM events e WHERE e.position = n.event AND (e.source = $5 OR e.kind <> 'infod.event'))))";
        let parameters = values![
            review.key("consumer")?,
            review.position("last")?,
            review.position("position")?.min(now),
            review.try_get::<&str, _>("cause")?,
            review.try_get::<&str, _>("source")?,
        ];
        query(sql, parameters).fetch_all(&self.readers).await?.iter().map(|row| row.position("position")).collect()
    }

    async fn review_rows(
        &self,
        release: ReleaseCheck<'_>,
        positions: &[Position],
        constrained: &BTreeMap<Id, Position>,
    ) -> Result<()> {
        let sql = concat!(
            "SELECT n.position, n.change, e.id, e.media_type, e.received, s.id AS shown_id,
                (SELECT COUNT(*) FROM notifications a
                 WHERE a.event = n.shown AND a.consumer = n.consumer AND a.position < n.position AND a.shown IS NULL) AS waiting, ",
            attributes!(),
            " FROM notifications n JOIN events e ON e.position = n.event LEFT JOIN events s ON s.position = n.shown
             WHERE n.reviewed < $1 AND n.position IN"
        );
        let snapshot = release.snapshot;
        let limits = self.reviewer().limits;
        let mut connection = self.readers.acquire().await?;
        // Another reader of the queue may have got to some of them first.
        let rows =
            read_for(&mut connection, sql, &values![snapshot.position], listed(positions.iter().copied()), reviewed)
                .await?;
        let cases = rows.iter().map(|row| row.case(release.consumer.key, constrained)).collect();
        let verdicts = judge(&mut connection, cases, snapshot, limits).await?;
        drop(connection);

        let is_withheld =
            |attributes: AccessAttributes| ReleaseCheck { caller: None, ..release }.clear(attributes).is_none();
        let mut alike = BTreeMap::<i64, (ReviewVerdict, Vec<Position>)>::new();
        let mut released = BTreeMap::<Key, Vec<_>>::new();
        for (Reviewed { position, class, attributes, change, .. }, verdict) in rows.into_iter().zip(verdicts) {
            let earlier = ReviewVerdict { term_label: attributes.term_label.clone(), is_barred: attributes.is_barred };
            let judged = AccessAttributes {
                term_label: verdict.term_label.clone(),
                is_barred: verdict.is_barred,
                ..attributes.clone()
            };
            let source = snapshot.sources.get(&attributes.source).filter(|_| change.is_some() && earlier != verdict);
            if let Some(source) = source.filter(|_| is_withheld(attributes) && !is_withheld(judged)) {
                released.entry(source.meta.key).or_default().push(position);
            }
            let class = if earlier == verdict { class } else { class_after(class, &verdict) };
            alike.entry(class).or_insert((verdict, Vec::new())).1.push(position);
        }
        let mut transaction = self.begin().await?;
        for (class, (ReviewVerdict { term_label, is_barred }, positions)) in alike {
            let sql = "UPDATE notifications SET class = $1, term_label = $2, barred = $3, reviewed = $4 WHERE reviewed < $4 AND position IN";
            let label: Option<&Label> = Some(&term_label).filter(|label| !label.is_empty());
            for_rows(&mut transaction, sql, &values![class, label, is_barred, snapshot.position], listed(positions))
                .await?;
        }
        for (source, positions) in released {
            for_rows(&mut transaction, DROP_OVERTAKEN, &values![source], listed(positions)).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Word of a keyed record that was held back is out of date once later word of it has been delivered. The last word on a route
/// is its holding or, without one, a removal.
const DROP_OVERTAKEN: &str = "DELETE FROM notifications WHERE position IN (
    SELECT n.position FROM notifications n JOIN events e ON e.position = COALESCE(n.shown, n.event)
    LEFT JOIN holdings h ON h.source = $1 AND h.record_key = e.subject AND h.consumer = n.consumer
        AND h.subscription = COALESCE(n.subscription_key, 0)
    WHERE CASE WHEN h.position IS NULL
        THEN n.change <> 'removed' AND NOT EXISTS (SELECT 1 FROM events l JOIN notifications r ON r.shown = l.position
            WHERE l.source = e.source AND l.subject = e.subject AND r.consumer = n.consumer AND r.position > n.position)
        ELSE h.position > n.position AND NOT EXISTS (SELECT 1 FROM notifications l WHERE l.position = h.position) END
    AND n.position IN {})";
