//! One partition of an alert: its clock, its spell or its windows, and its throttle.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::basis::label_as_json;
use super::panes::Panes;
use super::plan::AlertPlan;
use super::row::{AlertRecord, RowVerdict};
use super::spell::{Sample, Spell, Stage};
use super::{AlertContext, AlertMessage, Restriction};
use crate::engine::access::Policy;
use crate::engine::patterns::MAX_SKEW_MS;
use crate::model::{Error, EventKind, Id, Key, Label, PartitionStatus, RecordChange, Result, Timestamp};

/// How long an idle partition is kept at least, to tell which records are late.
const MIN_IDLE_MS: i64 = 3_600_000;

/// What `throttle` remembers. Its fields are a stored format.
#[derive(Default, Serialize, Deserialize)]
struct Quiet {
    until: Option<i64>,
    suppressed: u64,
    /// The join of the labels of the last message and of those that were suppressed since.
    #[serde(with = "label_as_json")]
    label: Label,
}

/// The state of one partition for one consumer. Its fields are a stored format.
#[derive(Serialize, Deserialize)]
pub struct Partition {
    subject: Option<String>,
    /// The latest time that a record has had.
    latest: i64,
    /// When its time was last set by a record's arrival.
    arrival: i64,
    /// The id of the record that began it, for as long as it has had no other.
    only_record: Option<Id>,
    spell: Option<Box<Spell>>,
    panes: Panes,
    quiet: Quiet,
}

/// What a partition is advanced with.
pub(super) struct Turn<'a, 'c> {
    pub consumer: Key,
    pub plan: &'a AlertPlan,
    pub context: &'a mut AlertContext<'c>,
}

impl Partition {
    /// A partition that has had no record.
    pub fn idle(subject: Option<String>) -> Self {
        Self {
            subject,
            latest: 0,
            arrival: 0,
            only_record: None,
            spell: None,
            panes: Panes::default(),
            quiet: Quiet::default(),
        }
    }

    /// A partition whose clock stands at a record.
    pub(super) fn starting_with(AlertRecord { event, row, .. }: &AlertRecord<'_>) -> Self {
        let (latest, arrival) = (event.time.as_millisecond(), event.received.as_millisecond());
        Self { latest, arrival, only_record: Some(event.id.clone()), ..Self::idle(row.subject.clone()) }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("it has only plain values")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(Error::internal)
    }

    /// The partition's own time when the gateway's clock shows `clock`.
    pub(super) fn time_at(&self, clock: i64) -> i64 {
        self.latest + (clock - self.arrival).max(0)
    }

    /// Whether it has nothing to send, and nothing that a later message would tell.
    pub(super) fn is_idle(&self) -> bool {
        self.spell.is_none() && self.panes.is_empty() && self.quiet.suppressed == 0
    }

    fn raise_time(&self, plan: &AlertPlan) -> Option<i64> {
        Some(self.spell.as_ref().filter(|spell| spell.stage == Stage::Pending)?.since + plan.hold.unwrap_or(0))
    }

    /// When an `added` that `throttle` has held back is sent after all, unless a record comes first. Otherwise its consumer
    /// would never learn of an alert on a source that publishes only changes.
    fn retry_time(&self) -> Option<i64> {
        self.spell
            .as_ref()
            .filter(|spell| spell.stage == Stage::Unannounced)
            .map(|_| self.quiet.until.unwrap_or(self.latest))
    }

    /// When silence next has an effect, by the gateway's clock. An idle partition is then dropped. One that only a record
    /// can move on is never due, but still sorts by its age.
    pub(super) fn deadline(&self, plan: &AlertPlan) -> i64 {
        let window_end = plan.window.as_ref().and_then(|window| self.panes.next_end(window));
        match self.raise_time(plan).map(|time| time + 1).or(self.retry_time()).or(window_end) {
            Some(time) => self.arrival + (time - self.latest),
            None if self.is_idle() => {
                let quiet = self.quiet.until.map_or(0, |until| until - self.latest);
                self.arrival + MIN_IDLE_MS.max(quiet).max(plan.window.as_ref().map_or(0, |window| window.size))
            }
            None => i64::MAX / 2 + self.arrival,
        }
    }

    /// Sends a message unless `changes` or `throttle` holds it back, and returns whether `throttle` has let it pass.
    fn send(&mut self, mut message: AlertMessage, Turn { consumer, plan, context }: &mut Turn<'_, '_>) -> bool {
        if !plan.wants(message.change.unwrap_or(RecordChange::Added)) {
            return true;
        }
        if let Some(length) = plan.throttle {
            let quiet = &mut self.quiet;
            let is_removal = message.change == Some(RecordChange::Removed);
            let label = context.policy.join(&quiet.label, &message.basis.label);
            if !is_removal && quiet.until.is_some_and(|until| message.time < until) {
                (quiet.suppressed, quiet.label) = (quiet.suppressed + 1, label);
                return false;
            }
            if !is_removal {
                (quiet.until, quiet.label) = (Some(message.time + length), message.basis.label.clone());
            }
            message.suppressed = std::mem::take(&mut quiet.suppressed);
            if message.suppressed > 0 {
                message.basis.label = label;
            }
        }
        context.messages.push(AlertMessage { consumer: *consumer, subject: self.subject.clone(), ..message });
        true
    }

