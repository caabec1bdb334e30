//! Alerts: a subscription's `for`, `throttle` and `window`, and its `changes` where no keyed source works them out.
//!
//! Routing reduces a record to a [`row`], with its partition, its verdict and all that may be sent of it. The
//! [`tracker`] gives the row to its [`partition`], where it passes two stages:
//!
//! ```text
//!          ┌─ spell: has the filter held, and for how long? ─┐
//!   row ───┼─ panes: the aggregates of the open windows ─────┼─── changes, throttle ─── message
//!          └─────────────────────────────────────────────────┘
//! ```
//!
//! # Time
//!
//! A partition's time is that of its latest record, plus the time that has passed since the last one arrived. So it goes
//! on in silence, and a feed that is steadily delayed is not taken to be late. All times here are milliseconds since the
//! epoch.
//!
//! # Concurrency
//!
//! An [`AlertPlan`] may be shared between threads. An [`AlertTracker`] has one owner, and no locks.

mod basis;
mod panes;
mod partition;
mod plan;
mod row;
mod spell;
mod tracker;

use std::sync::Arc;

use self::basis::Basis;
pub use self::partition::Partition;
pub use self::plan::AlertPlan;
pub use self::row::{AlertRecord, AlertRow, RowVerdict};
pub use self::tracker::AlertTracker;
use crate::engine::access::Policy;
use crate::engine::reasoning::Knowledge;
use crate::model::{Content, Id, Key, Label, Limits, RecordChange, Topic};

/// What an alert sends to one consumer.
pub struct AlertMessage {
    pub consumer: Key,
    pub subject: Option<String>,
    pub change: Option<RecordChange>,
    pub time: i64,
    pub data: Content,
    /// The vocabulary of `data`, if that is the record as it was published.
    pub vocabulary: Option<Id>,
    pub topic: Option<Topic>,
    pub suppressed: u64,
    pub basis: Basis,
    /// For a window, the ids of its panes.
    pub panes: Vec<Id>,
}

impl AlertMessage {
    /// A message that is not addressed yet.
    fn new(time: i64, data: Content, basis: Basis) -> Self {
        let (consumer, panes) = (Key::default(), Vec::new());
        Self {
            consumer,
            subject: None,
            change: None,
            time,
            data,
            vocabulary: None,
            topic: None,
            suppressed: 0,
            basis,
            panes,
        }
    }
}

/// What a change of the registry may mean for the records in open windows. Those are not kept, so the worst is assumed.
pub enum Restriction<'a> {
    /// They may have this label now, which their consumer passes.
    Label(&'a Label),
    /// They may have a label now that their consumer does not pass.
    All,
    /// Those of this source may fail its new constraint.
    Source(&'a Id),
}

/// Says that a record has gone into a pane of a window. The delivery record leads from the one to the other.
pub struct PaneLink {
    pub record: Id,
    pub pane: Id,
    pub label: Label,
}

/// What an [`AlertTracker`] reads while it works, and where it puts its results.
pub struct AlertContext<'a> {
    pub knowledge: &'a Arc<Knowledge>,
    pub policy: &'a Policy,
    pub limits: &'a Limits,
    pub messages: Vec<AlertMessage>,
    pub pane_links: Vec<PaneLink>,
    /// The windows that could not be sent: each one's consumer and label, and why.
    pub lost_windows: Vec<(Key, Label, &'static str)>,
}
