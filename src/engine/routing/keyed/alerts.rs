//! Tells alerts when a keyed record stops matching.
//!
//! An alert gets an input instead of a notification. So that it can be told of the record's end, a [`SentRecord`] is kept
//! for it as for any route. That holds the record's partition in place of its data.

use super::emitter::{ChangeEmitter, LoggedRecord};
use crate::engine::patterns::{AlertRow, RowVerdict};
use crate::engine::routing::journal::{JournalInput, SentRecord};
use crate::engine::routing::routes::{CandidateRoute, RouteKey};
use crate::model::{Content, Key, Label, Position, Priority, StreamInput, Timestamp, now};

/// The media type of a sent record that stands for an alert's input.
const ROW_MEDIA_TYPE: &str = "application/x.infod-alert-row";

impl SentRecord {
    /// The partition and the verdict of the record, if it went to an alert.
    pub(super) fn alert_row(&self) -> Option<AlertRow> {
        AlertRow::decode(&self.made.as_ref().filter(|made| made.media_type == ROW_MEDIA_TYPE)?.bytes)
    }
}

/// An alert's input whose keyed record must be followed to its end.
pub(super) struct FollowedInput {
    pub route: RouteKey,
    pub row: AlertRow,
    input: StreamInput,
}

impl FollowedInput {
    /// Takes such inputs out of those of a record of `source`.
    pub fn split_off(inputs: &mut Vec<StreamInput>, source: Key) -> Vec<Self> {
        let mut followed = Vec::new();
        inputs.retain(|input| {
            let row = input.alert_row.as_deref().and_then(AlertRow::decode);
            let Some(row) = row.filter(|row| row.verdict != RowVerdict::Passes) else { return true };
            let route = RouteKey { source, subscription: input.processor, consumer: input.consumer };
            followed.push(Self { route, row, input: input.clone() });
            false
        });
        followed
    }

    /// Whether the alert was told the same when `previous` was sent.
    pub fn repeats(&self, previous: &SentRecord) -> bool {
        previous.alert_row().is_some_and(|row| (&row.partition, row.verdict) == (&self.row.partition, self.row.verdict))
    }
}

impl ChangeEmitter<'_> {
    fn add_input(&mut self, event: Position, input: StreamInput, row: &AlertRow) {
        let input = StreamInput { alert_row: Some(row.encode()), ..input };
        self.journal.inputs.push(JournalInput { time: Timestamp::MIN, event, input });
    }

    /// Gives an alert a record, and returns what the alert then has. If the record's last version was in another
    /// partition, it ends there.
    pub fn send_to_alert(
        &mut self,
        FollowedInput { route, row, input }: FollowedInput,
        previous: Option<SentRecord>,
        LoggedRecord { key, event, size }: LoggedRecord<'_>,
    ) -> Option<SentRecord> {
        if let Some(previous) = previous {
            let has_moved = previous.alert_row().is_some_and(|earlier| earlier.partition != row.partition);
            if !(has_moved && self.withdraw(&previous, event, &input.label)) {
                self.journal.sent_records.delete(previous.position);
            }
        }
        let label = input.label.clone();
        self.add_input(event, input, &row);
        (row.verdict != RowVerdict::Clears).then_some(())?;
        let made = Some(Content::new(ROW_MEDIA_TYPE, row.without_content().encode()));
        let position = self.journal.next_position();
        let sent = SentRecord {
            position,
            route,
            key: key.to_owned(),
            event,
            size,
            made,
            label,
            priority: Priority::default(),
        };
        self.journal.sent_records.inserted.insert(position, sent.clone());
        Some(sent)
    }

    /// Tells an alert that a record has ended, for a cause with this label. The subscription may be no alert any more.
    pub(super) fn withdraw_from_alert(
        &mut self,
        route: &CandidateRoute<'_>,
        mut row: AlertRow,
        cause: Position,
        label: Label,
    ) {
        let subscription =
            route.subscription.filter(|it| it.spec.plan.alert.is_some() && !it.spec.plan.reads_versions());
        let Some(subscription) = subscription else { return };
        let is_new_version = self.journal.event_at(cause).is_some_and(|event| !event.is_blank());
        row.verdict = RowVerdict::Clears;
        row.found = (!is_new_version).then(|| now().as_millisecond());
        let (processor, version) = (subscription.meta.key, subscription.meta.position);
        let input =
            StreamInput { processor, version, consumer: route.consumer.meta.key, label, ..StreamInput::default() };
        self.add_input(cause, input, &row);
    }
}