    /// Sends a spell's `added` or, if it is raised already, a `changed`.
    fn announce(&mut self, time: i64, turn: &mut Turn<'_, '_>) {
        let Some(mut spell) = self.spell.take() else { return };
        let change = if spell.stage == Stage::Raised { RecordChange::Changed } else { RecordChange::Added };
        let is_sent = self.send(spell.last.message(Some(change), time), turn);
        spell.stage = if is_sent || spell.stage == Stage::Raised { Stage::Raised } else { Stage::Unannounced };
        self.spell = Some(spell);
    }

    /// Does what is due after silence up to `time`.
    pub(super) fn wait_until(&mut self, time: i64, turn: &mut Turn<'_, '_>) {
        self.advance(time, turn);
        if let Some(due) = self.retry_time().filter(|due| *due <= time) {
            // It was counted when it was held back.
            self.quiet.suppressed = self.quiet.suppressed.saturating_sub(1);
            self.announce(due, turn);
        }
    }

    /// Sends `removed` for what it has raised, as its alert is replaced.
    pub(super) fn clear(&mut self, time: i64, turn: &mut Turn<'_, '_>) {
        if let Some(spell) = self.spell.take().filter(|spell| spell.stage == Stage::Raised) {
            self.send(spell.last.message(Some(RecordChange::Removed), time), turn);
        }
    }

    /// Does what is due once no record can be earlier than `time`.
    fn advance(&mut self, time: i64, turn: &mut Turn<'_, '_>) {
        if let Some(due) = self.raise_time(turn.plan).filter(|due| *due < time) {
            self.announce(due, turn);
        }
        if let Some(window) = &turn.plan.window {
            for message in self.panes.close(time, turn.consumer, window, turn.context) {
                self.send(message, turn);
            }
        }
    }

    /// Applies a record, and returns false if it has come too late to count in full.
    pub(super) fn apply(&mut self, record: &AlertRecord<'_>, turn: &mut Turn<'_, '_>) -> bool {
        let AlertRecord { event, row, .. } = record;
        let arrival = row.found.unwrap_or(event.received.as_millisecond());
        let mut time = row.found.map_or(event.time.as_millisecond(), |found| self.time_at(found));
        if time < self.latest && self.latest > arrival + MAX_SKEW_MS {
            self.start_again(time, turn);
            self.arrival = arrival;
        }
        // Requests that are served at once may commit a moment out of the order of their arrival. And a keyed source has
        // put its records in order itself.
        if event.time == event.received || (event.subject.is_some() && row.verdict != RowVerdict::Passes) {
            time = time.max(if turn.plan.window.is_some() { self.panes.closed.unwrap_or(time) } else { self.latest });
        }
        let is_in_order = time >= self.latest;
        self.advance(time, turn);
        // Records that all state the same time must not keep a spell from lasting. But they keep their window open.
        if time > self.latest || turn.plan.window.is_some() {
            (self.latest, self.arrival) = (self.latest.max(time), self.arrival.max(arrival));
        }
        self.only_record.take_if(|first| *first != event.id);
        match (&turn.plan.window, row.verdict) {
            (Some(window), _) => self.panes.add(record, time, window, turn.context),
            (None, RowVerdict::Passes) => {
                self.send(Sample::of(record).message(None, event.time.as_millisecond()), turn);
                true
            }
            (None, _) if !is_in_order => self.apply_out_of_order(row.verdict, time),
            (None, RowVerdict::Holds) => {
                self.hold(record, time, turn);
                true
            }
            (None, _) => {
                self.end_spell(record, time, turn);
                true
            }
        }
    }

    /// Sets the clock back, as one record from a wrong clock must not make all the others late.
    fn start_again(&mut self, time: i64, turn: &mut Turn<'_, '_>) {
        if turn.plan.window.is_some() {
            self.advance(i64::MAX, turn);
        }
        (self.latest, self.panes.closed, self.quiet.until) = (time, None, None);
        self.spell.iter_mut().for_each(|spell| spell.since = spell.since.min(time));
    }

    /// Applies a record that is older than the latest. It is late if it would have changed what has been sent.
    fn apply_out_of_order(&mut self, verdict: RowVerdict, time: i64) -> bool {
        match (&mut self.spell, verdict) {
            (Some(_), RowVerdict::Holds) | (None, RowVerdict::Fails | RowVerdict::Clears) => true,
            (Some(spell), _) if time < spell.since => true,
            // The filter is now only known to have held since the latest record.
            (Some(spell), _) if spell.stage == Stage::Pending => {
                spell.since = self.latest;
                true
            }
            (Some(_), RowVerdict::Fails) => true,
            _ => false,
        }
    }

    fn hold(&mut self, record: &AlertRecord<'_>, time: i64, turn: &mut Turn<'_, '_>) {
        let mut last = Sample::of(record);
        let is_news = record.row.found.is_none() && record.event.kind != EventKind::Repeat;
        let mut spell = match self.spell.take() {
            Some(spell) => {
                last.basis.label = turn.context.policy.join(&last.basis.label, &spell.last.basis.label);
                Spell { last, last_time: time, ..*spell }
            }
            None => {
                let (first, holders) = (record.event.id.clone(), BTreeSet::new());
                Spell { since: time, stage: Stage::Pending, first, last_time: time, holders, last }
            }
        };
        spell.holders.extend(record.row.record);
        let Spell { since, stage, .. } = spell;
        self.spell = Some(spell.into());
        let is_due = match (turn.plan.hold, stage) {
            (None, _) => is_news || stage == Stage::Pending,
            (Some(length), Stage::Pending) => since + length <= time,
            (Some(_), Stage::Unannounced) => self.quiet.until.is_none_or(|until| until <= time),
            (Some(_), Stage::Raised) => false,
        };
        if is_due {
            self.announce(time, turn);
        }
    }

    fn end_spell(&mut self, record: &AlertRecord<'_>, time: i64, turn: &mut Turn<'_, '_>) {
        let is_ended = |spell: &mut Box<Spell>| {
            let counts = spell.stage == Stage::Pending || record.row.verdict == RowVerdict::Clears;
            // A keyed record speaks only for itself.
            counts && record.row.record.is_none_or(|key| spell.holders.remove(&key) && spell.holders.is_empty())
        };
        if let Some(spell) = self.spell.take_if(is_ended).filter(|spell| spell.stage != Stage::Pending) {
            let time = time.max(spell.since + turn.plan.hold.unwrap_or(0));
            let mut removal = spell.last.message(Some(RecordChange::Removed), time);
            removal.basis.label = turn.context.policy.join(&removal.basis.label, &record.label);
            self.send(removal, turn);
        }
    }

    /// Forgets what it keeps of recalled records, and returns whether there was anything. A raised alert stays, so that
    /// it is still cleared.
    pub fn forget(&mut self, is_recalled: impl Fn(&Id) -> bool) -> bool {
        let mut is_changed = self.panes.forget(&is_recalled);
        if let Some(spell) = &mut self.spell {
            let (is_first, is_last) = (is_recalled(&spell.first), spell.last.basis.event().is_some_and(&is_recalled));
            if is_last {
                spell.last.blank();
            }
            match spell.stage {
                Stage::Pending if is_last => self.spell = None,
                Stage::Pending if is_first => spell.since = spell.last_time,
                _ => {}
            }
            is_changed |= is_first || is_last;
        }
        is_changed
    }

    /// Whether nothing but a recalled record has given it its name, and it has nothing to clear.
    pub fn is_recalled(&self, is_recalled: impl Fn(&Id) -> bool) -> bool {
        self.only_record.as_ref().is_some_and(is_recalled)
            && self.spell.as_ref().is_none_or(|it| it.stage == Stage::Pending)
    }

    /// Applies a new restriction to its windows, and returns whether that changes any.
    pub fn restrict(&mut self, restriction: &Restriction<'_>, policy: &Policy) -> bool {
        self.panes.restrict(restriction, policy)
    }

    /// The join of the labels of the records that its state rests on.
    pub fn label(&self, policy: &Policy) -> Label {
        let of_spell = self.spell.iter().map(|spell| &spell.last.basis.label);
        of_spell.chain([&self.quiet.label]).fold(self.panes.label(policy), |so_far, label| policy.join(&so_far, label))
    }

    /// Where it stands at `now`.
    pub fn status(&self, consumer: Id, plan: &AlertPlan, now: Timestamp) -> PartitionStatus {
        let timestamp = |time: Option<i64>| Timestamp::from_millisecond(time?).ok();
        let since =
            |is_pending| Some(self.spell.as_ref().filter(|it| (it.stage == Stage::Pending) == is_pending)?.since);
        PartitionStatus {
            consumer,
            subject: self.subject.clone(),
            pending_since: timestamp(since(true)),
            raised_since: timestamp(since(false).map(|since| since + plan.hold.unwrap_or(0))),
            quiet_until: timestamp(self.quiet.until.filter(|until| *until > self.time_at(now.as_millisecond()))),
            suppressed: self.quiet.suppressed,
            window_end: timestamp(plan.window.as_ref().and_then(|window| self.panes.next_end(window))),
        }
    }

    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        let of_spell =
            self.spell.as_ref().map_or(0, |spell| spell.last.bytes() + 2 * size_of::<u64>() * spell.holders.len());
        size_of::<Self>() + self.subject.as_ref().map_or(0, String::len) + of_spell + self.panes.bytes()
    }
}
